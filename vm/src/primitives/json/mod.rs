//! `std.json`. Values go straight to text and back, guided by a [`Plan`] of their type.

mod decode;
mod encode;
pub(super) mod plan;
mod scan;

pub(super) use plan::Plan;

use super::{Answer, Call, Fault, Group};
use crate::bytecode::TypeId;
use crate::machine::{Abort, Machine, Outcome};
use crate::value::{Draft, Ref, Value};

pub(super) static JSON: Group = primitives! {
    "std.json.";
    layout "JsonValue" is "JsonObject(Map<Text, JsonValue>) | JsonArray(List<JsonValue>) \
        | JsonText(Text) | JsonNumber(Decimal) | JsonBoolean(Boolean) | JsonNull";
    layout "Naming" is "ExactNames | CamelCase | KebabCase";
    layout "JsonError" is "Malformed(Text, Integer) | Mismatch(Text, Text, Text) | Constraint(Text, Text)";
    "parse" "(Text) A ! JsonError" => |call, text: &str| parse_result(call, text, Naming::Exact),
    "parse_with" "(Text, Naming) A ! JsonError" => |call, text: &str, naming| parse_result(call, text, Naming::of(naming)),
    "render" "(A) Text" => |call, value| render_first(call, value, Style::Compact(Naming::Exact)),
    "render_indented" "(A) Text" => |call, value| render_first(call, value, Style::Indented),
    "render_with" "(A, Naming) Text" => |call, value, naming| render_first(call, value, Style::Compact(Naming::of(naming))),
};

/// How a field's name becomes its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Naming {
    Exact,
    Camel,
    Kebab,
}

impl Naming {
    fn of(naming: Ref<'_>) -> Naming {
        [Naming::Exact, Naming::Camel, Naming::Kebab][naming.variant()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Compact(Naming),
    Indented,
}

/// Why a text does not decode.
#[derive(Debug)]
pub enum JsonFault {
    Malformed {
        detail: String,
        line: usize,
    },
    Mismatch {
        path: String,
        expected: String,
        found: &'static str,
    },
    Constraint {
        path: String,
        detail: String,
    },
    /// A refinement or the stack check stopped the run, or the type has no JSON.
    Abort(Abort),
}

impl std::fmt::Display for JsonFault {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            JsonFault::Malformed { detail, line } => write!(out, "line {line}: {detail}"),
            JsonFault::Mismatch { path, expected, found } => {
                write!(out, "{path}: expected {expected}, found {found}")
            }
            JsonFault::Constraint { path, detail } => write!(out, "{path}: {detail} does not hold"),
            JsonFault::Abort(_) => write!(out, "the run stopped"),
        }
    }
}

/// The JSON of a value of that type.
pub fn render(machine: &mut Machine, id: TypeId, value: Ref<'_>, style: Style) -> Outcome<String> {
    encode::encode(machine, id, value, style).map(Draft::into_string)
}

/// The value of that type which the text holds.
pub fn parse(
    machine: &mut Machine,
    id: TypeId,
    text: &str,
    naming: Naming,
) -> Result<Value, JsonFault> {
    let types = machine.types();
    let plan = machine.memo.plan(types, id, naming);
    decode::decode(machine, &plan, text.strip_prefix('\u{FEFF}').unwrap_or(text))
}

fn render_first(call: Call<'_>, value: Ref<'_>, style: Style) -> Outcome<Draft> {
    let id = call.parameter(0);
    encode::encode(call.machine, id, value, style)
}

fn parse_result(call: Call<'_>, text: &str, naming: Naming) -> Answer<Value> {
    let id = call.result();
    parse(call.machine, id, text, naming).map_err(|fault| {
        Fault::Failure(match fault {
            JsonFault::Malformed { detail, line } => {
                Value::variant(0, [detail.into(), line.into()])
            }
            JsonFault::Mismatch { path, expected, found } => {
                Value::variant(1, [path.into(), expected.into(), found.into()])
            }
            JsonFault::Constraint { path, detail } => {
                Value::variant(2, [path.into(), detail.into()])
            }
            JsonFault::Abort(abort) => return abort.into(),
        })
    })
}
