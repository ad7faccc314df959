//! The places where a task hands over, and where deadlines and cancellation take effect.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{Deadline, Signals, Tasks, group};
use crate::machine::{Abort, Machine, Outcome, Stop};

/// A blocking call only moves bytes, or shakes hands over TLS.
const THREAD_STACK: usize = 512 << 10;

/// When a wait ends, unless its waker ends it sooner. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    /// In a replay: when no task can go on, and none waits for an earlier turn.
    Turn(usize),
    Time(Instant),
    Woken,
}

impl Until {
    pub(super) fn is_due(self, machine: &Machine) -> bool {
        match self {
            Until::Turn(turn) => machine.effects.tasks.turn == Some(turn),
            Until::Time(time) => time <= Instant::now(),
            Until::Woken => false,
        }
    }
}

/// Stops a task that is cancelled or past its deadline. Running code calls this when the alarm
/// has interrupted it.
pub fn interrupted(machine: &mut Machine) -> Outcome<()> {
    let Tasks { current, signals, .. } = &machine.effects.tasks;
    match current.deadline {
        _ if current.is_cancelled => Err(machine.stop(Stop::Cancelled)),
        _ if signals.as_ref().is_some_and(Signals::has_arrived) => Err(expire(machine, 0)),
        Some(deadline) if deadline.time <= Instant::now() => Err(expire(machine, deadline.level)),
        _ => {
            set_alarm(machine);
            Ok(())
        }
    }
}

pub(super) fn set_alarm(machine: &mut Machine) {
    if let Some(deadline) = machine.effects.tasks.current.deadline {
        let interrupt = machine.interrupt();
        machine.effects.tasks.alarm.set(deadline.time, interrupt);
    }
}

/// Stops everything inside the deadline of that nesting level.
pub fn expire(machine: &mut Machine, level: u32) -> Abort {
    machine.effects.tasks.expired = Some(level);
    machine.stop(Stop::Cancelled)
}

pub fn deadline(machine: &Machine) -> Option<Instant> {
    machine.effects.tasks.current.deadline.map(|deadline| deadline.time)
}

/// Runs `work` under a deadline, and gives `None` when that stopped it.
pub fn within<T>(
    machine: &mut Machine,
    limit: Duration,
    level: u32,
    work: impl FnOnce(&mut Machine) -> Outcome<T>,
) -> Outcome<Option<T>> {
    let current = &mut machine.effects.tasks.current;
    let outer = (current.deadline, current.level);
    let own = Instant::now().checked_add(limit).map(|time| Deadline { time, level });
    current.deadline = current.deadline.into_iter().chain(own).min();
    current.level = level;
    set_alarm(machine);
    let outcome = work(machine);
    let current = &mut machine.effects.tasks.current;
    (current.deadline, current.level) = outer;
    set_alarm(machine);
    if !matches!(outcome, Err(Abort::Stopped)) {
        return outcome.map(Some);
    }
    let tasks = &machine.effects.tasks;
    let is_own = tasks.expired == Some(level) && !tasks.current.is_cancelled;
    match machine.take_stop() {
        (Stop::Cancelled, _) if is_own => Ok(None),
        (stop, trace) => Err(machine.resume_stop(stop, trace)),
    }
}

/// Ends the running task's wait, from any thread.
pub fn waker(machine: &Machine) -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    match &machine.effects.tasks.current.seat {
        Some(seat) => seat.waker.clone(),
        None => Arc::new(Unpark(thread::current())).into(),
    }
}

/// Lets the other tasks run, or blocks the thread when there is none. It may return early, so the
/// caller checks again for what it waits for.
pub fn wait(machine: &mut Machine, until: Until) -> Outcome<()> {
    interrupted(machine)?;
    let until = deadline(machine).map_or(until, |time| until.min(Until::Time(time)));
    if machine.effects.tasks.current.seat.is_some() {
        group::suspend(machine, until);
    } else {
        crate::effects::flush(machine)?;
        match until {
            Until::Turn(turn) => machine.effects.tasks.turn = Some(turn),
            Until::Time(time) => {
                thread::park_timeout(time.saturating_duration_since(Instant::now()))
            }
            Until::Woken => thread::park(),
        }
    }
    interrupted(machine)
}

pub fn wait_until(machine: &mut Machine, until: Until) -> Outcome<()> {
    while !until.is_due(machine) {
        wait(machine, until)?;
    }
    Ok(())
}

/// The end of a wait of that length.
pub fn after(length: Duration) -> Until {
    Instant::now().checked_add(length).map_or(Until::Woken, Until::Time)
}

/// Whether the thread may block: no other task, deadline or signal would be kept waiting.
pub fn is_alone(machine: &Machine) -> bool {
    let Tasks { current, signals, .. } = &machine.effects.tasks;
    current.seat.is_none() && current.deadline.is_none() && signals.is_none()
}

/// Makes a blocking call with plain data, while the other tasks go on. When the task is stopped
/// first, the call is left to end by itself.
pub fn blocking<T: Send + 'static>(
    machine: &mut Machine,
    call: impl FnOnce() -> T + Send + 'static,
) -> Outcome<T> {
    Ok(blocking_until(machine, Until::Woken, call)?.expect("a wait without an end has a result"))
}

/// As `blocking`, but gives `None` when `until` comes first.
pub fn blocking_until<T: Send + 'static>(
    machine: &mut Machine,
    until: Until,
    call: impl FnOnce() -> T + Send + 'static,
) -> Outcome<Option<T>> {
    crate::effects::flush(machine)?;
    if until == Until::Woken && is_alone(machine) {
        return Ok(Some(call()));
    }
    let ((sender, receiver), waker) = (mpsc::sync_channel(1), waker(machine));
    let spawned = thread::Builder::new().stack_size(THREAD_STACK).spawn(move || {
        if sender.send(call()).is_ok() {
            waker.wake();
        }
    });
    spawned.map_err(|error| machine.crash(format!("a thread cannot be started: {error}")))?;
    machine.effects.tasks.threads += 1;
    let outcome = loop {
        match receiver.try_recv() {
            Ok(result) => break Ok(Some(result)),
            Err(_) if until.is_due(machine) => break Ok(None),
            Err(_) => {}
        }
        if let Err(abort) = wait(machine, until) {
            break Err(abort);
        }
    };
    machine.effects.tasks.threads -= 1;
    outcome
}
