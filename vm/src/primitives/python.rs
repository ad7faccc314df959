//! The functions of Python modules. A run has one worker, which takes one call at a time.

use std::task::Waker;

use super::{Answer, Fault, Group, invoke, json, signature};
use crate::bytecode::Kind;
use crate::effects::capability::{Kinds, Touch};
use crate::effects::outside::child::Running;
use crate::effects::outside::python::{self, Pipes};
use crate::effects::waits::{self, Until};
use crate::effects::{Gate, place};
use crate::machine::{Machine, Outcome};
use crate::value::{Crash, Value, Word};

pub static GROUP: Group = primitives! {
    "std.python.";
    layout "PythonError" is "Raised(Text, Text) | NotCarried(Text) | Unavailable(Text) \
        | PermissionDenied(Text)";
};

#[derive(Default)]
pub struct Worker {
    /// A worker that is between calls. One whose call is cut short is killed instead.
    idle: Option<(Running, Pipes)>,
    is_busy: bool,
    waiting: Vec<Waker>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((process, pipes)) = self.idle.take() {
            python::dismiss(process, pipes);
        }
    }
}

/// # Safety
/// As for any [`super::Entry`]; the function is a Python one, and all its arguments are borrowed.
pub unsafe extern "C" fn call_python(
    machine: *mut Machine,
    function: u32,
    arguments: *const Word,
) -> Word {
    // SAFETY: the body takes its arguments by their types.
    unsafe { invoke(call, machine, function, arguments) }
}

fn call(mut gate: Gate) -> Answer<Value> {
    let function = gate.instance();
    let Kind::Python { interpreter, root, package, symbol } = &function.kind else {
        unreachable!("the function is Python's")
    };
    if !matches!(function.failures[..], [error] if signature::is_type(gate.types(), error, "PythonError"))
    {
        return Err(Crash("a Python function must fail with `PythonError`").into());
    }
    gate.pass(&[Touch::name(Kinds::PYTHON, package).named_by(None)], |gate| {
        let mut arguments = Vec::new();
        for (index, &holds) in function.parameters.iter().enumerate() {
            let argument = gate.argument(index);
            arguments.push(json::render(
                gate.machine,
                holds,
                argument,
                json::Style::Compact(json::Naming::Exact),
            )?);
        }
        let root = &place::absolute(root).to_string_lossy().into_owned();
        let call =
            python::Call { root, package, symbol, arguments, returns: function.result.is_some() };
        let (variant, detail) =
            match (ask(gate.machine, interpreter.as_deref(), call.json())?, function.result) {
                (python::Answer::Result(_), None) => return Ok(Value::bare(0)),
                (python::Answer::Result(json), Some(result)) => {
                    match json::parse(gate.machine, result, json.get(), json::Naming::Exact) {
                        Ok(value) => return Ok(value),
                        Err(json::JsonFault::Abort(abort)) => return Err(abort.into()),
                        Err(fault) => {
                            (1, format!("the result does not fit its declared type: {fault}"))
                        }
                    }
                }
                (python::Answer::Raised(class, message), _) => {
                    return Err(Fault::Failure(Value::variant(0, [class.into(), message.into()])));
                }
                (python::Answer::NotCarried(detail), _) => (1, detail),
                (python::Answer::Unavailable(detail), _) => (2, detail),
            };
        Err(Fault::Failure(Value::variant(variant, [detail.into()])))
    })
}

fn ask(machine: &mut Machine, interpreter: Option<&str>, call: String) -> Outcome<python::Answer> {
    while machine.effects.python.is_busy {
        let waker = waits::waker(machine);
        machine.effects.python.waiting.push(waker);
        waits::wait(machine, Until::Woken)?;
    }
    let (process, pipes) =
        match machine.effects.python.idle.take().map_or_else(|| python::start(interpreter), Ok) {
            Ok(worker) => worker,
            Err(problem) => return Ok(python::Answer::Unavailable(problem)),
        };
    machine.effects.python.is_busy = true;
    let asked = waits::blocking(machine, move || pipes.ask(call));
    let worker = &mut machine.effects.python;
    worker.is_busy = false;
    worker.waiting.drain(..).for_each(Waker::wake);
    let Ok((pipes, answer)) = asked? else {
        return Ok(python::Answer::Unavailable(
            "the Python worker ended without an answer".to_owned(),
        ));
    };
    worker.idle = Some((process, pipes));
    Ok(answer)
}
