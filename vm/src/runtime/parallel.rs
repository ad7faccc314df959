//! Spreads a `concurrently` query whose task is pure over the cores.
//!
//! The query's own thread takes items from the start, and never waits for a copy: a worker helps
//! once it has copied what it needs, and if that takes too long it has only wasted its own time.
//!
//! A task that fails, crashes or leaves is run again by the query's own thread once all earlier
//! items are done. Being pure, it ends the same way there, and so as in a sequential run.

mod job;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::bytecode::FunctionId;
use crate::engine::Options;
use crate::machine::{Machine, Outcome};
use crate::value::{Handle, Items, List, Reader, Ref, Value, Word};
use job::{Input, Job};
use worker::{Order, Reply, Worker};

/// The least work that is worth waking other threads for.
const WORTHWHILE: Duration = Duration::from_micros(400);

/// A query of more items runs its first before it judges the rest.
const FEW_ITEMS: usize = 32;

/// A machine's first worker, and what it has learnt of its tasks.
#[derive(Default)]
pub struct Crew {
    worker: Option<Worker>,
    habits: HashMap<FunctionId, Habit>,
    /// The job that this machine is working on, and the item.
    current: Option<(Arc<Job>, usize)>,
}

#[derive(Clone, Copy, Default)]
struct Habit {
    /// The time that an item took lately.
    pace: Option<Duration>,
    /// How many times in a row the workers did not help, and how many queries now do without them.
    failures: u32,
    rests: u32,
}

impl Crew {
    /// Whether the running item's result is no longer wanted.
    pub fn is_overtaken(&self) -> bool {
        self.current.as_ref().is_some_and(|(job, item)| job.first_bad() < *item)
    }
}

/// Whether `run` can take a query with this task and deadline.
pub fn accepts(machine: &Machine, task: FunctionId, deadline: Word) -> bool {
    machine.program.functions[task].is_pure && deadline == Word::NOTHING
}

/// The outcomes of the task for each item, or the one outcome that leaves the query.
pub fn run(
    machine: &mut Machine,
    task: FunctionId,
    shared: Ref<'_>,
    items: Items<'_>,
) -> Outcome<Word> {
    let count = items.len();
    let mut results =
        Results { list: std::iter::repeat_n(Value::NOTHING, count).collect(), missing: count };
    let Options { guards, explain, profile, .. } = machine.options;
    let mut habit = machine.crew.habits.get(&task).copied().unwrap_or_default();
    let is_allowed = !(guards || explain || profile) && machine.crew.current.is_none();
    let mut next_look = if is_allowed && habit.rests == 0 { 0 } else { usize::MAX };
    habit.rests = habit.rests.saturating_sub(1);
    let start = Instant::now();
    for index in 0..count {
        if index == next_look && count - index > 1 {
            next_look = 4 * index + 1;
            let pace = if index == 0 { habit.pace } else { Some(start.elapsed() / index as u32) };
            let work = pace.map(|pace| pace.mul_f64((count - index) as f64));
            if work.map_or(count <= FEW_ITEMS, |work| work >= WORTHWHILE) {
                next_look = usize::MAX;
                let was_helped = spread(machine, task, shared, items, index, &mut results)?;
                habit.failures = if was_helped { 0 } else { habit.failures.min(16) + 1 };
                habit.rests = (1 << habit.failures) / 4;
            }
        }
        if results.list.items().at(index).word() == Word::NOTHING {
            let outcome = call(machine, task, shared, items.at(index))?;
            if outcome.view().variant() != 0 {
                return Ok(List::of([outcome], false).into_word());
            }
            results.keep(index, outcome);
        }
    }
    habit.pace = start.elapsed().checked_div(count as u32).or(habit.pace);
    machine.crew.habits.insert(task, habit);
    Ok(results.list.into_word())
}

/// The outcome of each item that has ended normally; else `nothing`.
struct Results {
    list: List,
    missing: usize,
}

impl Results {
    fn keep(&mut self, index: usize, outcome: Value) {
        self.list.set(index, outcome);
        self.missing -= 1;
    }
}

fn call(machine: &mut Machine, task: FunctionId, shared: Ref<'_>, item: Ref<'_>) -> Outcome<Value> {
    // Only the origins of a way out count; any other outcome holds its own.
    machine.origins.result = 0;
    machine.call_back(task, [shared, item])
}

/// Fills in results from `start` on, up to the first item that does not end normally. Says whether
/// a worker gave any.
fn spread(
    machine: &mut Machine,
    task: FunctionId,
    shared: Ref<'_>,
    items: Items<'_>,
    start: usize,
    results: &mut Results,
) -> Outcome<bool> {
    let (sender, replies) = channel();
    let shared_word = [shared.word()];
    // SAFETY: the caller keeps the values alive, and the job is closed below, before it returns.
    let input = unsafe { Input::new(Items::new(&shared_word, shared.is_raw()), items) };
    let job = Arc::new(Job::new(task, input, start..items.len()));
    job.admit(machine);
    let (engine, options) = (&machine.engine, machine.options);
    let worker = machine.crew.worker.get_or_insert_with(|| Worker::hire(1, engine, options));
    worker.send(Order { job: job.clone(), replies: sender });

    let mut readers = HashMap::<usize, Reader>::default();
    let mut receive = |results: &mut Results, Reply { worker, first, bytes }| {
        // SAFETY: a worker has one writer for a job, and its replies arrive in order.
        let outcomes = unsafe { readers.entry(worker).or_default().finish(&bytes) };
        (first..).zip(outcomes.items().iter()).for_each(|(at, it)| results.keep(at, it.owned()));
    };
    // At the end it takes over the chunks that workers are still copying.
    for chunk in std::iter::from_fn(|| job.next_chunk()).chain(job.chunks()) {
        if job.take(&chunk) {
            let own = items.part(chunk.clone());
            job.work(machine, shared, own, chunk.start, |index, it| results.keep(index, it));
            replies.try_iter().for_each(|reply| receive(results, reply));
        }
    }
    job.close();
    while results.missing > 0 {
        // A deadline or a cancellation of this very run ends the wait, and the workers' items.
        machine.check_stack().inspect_err(|_| job.give_up_from(0))?;
        match replies.recv_timeout(Duration::from_millis(5)) {
            Ok(reply) => receive(results, reply),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(!readers.is_empty())
}
