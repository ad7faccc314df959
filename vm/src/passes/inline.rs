//! Replaces calls of small functions by their code.

use std::cell::LazyCell;
use std::sync::Arc;

use super::motion::Point;
use crate::bytecode::{FunctionId, Kind, Program};
use crate::ir::{Block, BlockId, Body, Instr, Liveness, Op, Operand, Reg, Site, Test};
use crate::value::Word;

/// The largest callee that is inlined: anywhere, and in a loop or into itself.
pub const SMALL: usize = 16;
pub const LARGE: usize = 72;

/// The largest that is inlined for the sake of `kept_for_failure`.
const FALLIBLE: usize = 300;

/// How many instructions inlining may add to one function.
const GROWTH: usize = 500;

/// Inlines the calls for which `callee` gives a body. It is asked with the size that is allowed.
pub fn inline(
    body: &mut Body,
    program: &Program,
    function: FunctionId,
    mut callee: impl FnMut(FunctionId, usize) -> Option<Arc<Body>>,
) {
    let depths = body.loop_depths();
    let mut order: Vec<_> = (0..body.blocks.len()).collect();
    order.sort_by_key(|&block| std::cmp::Reverse(depths[block]));
    let (mut budget, kept) = (GROWTH, kept_for_failure(body, program));
    for block in order {
        for position in (0..body.blocks[block].instrs.len()).rev() {
            let (called, is_constant) = match body.blocks[block].instrs[position].op {
                Op::Call(called) => (called, false),
                Op::Constant(called, _) => (called, true),
                _ => continue,
            };
            let is_hot = depths[block] > 0 || called == function;
            let allowed = match is_hot && !is_constant {
                _ if kept.contains(&(block, position)) && called != function => FALLIBLE,
                true => LARGE,
                false => SMALL,
            };
            let allowed = allowed.min(budget.max(4));
            let Some(code) = callee(called, allowed) else { continue };
            if !is_constant || code.size() == 1 && code.blocks[0].end().op == Op::Return {
                budget = budget.saturating_sub(code.size());
                splice(body, block, position, &code);
            }
        }
    }
    body.tidy();
}

/// The calls that may update a collection which is needed again only if they fail. Most functions
/// fail before they update, and inlined, they then update in place.
fn kept_for_failure(body: &Body, program: &Program) -> Vec<Point> {
    let liveness = LazyCell::new(|| Liveness::of(body));
    let is_live = |reg: Reg, at: BlockId| liveness.0[at as usize].iter().any(|it| it.0 == reg);
    let tests = body.blocks.iter().enumerate().filter(|(_, block)| body.tests_failure(block));
    let kept = tests.filter(|(_, Block { instrs, targets })| {
        let [.., Instr { op: Op::Call(callee), args, .. }, _] = &instrs[..] else { return false };
        let callee = &program.functions[*callee];
        let taken = args.iter().zip(&callee.parameters).zip(&callee.consumes).filter(|it| *it.1);
        matches!(callee.kind, Kind::Code)
            && taken.filter_map(|((arg, &ty), _)| Some((arg.reg()?, ty))).any(|(reg, ty)| {
                program.types.holds_collection(ty)
                    && is_live(reg, targets[0])
                    && !is_live(reg, targets[1])
            })
    });
    kept.map(|(index, block)| (index, block.instrs.len() - 2)).collect()
}

/// Where an inlined function's ways out lead.
struct Exits {
    result: Option<Reg>,
    returned: BlockId,
    /// The handler, and its register for the failure.
    failed: Option<(BlockId, Reg)>,
}

fn splice(body: &mut Body, block: usize, position: usize, code: &Body) {
    let rest = Block {
        instrs: body.blocks[block].instrs.split_off(position + 1),
        targets: std::mem::take(&mut body.blocks[block].targets),
    };
    let call = body.blocks[block].instrs.pop().expect("the call is at this position");
    let exits = exits(body, &call, rest);

    let first_register = body.registers.len() as Reg;
    let first_block = body.blocks.len() as BlockId;
    let first_site = body.sites.len() as u32;
    body.registers.extend(&code.registers);
    let constants: Vec<_> = code
        .constants
        .iter()
        .map(|&(value, register)| body.add_constant(value, register))
        .collect();
    body.sites.extend(code.sites.iter().map(|site| Site {
        caller: Some(site.caller.map_or(call.site, |caller| first_site + caller)),
        ..*site
    }));
    let operand = |arg: Operand| match arg.reg() {
        Some(reg) => (first_register + reg).into(),
        None => constants[arg.index()],
    };
    for source in &code.blocks {
        let mut copy = source.clone();
        copy.targets.iter_mut().for_each(|target| *target += first_block);
        for instr in &mut copy.instrs {
            instr.into = instr.into.map(|into| first_register + into);
            instr.args.iter_mut().for_each(|arg| *arg = operand(*arg));
            instr.site += first_site;
        }
        exits.connect(&mut copy);
        body.blocks.push(copy);
    }

    let start = &mut body.blocks[block];
    let parameters = call.args.iter().zip(first_register..);
    start.instrs.extend(parameters.map(|(&arg, parameter)| Instr::copy(parameter, arg, call.site)));
    start.instrs.push(Instr::jump(call.site));
    start.targets = vec![first_block];
}

/// The loader follows each call that can fail with a test for `FAILED` and a `Catch`, and each
/// success with a move of the result. Inlined code goes past all three.
fn exits(body: &mut Body, call: &Instr, rest: Block) -> Exits {
    let end = &rest.instrs[0];
    if end.op != Op::Branch(Test::Same) || body.word(end.args[1]) != Some(Word::FAILED) {
        return Exits { result: call.into, returned: body.add_block(rest), failed: None };
    }
    let [failed, returned] = rest.targets[..] else { unreachable!("a branch has two targets") };
    let catch = body.blocks[failed as usize].instrs.remove(0);
    let success = &mut body.blocks[returned as usize].instrs;
    let is_moved = success[0].op == Op::Move && success[0].args[0].reg() == call.into;
    let result = if is_moved { success.remove(0).into } else { None };
    Exits { result, returned, failed: catch.into.map(|failure| (failed, failure)) }
}

impl Exits {
    fn connect(&self, block: &mut Block) {
        let (target, into) = match block.end().op {
            Op::Return => (self.returned, self.result),
            Op::Fail => {
                let (handler, failure) = self.failed.expect("the verifier asks for a handler");
                (handler, Some(failure))
            }
            _ => return,
        };
        let end = block.instrs.pop().expect("a block has an end");
        block.instrs.extend(into.map(|into| Instr::copy(into, end.args[0], end.site)));
        block.instrs.push(Instr::jump(end.site));
        block.targets = vec![target];
    }
}
