//! For a run whose grant has a guard: gives each register a second one for the mask of its value's
//! origins. Masks cross calls through the machine's `Origins`, so no signature changes.

use std::mem::take;

use super::purity::CONCURRENTLY;
use crate::bytecode::{Kind, Program};
use crate::ir::{Body, Instr, Op, Operand, Reg, Register};
use crate::machine::Origins;
use crate::value::Word;

/// Gives a value that has passed into or out of a task its own origins back.
const WITH_ORIGINS: &str = "std.runtime.with_origins";
const ORIGINS: &str = "std.runtime.origins";

/// For any other run, in which no value has origins.
pub fn forget_origins(body: &mut Body, program: &Program) {
    let calls = |instr: &Instr, name: &str| {
        let callee = instr.op.callee().map(|callee| &program.functions[callee]);
        callee.is_some_and(|it| matches!(it.kind, Kind::Primitive { .. }) && it.name == name)
    };
    if !body.instrs().any(|instr| calls(instr, ORIGINS) || calls(instr, WITH_ORIGINS)) {
        return;
    }
    let none = body.add_word(Word(0), Register::INTEGER);
    for instr in body.instrs_mut() {
        if calls(instr, ORIGINS) {
            (instr.op, instr.args) = (Op::Move, vec![none]);
        } else if calls(instr, WITH_ORIGINS) {
            instr.op = Op::Move;
        }
    }
}

pub fn track_origins(body: &mut Body, program: &Program) {
    let first = body.registers.len() as Reg;
    body.registers.resize(2 * first as usize, Register::PLAIN);
    let none = body.add_word(Word(0), Register::PLAIN);
    for index in 0..body.blocks.len() {
        let instrs = take(&mut body.blocks[index].instrs);
        let mut tracker = Tracker { body, first, none, out: Vec::new(), site: 0 };
        for parameter in (0..tracker.body.parameters).filter(|_| index == 0) {
            tracker.read(first + parameter, Origins::word_of_argument(parameter as usize));
        }
        instrs.into_iter().for_each(|instr| tracker.track(instr, program));
        body.blocks[index].instrs = tracker.out;
    }
}

struct Tracker<'a> {
    body: &'a mut Body,
    /// The mask of register `r` is in register `first + r`.
    first: Reg,
    none: Operand,
    out: Vec<Instr>,
    site: u32,
}

impl Tracker<'_> {
    fn track(&mut self, instr: Instr, program: &Program) {
        self.site = instr.site;
        let (op, into, args) = (instr.op.clone(), instr.into, instr.args.clone());
        let callee = op.callee().map(|callee| &program.functions[callee]);
        let is_call = callee.is_some() || op == Op::CallValue;
        let is_used = into.is_some() || is_call || matches!(op, Op::Return | Op::Fail | Op::Crash);
        let mut mask = if is_used { self.union(&args) } else { self.none };
        match op {
            Op::Return | Op::Fail => self.write(Origins::RESULT, mask),
            Op::Crash => self.write(Origins::ARGUMENTS, mask),
            _ if is_call => self.pass(&args, mask),
            _ => {}
        }
        self.out.push(instr);
        if is_call || op == Op::Catch {
            let result = self.body.add_register(Register::PLAIN);
            self.read(result, Origins::RESULT);
            // Code, tasks and the gate say what their result carries; a pure primitive adds to it.
            let is_pure = callee.is_some_and(|it| {
                it.needs.is_empty()
                    && matches!(it.kind, Kind::Primitive { .. } | Kind::Routine(_))
                    && ![WITH_ORIGINS, CONCURRENTLY].contains(&&*it.name)
            });
            mask = if is_pure { self.both(mask, result.into()) } else { result.into() };
            if is_pure {
                self.write(Origins::RESULT, mask);
            }
        }
        self.out.extend(into.map(|into| Instr::copy(self.first + into, mask, self.site)));
    }

    fn pass(&mut self, args: &[Operand], union: Operand) {
        self.write(Origins::ARGUMENTS, union);
        self.write(Origins::RESULT, self.none);
        for position in 0..args.len().min(Origins::EACH) {
            let end = if position + 1 == Origins::EACH { args.len() } else { position + 1 };
            let mask = self.union(&args[position..end]);
            self.write(Origins::word_of_argument(position), mask);
        }
    }

    fn union(&mut self, args: &[Operand]) -> Operand {
        let first = self.first;
        let masks = args.iter().filter_map(|arg| arg.reg()).map(|reg| Operand::from(first + reg));
        masks.reduce(|left, right| self.both(left, right)).unwrap_or(self.none)
    }

    fn both(&mut self, left: Operand, right: Operand) -> Operand {
        let into = self.body.add_register(Register::PLAIN);
        self.out.push(Instr::new(Op::Union, Some(into), vec![left, right], self.site));
        into.into()
    }

    fn read(&mut self, into: Reg, word: u8) {
        self.out.push(Instr::new(Op::ReadOrigin(word), Some(into), Vec::new(), self.site));
    }

    fn write(&mut self, word: u8, mask: Operand) {
        self.out.push(Instr::new(Op::WriteOrigin(word), None, vec![mask], self.site));
    }
}
