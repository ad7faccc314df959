//! A call as an entry of a recording, and an entry as a call's result.

use std::time::Duration;

use serde_json::value::RawValue;

use super::capability::Touch;
use super::evidence::{self, Answer, Entry, quoted, raw};
use super::waits::{self, Until};
use super::{Effects, Gate, peek_error};
use crate::bytecode::{Function, Shape, TypeId};
use crate::machine::{Abort, Machine, Outcome, Stop};
use crate::primitives::{json, sqlite};
use crate::value::{Ref, Value};

/// The turn of a call that can end only by being cancelled.
const NEVER: usize = usize::MAX;

/// Performs the call, and adds it to the recording if there is one.
pub fn record<'a>(
    gate: &mut Gate<'a>,
    touches: &[Touch],
    perform: &mut dyn FnMut(&mut Gate<'a>) -> Outcome<Value>,
) -> Outcome<Value> {
    record_as(gate, touches, Answer::Failure, perform)
}

/// Notes a refusal by a guard or a budget if it may rest on a link, which a replay cannot see.
pub fn record_refusal(gate: &mut Gate, touches: &[Touch], abort: Abort) -> Abort {
    if !touches.iter().any(Touch::follows_link) {
        return abort;
    }
    record_as(gate, touches, Answer::Refused, &mut |_| Err(abort)).err().unwrap_or(abort)
}

fn record_as<'a>(
    gate: &mut Gate<'a>,
    touches: &[Touch],
    failure: fn(Box<RawValue>) -> Answer,
    perform: &mut dyn FnMut(&mut Gate<'a>) -> Outcome<Value>,
) -> Outcome<Value> {
    let recorder = gate.machine.effects.recorder.as_mut().filter(|recorder| recorder.keeps_calls);
    let Some(start) = recorder.map(|recorder| recorder.begin()) else { return perform(gate) };
    let arguments = raw(arguments(gate)?);
    let began = gate.clock();
    let outcome = perform(gate);
    let result = gate.instance().result;
    let answer = match (&outcome, result) {
        (Ok(value), Some(result)) => {
            Answer::Success(raw(encode(gate.machine, result, value.view())?))
        }
        (Ok(_), None) => Answer::Success(raw("null".to_owned())),
        (Err(Abort::Failed), _) => failure(raw(peek_error(gate.machine, encode)?)),
        (Err(Abort::Stopped), _) => {
            let (stop, trace) = gate.machine.take_stop();
            gate.machine.resume_stop(stop.clone(), trace);
            match stop {
                Stop::Cancelled => Answer::Cancelled(gate.machine.effects.tasks.expired),
                Stop::Crash(message) => Answer::Crashed(message),
                Stop::Exit(_) | Stop::Rejected(_) => return outcome,
            }
        }
    };
    let entry = Entry {
        sequence: 0,
        capability: touches[0].permission().to_string(),
        primitive: primitive_name(gate.instance()),
        arguments,
        outcome: answer,
        duration_ms: (gate.clock() - began).as_millis() as u64,
        at_ms: began.as_millis() as u64,
        begun: None,
        overlapped: false,
        guards: Some(gate.origins).filter(|&it| it != 0 && touches.iter().any(Touch::follows_link)),
    };
    if let Some(recorder) = &mut gate.machine.effects.recorder {
        recorder.add(entry, start);
    }
    outcome
}

fn recording<'a>(gate: &'a mut Gate) -> &'a mut evidence::Replay {
    gate.machine.effects.replay.as_mut().expect("the run is a replay")
}

/// Answers the call from the recording. Tasks get their answers in the recorded order, so that a
/// concurrent run takes the same course again.
pub fn replay(gate: &mut Gate, touches: &[Touch]) -> Outcome<Value> {
    let (primitive, arguments) = (primitive_name(gate.instance()), arguments(gate)?);
    let now = recording(gate).clock;
    let found = recording(gate).find(&primitive, &arguments);
    // A call that a budget stopped was not recorded, though the same call may be, once the budget's
    // window had moved on.
    let Some(found) = found.filter(|it| !is_retry(gate, touches, it.turn)) else {
        gate.spend(touches, now)?;
        return Err(unrecorded(gate, &primitive, &arguments));
    };
    let turn = recording(gate).claim(found);
    let entry = recording(gate).entry(turn);
    let (answer, began) = (entry.outcome.clone(), Duration::from_millis(entry.at_ms));
    let (is_overlapped, guards) = (entry.overlapped, entry.guards);
    gate.origins |= guards.unwrap_or(0) & gate.machine.effects.grant.all_origins();
    let is_refused = matches!(answer, Answer::Refused(_));
    if !is_refused && gate.machine.effects.grant.spend(touches, began).is_err() {
        let message = format!("the recorded calls of `{primitive}` go over a budget");
        return Err(gate.crash_openly(message));
    }
    let waited = match answer {
        Answer::Cancelled(None) => Err(unrecorded(gate, &primitive, &arguments)),
        Answer::Success(_) | Answer::Failure(_) | Answer::Crashed(_) if !is_overlapped => Ok(()),
        Answer::Refused(_) => Ok(()),
        _ => waits::wait_until(gate.machine, Until::Turn(turn)),
    };
    recording(gate).mark_answered(turn);
    waited?;
    let decoded = match answer {
        Answer::Success(json) => match gate.instance().result {
            Some(result) => decode(gate.machine, result, json.get())?,
            None => Some(Value::bare(0)),
        },
        Answer::Failure(json) | Answer::Refused(json) => {
            return Err(recorded_failure(gate, &primitive, json.get())?);
        }
        Answer::Cancelled(Some(level)) if level <= gate.machine.effects.tasks.current.level => {
            return Err(waits::expire(gate.machine, level));
        }
        Answer::Crashed(message) => return Err(gate.crash(message)),
        Answer::Cancelled(_) => None,
    };
    decoded.ok_or_else(|| misfit(gate, &primitive))
}

