//! Finds the functions that can reach no effect and never wait, and so may run on any thread.

use std::cell::LazyCell;

use crate::bytecode::{Function, FunctionId, Kind, Program, Shape};
use crate::ir::{Body, Instr, Op, Operand};
use crate::primitives;
use crate::value::Word;

pub const CONCURRENTLY: &str = "std.runtime.concurrently";

/// Sets `is_pure` for every function.
pub(super) fn infer(program: &mut Program, bodies: &[Body]) {
    let ids = 0..program.functions.len();
    let adapters: Vec<_> =
        ids.clone().filter(|&id| matches!(program.functions[id].kind, Kind::Adapter)).collect();
    let mut callers = vec![Vec::new(); bodies.len()];
    for (caller, body) in ids.clone().zip(bodies) {
        let fixed = LazyCell::new(|| fixed_words(body));
        for instr in body.instrs() {
            let possible = adapters.iter().filter(|&&id| may_call(program, body, instr, id));
            let direct = match instr.op {
                Op::Constant(callee, _) => Some(callee),
                // Tasks without a deadline are as pure as their function.
                _ if primitive_of(program, instr) == Some(CONCURRENTLY)
                    && word_in(&fixed, instr.args[3]) == Some(Word::NOTHING) =>
                {
                    function_in(&fixed, instr.args[0]).or(instr.op.callee())
                }
                _ => instr.op.callee(),
            };
            let values = (instr.op == Op::CallValue).then_some(possible).into_iter().flatten();
            direct.iter().chain(values).for_each(|&callee| callers[callee as usize].push(caller));
        }
    }
    let mut pending: Vec<_> =
        ids.clone().filter(|&id| has_effects(&program.functions[id])).collect();
    ids.for_each(|id| program.functions.get_mut(id).is_pure = true);
    while let Some(id) = pending.pop() {
        program.functions.get_mut(id).is_pure = false;
        pending.append(&mut callers[id as usize]);
    }
}

pub(super) fn primitive_of<'a>(program: &'a Program, instr: &Instr) -> Option<&'a str> {
    let callee = &program.functions[instr.op.callee()?];
    matches!(callee.kind, Kind::Primitive { .. }).then_some(&callee.name)
}

/// For each register that is only ever given one constant word, that word.
pub(super) fn fixed_words(body: &Body) -> Vec<Option<Word>> {
    let writes = body.write_counts();
    let mut words = vec![None; writes.len()];
    for instr in body.instrs().filter(|instr| instr.op == Op::Move) {
        if let Some(into) = instr.into.filter(|&into| writes[into as usize] == 1) {
            words[into as usize] = body.word(instr.args[0]).or(word_in(&words, instr.args[0]));
        }
    }
    words
}

pub(super) fn word_in(fixed: &[Option<Word>], operand: Operand) -> Option<Word> {
    fixed[operand.reg()? as usize]
}

/// For an operand of a function type.
pub(super) fn function_in(fixed: &[Option<Word>], operand: Operand) -> Option<FunctionId> {
    word_in(fixed, operand).map(|word| word.as_small() as FunctionId)
}

fn may_call(program: &Program, body: &Body, instr: &Instr, adapter: u32) -> bool {
    let called = instr.args.last().map(|&value| program.types.shape(body.register(value).ty));
    let signature = program.functions[adapter].signature();
    matches!(called, Some(Shape::Function(called)) if program.types.calls_as(&signature, called))
}

fn has_effects(function: &Function) -> bool {
    match function.kind {
        Kind::Code | Kind::Adapter | Kind::Narrowed | Kind::Routine(_) => false,
        Kind::Scoped { .. } | Kind::Foreign { .. } | Kind::Python { .. } => true,
        Kind::Primitive { number } => {
            function.name == CONCURRENTLY || primitives::numbered(number).capability.is_some()
        }
    }
}
