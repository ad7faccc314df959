//! Finds the functions that can reach no effect and start no task, and so may run on any thread.

use crate::bytecode::{Function, Kind, Program, Shape};
use crate::ir::{Body, Instr, Op};
use crate::primitives;

pub const CONCURRENTLY: &str = "std.runtime.concurrently";

/// Sets `is_pure` for every function.
pub fn infer(program: &mut Program, bodies: &[Body]) {
    let ids = 0..program.functions.len();
    let adapters: Vec<_> =
        ids.clone().filter(|&id| matches!(program.functions[id].kind, Kind::Adapter)).collect();
    let mut callers = vec![Vec::new(); bodies.len()];
    for (caller, body) in ids.clone().zip(bodies) {
        for instr in body.instrs() {
            let possible = adapters.iter().filter(|&&id| may_call(program, body, instr, id));
            let direct = if let Op::Constant(callee, _) = instr.op {
                Some(callee)
            } else {
                instr.op.callee()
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
