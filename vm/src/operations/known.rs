//! The library's types whose text, order or JSON is not that of their structure.

use crate::bytecode::{TypeId, Types};
use crate::primitives::signature::is_type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Range,
    Pair,
    Duration,
    Instant,
    Date,
    JsonValue,
    CsvRow,
}

impl Known {
    /// A type that has the name but not the layout is an ordinary one.
    #[inline]
    pub fn of(types: &Types, id: TypeId) -> Option<Known> {
        let (known, notation) = match types[id].name.strip_prefix("std.")? {
            "prelude.Range" => (Known::Range, "Range"),
            "prelude.Pair" => (Known::Pair, "Pair<A, B>"),
            "prelude.Duration" => (Known::Duration, "Duration"),
            "time.Instant" => (Known::Instant, "Instant"),
            "time.Date" => (Known::Date, "Date"),
            "json.JsonValue" => (Known::JsonValue, "JsonValue"),
            "csv.Row" => (Known::CsvRow, "CsvRow"),
            _ => return None,
        };
        is_type(types, id, notation).then_some(known)
    }
}
