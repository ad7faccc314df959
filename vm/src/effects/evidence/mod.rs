//! What a run leaves behind, and how another run is answered from it: the manifest, the
//! recording, and the replay. docs/recordings.md describes the format.

mod recorder;
mod redaction;
mod replay;
mod tokens;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use recorder::{Recorder, Summary};
pub use replay::Replay;
pub use tokens::quoted;

/// One call of a primitive that needs a capability.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// Counts completed calls from 1. An unfinished call has the number of the next one.
    #[serde(default)]
    pub sequence: u64,
    pub capability: String,
    pub primitive: String,
    pub arguments: Box<RawValue>,
    pub outcome: Answer,
    #[serde(default)]
    pub duration_ms: u64,
    #[serde(default)]
    pub at_ms: u64,
    /// Its place among the calls by their start, when tasks made that differ from `sequence`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begun: Option<u64>,
    /// Whether another call began or ended meanwhile, so that a replay must hand over here too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlapped: bool,
    /// The origins of the outcome, when a link that a replay cannot see may have decided them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guards: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Success(Box<RawValue>),
    Failure(Box<RawValue>),
    /// Cut short: by the deadline of that nesting level, or else by another task.
    Cancelled(Option<u32>),
    Crashed(String),
    /// The failure that a guard or a budget gave.
    Refused(Box<RawValue>),
}

impl Answer {
    /// Only these are among a recording's `calls`.
    pub fn is_complete(&self) -> bool {
        matches!(self, Answer::Success(_) | Answer::Failure(_))
    }
}

/// Wraps JSON that the VM itself wrote.
pub fn raw(json: String) -> Box<RawValue> {
    RawValue::from_string(json).expect("the VM writes valid JSON")
}

/// A call as messages show it: `std.http.get(url: "...")`.
pub fn describe(primitive: &str, arguments: &str) -> String {
    const SHOWN: usize = 80;
    let mut members = tokens::tokens(arguments).skip(1);
    let mut shown = Vec::new();
    while let Some(name) = members.next().and_then(tokens::unquoted) {
        members.next();
        let value = tokens::next_value(&mut members).concat();
        shown.push(format!("{name}: {}", super::narration::cut(value, SHOWN)));
        members.next();
    }
    format!("{primitive}({})", shown.join(", "))
}
