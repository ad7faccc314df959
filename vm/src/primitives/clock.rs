//! The functions of `std.time` that read the clock or wait.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Answer, Group, time};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::{Gate, waits};
use crate::value::Value;

pub static GROUP: Group = primitives! {
    "std.time.";
    "now" "() Instant" needs "time" => now,
    "today" "() Date" needs "time" => today,
    "sleep" "(Duration)" needs "time" => sleep,
};

const TIME: Touch = Touch::of(Kinds::TIME);

pub fn now_in_milliseconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A Duration as the length of a wait; a negative one has passed already.
pub fn length(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.max(0) as u64)
}

fn now(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[TIME], |_| Ok(now_in_milliseconds()))
}

fn today(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[TIME], |_| Ok(time::date_of(now_in_milliseconds())))
}

fn sleep(mut gate: Gate, milliseconds: i64) -> Answer<Value> {
    gate.pass(&[TIME], |gate| {
        waits::wait_until(gate.machine, waits::after(length(milliseconds)))?;
        Ok(Value::bare(0))
    })
}
