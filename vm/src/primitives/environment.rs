//! `std.environment`.

use std::env::{self, VarError};

use super::{Answer, Group};
use crate::effects::Gate;
use crate::effects::capability::{Kinds, Touch};
use crate::machine::Stop;
use crate::value::{Crash, List, Value};

pub static GROUP: Group = primitives! {
    "std.environment.";
    "arguments" "() List<Text>" needs "environment" => arguments,
    "get" "(Text) Text?" needs "environment" => get,
    "current_directory" "() Text" needs "environment" => current_directory,
    "exit" "(Integer)" needs "environment" => exit,
};

const ENVIRONMENT: Touch = Touch::of(Kinds::ENVIRONMENT);

fn arguments(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[ENVIRONMENT], |gate| {
        Ok(gate.machine.effects.arguments.iter().map(String::as_str).collect::<List>())
    })
}

fn get(mut gate: Gate, name: &str) -> Answer<Value> {
    let value =
        gate.pass(&[Touch::name(Kinds::ENVIRONMENT, name)], |gate| match env::var(name) {
            // The C library reads `A=b` as the rest of a variable `A` that starts with `b=`.
            Ok(value) if !name.contains('=') => Ok(Some(value)),
            Err(VarError::NotUnicode(_)) => {
                Err(gate.crash(format!("the variable `{name}` is not UTF-8")).into())
            }
            _ => Ok(None),
        })?;
    if let Some(recorder) = &mut gate.machine.effects.recorder {
        let text = value.view().present().map(|value| value.text());
        recorder.note_variable(name, text.as_ref().map(|text| &***text));
    }
    Ok(value)
}

fn current_directory(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[ENVIRONMENT], |gate| {
        let directory = env::current_dir().map_err(|error| {
            gate.crash(format!("the working directory cannot be read: {error}"))
        })?;
        let path = directory.into_os_string().into_string();
        Ok(path.map_err(|_| Crash("the working directory's path is not UTF-8"))?)
    })
}

/// The call passes the gate before it ends the run, so that it is recorded and a replay ends too.
fn exit(mut gate: Gate, code: i64) -> Answer<Value> {
    gate.pass(&[ENVIRONMENT], |_| Ok(Value::bare(0)))?;
    Err(gate.machine.stop(Stop::Exit(code.try_into().unwrap_or(u8::MAX))).into())
}
