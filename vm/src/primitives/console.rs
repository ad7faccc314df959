//! `std.console`.

use super::{Answer, Group};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::streams::{self, Amount};
use crate::effects::{Console, Gate};
use crate::value::{Bytes, Crash, Value, check_size};

pub static GROUP: Group = primitives! {
    "std.console.";
    "print" "(Text)" needs "console" => print,
    "print_error" "(Text)" needs "console" => print_error,
    "write" "(Text)" needs "console" => write,
    "read_line" "() Text?" needs "console" => read_line,
    "read_line_bytes" "() Bytes?" needs "console" => read_line_bytes,
    "read_all" "() Text" needs "console" => read_all,
    "read_exactly" "(Integer) Bytes?" needs "console" => read_exactly,
};

const CONSOLE: Touch = Touch::of(Kinds::CONSOLE);
const UNIT: Value = Value::bare(0);

/// Output passes the gate before it is written, since a replay may print it too. Tells whether to.
fn may_print(gate: &mut Gate) -> Answer<bool> {
    let console = gate.machine.effects.console;
    if console == Console::Live {
        gate.admit(CONSOLE, gate.sent.arguments)?;
    } else {
        gate.pass(&[CONSOLE], |_| Ok(UNIT))?;
    }
    Ok(console != Console::Silent)
}

#[inline(always)]
fn output(gate: &mut Gate, text: &str, ending: &str) -> Answer<Value> {
    if gate.is_open(Kinds::CONSOLE) || may_print(gate)? {
        streams::write(gate.machine, text, ending)?;
    }
    if let Some(recorder) = &mut gate.machine.effects.recorder {
        [text, ending].iter().for_each(|part| recorder.note_output(part.as_bytes()));
    }
    Ok(UNIT)
}

fn print(mut gate: Gate, text: &str) -> Answer<Value> {
    output(&mut gate, text, "\n")
}

fn write(mut gate: Gate, text: &str) -> Answer<Value> {
    output(&mut gate, text, "")
}

fn print_error(mut gate: Gate, text: &str) -> Answer<Value> {
    if may_print(&mut gate)? {
        streams::write_error(gate.machine, text)?;
    }
    Ok(UNIT)
}

fn text_of(input: &[u8]) -> Result<Value, Crash> {
    check_size(input.len())?;
    str::from_utf8(input).map(Value::from).map_err(|_| Crash("the standard input is not UTF-8"))
}

/// `None` for the end of the input.
fn without_break(line: &[u8]) -> Option<&[u8]> {
    match line {
        [] => None,
        [content @ .., b'\r', b'\n'] | [content @ .., b'\n'] | content => Some(content),
    }
}

fn read_line(mut gate: Gate) -> Answer<Value> {
    let text = |line: &[u8]| without_break(line).map(text_of).transpose();
    gate.pass(&[CONSOLE], |gate| Ok(streams::read(gate.machine, Amount::Line, text)??))
}

fn read_line_bytes(mut gate: Gate) -> Answer<Value> {
    let bytes = |line: &[u8]| without_break(line).map(|content| Bytes::from(content.to_vec()));
    gate.pass(&[CONSOLE], |gate| Ok(streams::read(gate.machine, Amount::Line, bytes)?))
}

fn read_all(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[CONSOLE], |gate| Ok(streams::read(gate.machine, Amount::All, text_of)??))
}

fn read_exactly(mut gate: Gate, count: i64) -> Answer<Value> {
    gate.pass(&[CONSOLE], |gate| {
        let count = check_size(count.max(0) as usize)?;
        let whole = |input: &[u8]| (input.len() == count).then(|| Bytes::from(input.to_vec()));
        Ok(streams::read(gate.machine, Amount::Bytes(count), whole)?)
    })
}
