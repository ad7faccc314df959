//! `std.process`.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Answer, Fault, Group, clock};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::outside::child::Running;
use crate::effects::waits::{self, Until};
use crate::effects::{Gate, flush};
use crate::value::{Bytes, Items, Ref, Value};

pub static GROUP: Group = primitives! {
    "std.process.";
    layout "Completion" is "(Integer, Text, Text, Bytes)";
    layout "Options" is "(Text?, Map<Text, Text>, Text, Duration?)";
    layout "ProcessError" is "NotFound(Text) | CannotStart(Text, Text) \
        | Exited(Text, Integer, Text, Text) | Timeout(Text) | ProgramNotAllowed(Text) \
        | OverBudget(Text)";
    "execute" "(Text, List<Text>) Completion ! ProcessError" needs "process" => execute,
    "attempt" "(Text, List<Text>) Completion ! ProcessError" needs "process" => attempt,
    "execute_with" "(Text, List<Text>, Options) Completion ! ProcessError" needs "process"
        => execute_with,
    "attempt_with" "(Text, List<Text>, Options) Completion ! ProcessError" needs "process"
        => attempt_with,
};

#[derive(PartialEq)]
enum Status {
    Zero,
    Any,
}

fn execute(gate: Gate, program: &str, arguments: Items) -> Answer<Value> {
    run(gate, program, arguments, None, Status::Zero)
}

fn attempt(gate: Gate, program: &str, arguments: Items) -> Answer<Value> {
    run(gate, program, arguments, None, Status::Any)
}

fn execute_with(gate: Gate, program: &str, arguments: Items, options: Ref) -> Answer<Value> {
    run(gate, program, arguments, Some(options), Status::Zero)
}

fn attempt_with(gate: Gate, program: &str, arguments: Items, options: Ref) -> Answer<Value> {
    run(gate, program, arguments, Some(options), Status::Any)
}

fn run(
    mut gate: Gate,
    program: &str,
    arguments: Items,
    options: Option<Ref>,
    wanted: Status,
) -> Answer<Value> {
    let cannot_start = |error: io::Error| {
        Fault::Failure(match error.kind() {
            ErrorKind::NotFound => Value::variant(0, [program.into()]),
            _ => Value::variant(1, [program.into(), error.to_string().into()]),
        })
    };
    gate.pass(&[Touch::name(Kinds::PROCESS, program)], |gate| {
        flush(gate.machine)?;
        let mut command = command(program, arguments, options).map_err(cannot_start)?;
        let mut running = Running::start(&mut command).map_err(cannot_start)?;
        let input =
            options.map_or(Vec::new(), |options| options.field(2).text().as_bytes().to_vec());
        let limit = options.and_then(|options| options.field(3).present());
        let until =
            limit.map_or(Until::Woken, |it| waits::after(clock::length(it.integer().saturated())));
        let streams = waits::blocking_until(gate.machine, until, running.exchange(input))?;
        let streams = streams.ok_or_else(|| Fault::Failure(Value::variant(3, [program.into()])))?;
        let [bytes, errors] = streams.map_err(cannot_start)?;
        let status = i64::from(running.status().map_err(cannot_start)?);
        let [output, errors] =
            [&bytes, &errors].map(|it| Value::from(&*String::from_utf8_lossy(it)));
        if status != 0 && wanted == Status::Zero {
            return Err(Fault::Failure(Value::variant(
                2,
                [program.into(), status.into(), output, errors],
            )));
        }
        Ok(Value::record([status.into(), output, errors, Bytes::from(bytes).into()]))
    })
}

fn command(program: &str, arguments: Items, options: Option<Ref>) -> io::Result<Command> {
    let mut command = Command::new(program);
    command
        .args(arguments.iter().map(|argument| argument.text().to_string()))
        .stderr(Stdio::piped());
    let Some(options) = options else { return Ok(command) };
    if let Some(directory) = options.field(0).present().map(Ref::text) {
        // The system would report this as it does a missing program.
        if !Path::new(&**directory).is_dir() {
            return Err(io::Error::other(format!("there is no directory `{}`", &**directory)));
        }
        command.current_dir(&**directory);
    }
    command.envs(super::http::pairs(options.field(1).entries()));
    Ok(command)
}
