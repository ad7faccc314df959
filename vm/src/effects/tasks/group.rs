//! The tasks that one caller has started and waits for. A group inside a task is scheduled
//! through that task: when all its members wait, their starter waits for the first of them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::Context;
use super::waits::{self, Until};
use crate::machine::{Abort, Machine, Outcome, Stop};

/// The machine is handed over with each switch, since whoever runs next changes it.
type Handover = (*mut Machine, Until);

/// How a task hands over, and how it is called back.
#[derive(Clone)]
pub struct Seat {
    yielder: *const Yielder<*mut Machine, Handover>,
    pub waker: Waker,
}

struct Task {
    coroutine: Coroutine<*mut Machine, Handover, Outcome<()>, DefaultStack>,
    context: Context,
    lowest: usize,
    until: Until,
}

/// The slots of the tasks that were woken.
struct Woken {
    slots: Mutex<VecDeque<usize>>,
    starter: Waker,
}

struct Bell(Arc<Woken>, usize);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.slots.lock().unwrap().push_back(self.1);
        self.0.starter.wake_by_ref();
    }
}

pub struct Group {
    slots: Vec<(Option<Task>, Waker)>,
    vacant: Vec<usize>,
    /// Every live task, by the end of its wait.
    waiting: BTreeSet<(Until, usize)>,
    woken: Arc<Woken>,
}

impl Group {
    /// Runs `work` with a group, then cancels the tasks that are left. When a task ends in a
    /// failure or a stop, the method that ran it passes that on.
    pub fn scope<T>(
        machine: &mut Machine,
        work: impl FnOnce(&mut Machine, &mut Group) -> Outcome<T>,
    ) -> Outcome<T> {
        let woken = Arc::new(Woken { slots: Mutex::default(), starter: waits::waker(machine) });
        let mut group = Group { slots: vec![], vacant: vec![], waiting: BTreeSet::new(), woken };
        let outcome = work(machine, &mut group);
        let origins = machine.origins;
        let failure = matches!(outcome, Err(Abort::Failed)).then(|| machine.take_failure());
        let stop = matches!(outcome, Err(Abort::Stopped)).then(|| machine.take_stop());
        if !matches!(stop, Some((Stop::Cancelled, _))) {
            machine.effects.tasks.expired = None;
        }
        group.cancel(machine);
        machine.origins = origins;
        failure.map(|failure| machine.resume_failure(failure));
        stop.map(|(stop, trace)| machine.resume_stop(stop, trace));
        outcome
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether `start` may be called. An empty group always has room, so it always gets on.
    pub fn has_room(&self, machine: &mut Machine) -> bool {
        self.is_empty() || machine.effects.tasks.stacks.reserve()
    }

    /// Runs a new task until it first waits; on the starter's own stack, when no other is left.
    pub fn start(
        &mut self,
        machine: &mut Machine,
        body: impl FnOnce(&mut Machine) -> Outcome<()> + 'static,
    ) -> Outcome<()> {
        if !machine.effects.tasks.stacks.reserve() {
            return body(machine);
        }
        let slot = self.vacant.pop().unwrap_or_else(|| {
            let bell = Bell(self.woken.clone(), self.slots.len());
            self.slots.push((None, Arc::new(bell).into()));
            self.slots.len() - 1
        });
        let waker = self.slots[slot].1.clone();
        let stack = machine.effects.tasks.stacks.take();
        let lowest = stack.limit().get();
        let coroutine = Coroutine::with_stack(stack, move |yielder, machine: *mut Machine| {
            // SAFETY: the resumer lends its machine, and does nothing until this task hands over.
            let machine = unsafe { &mut *machine };
            machine.effects.tasks.current.seat = Some(Seat { yielder, waker });
            body(machine)
        });
        let context = machine.effects.tasks.current.clone();
        self.slots[slot].0 = Some(Task { coroutine, context, lowest, until: Until::Woken });
        self.resume(machine, slot)
    }

    /// Resumes one task that can go on, or else waits until one can, the starter is woken, or
    /// `latest` has come.
    pub fn advance(&mut self, machine: &mut Machine, latest: Until) -> Outcome<()> {
        if self.resume_ready(machine)? {
            return Ok(());
        }
        waits::wait(machine, self.waiting.first().map_or(latest, |(until, _)| latest.min(*until)))
    }

    /// Resumes one task that can go on, and tells whether there was one.
    pub fn resume_ready(&mut self, machine: &mut Machine) -> Outcome<bool> {
        let due = self.waiting.first().filter(|(until, _)| until.is_due(machine));
        let woken = || self.woken.slots.lock().unwrap().pop_front();
        match due.map(|(_, slot)| *slot).or_else(woken) {
            Some(slot) => self.resume(machine, slot).map(|()| true),
            None => Ok(false),
        }
    }

    fn resume(&mut self, machine: &mut Machine, slot: usize) -> Outcome<()> {
        // A waker may outlive its task.
        let Some(task) = &mut self.slots[slot].0 else { return Ok(()) };
        self.waiting.remove(&(task.until, slot));
        std::mem::swap(&mut machine.effects.tasks.current, &mut task.context);
        let lowest = machine.switch_stack(task.lowest);
        let result = task.coroutine.resume(machine);
        machine.switch_stack(lowest);
        std::mem::swap(&mut machine.effects.tasks.current, &mut task.context);
        match result {
            CoroutineResult::Yield((_, until)) => {
                task.until = until;
                self.waiting.insert((until, slot));
                Ok(())
            }
            CoroutineResult::Return(outcome) => {
                let task = self.slots[slot].0.take().expect("the task has just run");
                machine.effects.tasks.stacks.give_back(task.coroutine.into_stack());
                self.vacant.push(slot);
                outcome
            }
        }
    }

    /// Each task's wait ends in a stop, which returns through its frames and releases their values.
    fn cancel(&mut self, machine: &mut Machine) {
        while let Some(&(_, slot)) = self.waiting.first() {
            self.slots[slot].0.iter_mut().for_each(|task| task.context.is_cancelled = true);
            match self.resume(machine, slot) {
                Ok(()) => {}
                Err(Abort::Stopped) => drop(machine.take_stop()),
                Err(Abort::Failed) => drop(crate::effects::take_error(machine)),
            }
        }
    }
}

/// Hands over to the running task's starter.
pub fn suspend(machine: &mut Machine, until: Until) {
    let seat = machine.effects.tasks.current.seat.as_ref().expect("only a task hands over");
    let (yielder, origins) = (seat.yielder, machine.origins);
    // SAFETY: the yielder lies on the stack of the running task, below this frame.
    unsafe { &*yielder }.suspend((machine, until));
    machine.origins = origins;
}
