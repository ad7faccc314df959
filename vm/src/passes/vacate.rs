//! Lets an item of a list or a map be updated in place on its way back to where it came from:
//!
//! ```text
//! change grid to grid.with_at(index: row, item: line.with_at(index: column, item: 1))
//! ```
//!
//! `grid` still holds `line`, which would have to be copied. So before the inner update, a
//! `Routine::Vacate` empties the place that is about to be overwritten, if `grid` is held once.
//! Whatever else may still read `grid` holds it too, so that is right on every way from there.

use super::consumes;
use super::motion::{Point, Ways, is_update, method, points};
use crate::bytecode::{Kind, Program, Routine, Shape};
use crate::ir::{Body, Class, Fast, Instr, Op, Operand, Reg, Register};

/// How many registers an item is followed back through.
const MOST_STEPS: usize = 48;
/// Bounds a function's size times the places that it empties.
const MOST_EFFORT: usize = 100_000;

/// Returns whether it emptied any place.
pub fn vacate_places(body: &mut Body, program: &Program) -> bool {
    let routine = |instr: &Instr| program.functions[instr.op.callee()?].vacater;
    let stores = body.instrs().filter_map(routine).count();
    if stores == 0 {
        return false;
    }
    body.join_loop_entries();
    let Some(ways) = Ways::of(body) else { return false };
    let (depths, registers) = (body.loop_depths(), body.registers.len());
    // An inner store comes before the outer one, which then sees its `Vacate` as an update.
    for number in 0..stores.min(MOST_EFFORT / body.size()) {
        let mut all = points(body).filter_map(|(point, it)| Some((point, routine(it)?)));
        let (store, routine) = all.nth(number).expect("it was counted");
        drop(all);
        let Some(point) = before_updates(body, program, &ways, &depths, store) else { continue };
        let Some(passed) = ways.between(body, point, store) else { continue };
        let passed = Vec::from_iter(passed.into_iter().filter(|it| it.into.is_some()).cloned());
        let Instr { args, site, .. } = body.blocks[store.0].instrs[store.1].clone();
        let mut early = Early { body, program, passed: &passed, instrs: Vec::new() };
        let Some(place) = args[..2].iter().map(|&it| early.value_of(it)).collect() else {
            continue;
        };
        let mut instrs = early.instrs;
        let vacated = body.add_register(body.register(args[0]));
        let is_list = matches!(body.blocks[store.0].instrs[store.1].op, Op::Fast(Fast::Replace, _));
        let op = if is_list { Op::Fast(Fast::Vacate, routine) } else { Op::Call(routine) };
        instrs.push(Instr::new(op, Some(vacated), place, site));
        body.blocks[store.0].instrs[store.1].args[0] = vacated.into();
        body.blocks[point.0].instrs.splice(point.1..point.1, instrs);
    }
    body.registers.len() > registers
}

/// The last point, outside any further loop, before the store and all that updates its item.
fn before_updates(
    body: &Body,
    program: &Program,
    ways: &Ways,
    depths: &[u32],
    store: Point,
) -> Option<Point> {
    let updates = updates_of_item(body, program, &body.blocks[store.0].instrs[store.1])?;
    let mut block = ways.above(updates.iter().chain([&store]).map(|point| point.0))?;
    while depths[block] > depths[store.0] {
        block = ways.dominators[block];
    }
    let inside =
        updates.iter().chain([&store]).filter(|point| point.0 == block).map(|point| point.1);
    let instrs = &body.blocks[block].instrs;
    // A call stays next to the test for its failure.
    let end = instrs.len() - 1 - usize::from(body.tests_failure(&body.blocks[block]));
    Some((block, inside.min().unwrap_or(end).min(end)))
        .filter(|&it| it != store && depths[block] == depths[store.0])
}