/// Whether the entry lies ahead, at a time when the budgets allow what they do not allow yet.
fn is_retry(gate: &Gate, touches: &[Touch], turn: usize) -> bool {
    let Effects { replay: Some(replay), grant, .. } = &gate.machine.effects else { return false };
    let began = Duration::from_millis(replay.entry(turn).at_ms);
    grant.exceeded_by(touches, replay.clock).is_some()
        && grant.exceeded_by(touches, began).is_none()
        && replay.is_ahead(turn)
}

fn recorded_failure(gate: &mut Gate, primitive: &str, json: &str) -> Outcome<Abort> {
    let (function, guarded) = (gate.instance(), gate.program().guarded);
    for &error_type in function.failures.iter().chain(function.can_fail.then_some(&guarded)) {
        if let Some(error) = decode(gate.machine, error_type, json)? {
            if error_type == guarded {
                gate.origins = 0;
            }
            return Ok(gate.machine.fail(error_type, error.into_word()));
        }
    }
    Ok(misfit(gate, primitive))
}

fn misfit(gate: &mut Gate, primitive: &str) -> Abort {
    gate.crash_openly(format!("the recorded outcome of `{primitive}` does not fit this call"))
}

/// Crashes for a call that has no answer, unless another task cancels it first.
fn unrecorded(gate: &mut Gate, primitive: &str, arguments: &str) -> Abort {
    if let Err(abort) = waits::wait_until(gate.machine, Until::Turn(NEVER)) {
        return abort;
    }
    let message = if gate.sent.arguments == 0 {
        let (call, nearest) =
            (evidence::describe(primitive, arguments), recording(gate).nearest(primitive));
        format!("the recording has no call {call}; {nearest}")
    } else {
        format!("the recording has no call {primitive} with these guarded arguments")
    };
    gate.crash_openly(message)
}

/// The function's name, without the type's for a method.
fn primitive_name(function: &Function) -> String {
    let parts = function.name.split('.').filter(|part| !part.starts_with(char::is_uppercase));
    parts.collect::<Vec<_>>().join(".")
}

fn arguments(gate: &mut Gate) -> Outcome<String> {
    let function = gate.instance();
    let mut members = Vec::new();
    for (index, &holds) in function.parameters.iter().enumerate() {
        let name = function.parameter_names.get(index).cloned().unwrap_or(index.to_string());
        let argument = gate.argument(index);
        members.push(format!("{}:{}", quoted(&name), encode(gate.machine, holds, argument)?));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

fn encode(machine: &mut Machine, holds: TypeId, value: Ref) -> Outcome<String> {
    if let Some(resource) = value.resource() {
        return Ok(quoted(&resource.describe()));
    }
    if let Shape::Function(_) = machine.program.types.shape(holds) {
        let name = &machine.program.functions[value.variant() as u32].name;
        return Ok(quoted(&format!("function {name}")));
    }
    json::render(machine, holds, value, json::Style::Compact(json::Naming::Exact))
}

/// `None` when the JSON is no value of that type.
fn decode(machine: &mut Machine, holds: TypeId, json: &str) -> Outcome<Option<Value>> {
    if crate::primitives::signature::is_type(&machine.program.types, holds, sqlite::CONNECTION) {
        return Ok(serde_json::from_str::<String>(json).ok().and_then(|it| sqlite::replayed(&it)));
    }
    match json::parse(machine, holds, json, json::Naming::Exact) {
        Ok(value) => Ok(Some(value)),
        Err(json::JsonFault::Abort(abort)) => Err(abort),
        Err(_) => Ok(None),
    }
}
