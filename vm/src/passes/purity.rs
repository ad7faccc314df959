//! Finds the functions that can reach no effect and never wait, and so may run on any thread.

use std::cell::LazyCell;

use crate::bytecode::{Function, FunctionId, Kind, Program, Shape};
use crate::ir::{Block, Body, Instr, Op, Operand, Register};
use crate::primitives;
use crate::value::Word;

pub const CONCURRENTLY: &str = "std.runtime.concurrently";
const APPETITE: &str = "std.runtime.appetite";
const BEAT: &str = "std.runtime.beat";
const IS_PURE: &str = "std.runtime.is_pure";
const STAMP: &str = "std.runtime.stamp";

pub fn has_tasks(program: &Program) -> bool {
    program.functions.iter().any(|it| [CONCURRENTLY, APPETITE, STAMP].contains(&&*it.name))
}

/// Sets `is_pure` for every function, and puts that to use in their code.
pub fn infer(program: &mut Program, bodies: &mut [Body]) {
    let ids = 0..program.functions.len();
    let adapters: Vec<_> =
        ids.clone().filter(|&id| matches!(program.functions[id].kind, Kind::Adapter)).collect();
    let mut callers = vec![Vec::new(); bodies.len()];
    for (caller, body) in ids.clone().zip(&*bodies) {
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
    bodies.iter_mut().for_each(|body| answer_questions(body, program));
}

/// Whether the block starts the rare path of a pure query's loop.
pub fn asks_appetite(program: &Program, block: &Block) -> bool {
    block.instrs.iter().any(|instr| primitive_of(program, instr) == Some(APPETITE))
}

/// Replaces the calls that a pure query makes on its usual path.
fn answer_questions(body: &mut Body, program: &Program) {
    if !body.instrs().any(|instr| primitive_of(program, instr) == Some(BEAT)) {
        return;
    }
    let fixed = fixed_words(body);
    let truths = [false, true].map(|it| body.add_word(Word::boolean(it), Register::PLAIN));
    for instr in body.instrs_mut() {
        let task = || function_in(&fixed, instr.args[0]);
        (instr.op, instr.args) = match primitive_of(program, instr) {
            Some(BEAT) => (Op::Beat, Vec::new()),
            Some(STAMP) if let Some(task) = task() => (Op::Stamp(task), Vec::new()),
            Some(IS_PURE) if let Some(task) = task() => {
                (Op::Move, vec![truths[usize::from(program.functions[task].is_pure)]])
            }
            _ => continue,
        };
    }
}

fn primitive_of<'a>(program: &'a Program, instr: &Instr) -> Option<&'a str> {
    let callee = &program.functions[instr.op.callee()?];
    matches!(callee.kind, Kind::Primitive { .. }).then_some(&callee.name)
}

/// For each register that is only ever given one constant word, that word.
fn fixed_words(body: &Body) -> Vec<Option<Word>> {
    let writes = body.write_counts();
    let mut words = vec![None; writes.len()];
    for instr in body.instrs().filter(|instr| instr.op == Op::Move) {
        if let Some(into) = instr.into.filter(|&into| writes[into as usize] == 1) {
            words[into as usize] = body.word(instr.args[0]);
        }
    }
    words
}

fn word_in(fixed: &[Option<Word>], operand: Operand) -> Option<Word> {
    fixed[operand.reg()? as usize]
}

/// For an operand of a function type.
fn function_in(fixed: &[Option<Word>], operand: Operand) -> Option<FunctionId> {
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
        Kind::Primitive { overload } => {
            function.name == CONCURRENTLY
                || primitives::find(&function.name, overload)
                    .is_none_or(|it| it.capability.is_some())
        }
    }
}