/// Where an item that may have come from a store's collection is updated on its way to the store.
fn updates_of_item(body: &Body, program: &Program, store: &Instr) -> Option<Vec<Point>> {
    let (mut registers, mut next) = (vec![store.args[2].reg()?], 0);
    // What is read from the collection; and each source of a register, with the place of an update.
    let (mut from_there, mut flows) = (Vec::new(), Vec::new());
    while let Some(&reg) = registers.get(next).filter(|_| next < MOST_STEPS) {
        next += 1;
        for (point, instr) in points(body).filter(|(_, instr)| instr.into == Some(reg)) {
            let kind = instr.op.callee().map(|callee| &program.functions[callee].kind);
            let followed = match instr.op {
                Op::Move | Op::Field(..) | Op::Build(_) => instr.args.len(),
                _ if is_update(program, instr) => 1,
                Op::Update(..) | Op::CallValue => instr.args.len(),
                _ if kind.is_some_and(Kind::is_code) => instr.args.len(),
                _ => {
                    let is_read = instr.op == Op::Item
                        || matches!(kind, Some(Kind::Routine(Routine::Value)))
                        || method(program, instr) == Some(("Map", "get"));
                    let ty = |instr: &Instr| body.register(instr.args[0]).ty;
                    from_there.extend((is_read && ty(instr) == ty(store)).then_some(reg));
                    continue;
                }
            };
            let is_copy = matches!(instr.op, Op::Move | Op::Field(..));
            let taken = (0..followed).filter(|&it| is_copy || consumes(program, &instr.op, it));
            let sources = taken.filter_map(|it| instr.args[it].reg());
            let sources = Vec::from_iter(sources.filter(|&it| {
                matches!(body.registers[it as usize].class, Class::Pointer | Class::Mixed)
            }));
            let update = (!is_copy && !matches!(instr.op, Op::Build(_))).then_some(point);
            flows.extend(sources.iter().map(|&source| (source, reg, update)));
            let fresh = Vec::from_iter(sources.into_iter().filter(|it| !registers.contains(it)));
            registers.extend(fresh);
        }
    }
    let mut updates = Vec::new();
    while let Some(reg) = from_there.pop() {
        for (_, into, update) in flows.extract_if(.., |flow| flow.0 == reg) {
            from_there.push(into);
            updates.extend(update);
        }
    }
    (!updates.is_empty()).then_some(updates)
}

/// Computes values before the instructions that are passed on the way to a store.
struct Early<'a> {
    body: &'a mut Body,
    program: &'a Program,
    passed: &'a [Instr],
    instrs: Vec<Instr>,
}

impl Early<'_> {
    /// The value that an operand will have after them.
    fn value_of(&mut self, operand: Operand) -> Option<Operand> {
        let Some(reg) = operand.reg() else { return Some(operand) };
        let Some(writer) = self.passed.iter().find(|it| it.into == Some(reg)) else {
            return Some(operand);
        };
        if !self.is_repeatable(reg, writer) || self.instrs.len() > 8 {
            return None;
        }
        let args = writer.args.iter().map(|&arg| self.value_of(arg)).collect::<Option<_>>()?;
        let into = self.body.add_register(self.body.register(operand));
        self.instrs.push(Instr::new(writer.op.clone(), Some(into), args, writer.site));
        Some(into.into())
    }

    /// Whether it is the register's only writer, cannot crash, and needs no test before it.
    fn is_repeatable(&self, reg: Reg, writer: &Instr) -> bool {
        let is_safe = match writer.op {
            Op::Field(..) => {
                let Register { ty, .. } = self.body.register(writer.args[0]);
                ty != Register::UNTYPED && matches!(self.program.types.shape(ty), Shape::Record(_))
            }
            Op::Build(_) | Op::Fast(Fast::Add | Fast::Subtract, _) => true,
            Op::Fast(Fast::Quotient | Fast::Remainder, _) => {
                self.body.word(writer.args[1]).is_some_and(|it| it.0 != 0)
            }
            _ => false,
        };
        // After a test, a register may stand for a maybe's value.
        let is_present = writer.args.iter().all(|&arg| !self.body.register(arg).is_optional);
        is_safe
            && is_present
            && reg >= self.body.parameters
            && self.body.instrs().filter(|it| it.into == Some(reg)).count() == 1
    }
}
