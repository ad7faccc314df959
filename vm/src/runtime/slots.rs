//! The words that machine code reaches at fixed offsets from its pinned register. It holds no
//! other address, so the same bytes serve any machine, thread or process.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::value::Word;

/// Code stops to ask the machine when the stack pointer is below this.
pub const LIMIT: usize = 0;
pub const MACHINE: usize = 1;
pub const HEAP: usize = 2;
/// The failure on its way from `Fail` to `Catch`.
pub const FAILURE: usize = 3;
/// The function being called through its entry, or the `Exit` being taken.
pub const NOTE: usize = 4;
/// What the loops of pure concurrent queries watch: see `parallel::pacing`.
pub const BEAT: usize = 5;
/// The address of each `Helper`.
pub const HELPERS: usize = 6;
/// The fields of a record that is returned without its cell.
pub const RESULTS: usize = 17;
/// Registers on their way between the engines, and the arguments after `REGISTER_ARGUMENTS`.
pub const SPILL: usize = RESULTS + MOST_RESULTS;
/// The entry of each function. The constants follow, then the literals, and in a program with tasks
/// a stamp for each function.
pub const ENTRIES: usize = SPILL + MOST_REGISTERS;

/// A function with more stays in the interpreter.
pub const MOST_REGISTERS: usize = 4096;
pub const REGISTER_ARGUMENTS: usize = 6;
pub const MOST_RESULTS: usize = 5;

/// A constant that has not been computed, and one that is being computed.
pub const UNSET: Word = Word::FAILED;
pub const UNDER_WAY: Word = Word::STOPPED;

/// Where the parts that depend on the program begin.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Plan {
    pub constants: usize,
    pub literals: usize,
    pub stamps: usize,
    pub end: usize,
}

impl Plan {
    pub fn new(functions: usize, constants: usize, literals: usize, has_tasks: bool) -> Plan {
        let start = ENTRIES + functions;
        let stamps = start + constants + literals;
        let end = stamps + if has_tasks { functions } else { 0 };
        Plan { constants: start, literals: start + constants, stamps, end }
    }

    pub fn stamp(self, task: u32) -> usize {
        self.stamps + task as usize
    }
}

/// Only `LIMIT` and `BEAT` are ever written by another thread.
#[derive(Clone)]
pub struct Slots(Arc<[AtomicU64]>);

impl Slots {
    pub fn new(plan: Plan) -> Slots {
        // SAFETY: zero is a value of the type.
        Slots(unsafe { Arc::new_zeroed_slice(plan.end).assume_init() })
    }

    #[inline]
    pub fn get(&self, slot: usize) -> u64 {
        self.0[slot].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, slot: usize, value: u64) {
        self.0[slot].store(value, Ordering::Relaxed);
    }

    pub fn limit(&self) -> &AtomicU64 {
        &self.0[LIMIT]
    }

    pub fn address(&self) -> *const AtomicU64 {
        self.0.as_ptr()
    }
}
