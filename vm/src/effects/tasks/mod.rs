//! Tasks. Each is a coroutine on the run's one thread, and hands over only where it waits, so
//! counts need no atomics and tasks that never wait run in sequence.

mod alarm;
mod group;
mod signals;
mod stacks;
pub mod waits;

use std::time::Instant;

use super::grant::Stack;
pub use group::Group;
pub use signals::Signals;

#[derive(Default)]
pub struct Tasks {
    pub current: Context,
    /// The level of the deadline that last stopped a task; `None` when a sibling's end did.
    pub expired: Option<u32>,
    /// The turn that a replay has reached.
    turn: Option<usize>,
    /// How many blocking calls are waited for.
    pub threads: usize,
    pub signals: Option<Signals>,
    stacks: stacks::Stacks,
    alarm: alarm::Alarm,
}

/// What belongs to the running task. A new task starts with its starter's.
#[derive(Clone, Default)]
pub struct Context {
    pub grant: Stack,
    /// How deep `--explain` indents.
    pub depth: usize,
    /// How many `within` clauses enclose the task. Level 0 is the run's own: its time limit, or a
    /// signal.
    pub level: u32,
    /// The earliest of their deadlines.
    deadline: Option<Deadline>,
    is_cancelled: bool,
    /// `None` on the run's own stack.
    seat: Option<group::Seat>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline {
    time: Instant,
    level: u32,
}
