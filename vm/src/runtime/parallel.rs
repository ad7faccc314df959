//! Spreads a `concurrently` query whose task is pure over the cores.
//!
//! Counts are not atomic, so no value is ever shared between threads: each worker has a machine of
//! its own, gets a flat copy of the input, and sends back a flat copy of its results. A query stays
//! on one thread unless its items take long enough to pay for that.
//!
//! A task that fails, crashes or leaves is run again by the query's own thread once all earlier
//! items are done. Being pure, it ends the same way there, and so as in a sequential run.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::bytecode::FunctionId;
use crate::engine::{Engine, Options};
use crate::machine::{Abort, Interrupt, Machine, Outcome, on_large_stack};
use crate::value::{Flat, Handle, Heap, Items, List, Ref, Value, Word};

/// The least work that is worth waking other threads for.
const WORTHWHILE: Duration = Duration::from_micros(400);

/// Copying the input may take this part of the work that it spreads; or this one, when the heap is
/// so large that the copy may well have to be given up.
const COPYING_SHARE: u32 = 12;
const DOUBTFUL_SHARE: u32 = 80;

/// What it may take before anything is known of a task's items.
const FIRST_COPY: Duration = Duration::from_micros(30);

/// A machine's workers, and what it has learnt of its tasks.
#[derive(Default)]
pub struct Crew {
    workers: Option<Vec<Sender<Order>>>,
    /// The time that an item of each task took lately.
    paces: HashMap<FunctionId, Duration>,
    /// The job that this machine is working on, and the item.
    current: Option<(Arc<Job>, usize)>,
}

/// A job, and where to send the results.
type Order = (Arc<Job>, Sender<Flat>);

struct Job {
    task: FunctionId,
    /// A record of the shared value and the list of items.
    input: Flat,
    end: usize,
    chunk: usize,
    next: AtomicUsize,
    /// The first item that is known not to end normally; else `end`.
    first_bad: AtomicUsize,
    machines: Mutex<Vec<Interrupt>>,
}

impl Crew {
    /// Whether the running item's result is no longer wanted.
    pub fn is_overtaken(&self) -> bool {
        self.current.as_ref().is_some_and(|(job, item)| job.first_bad.load(SeqCst) < *item)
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
    items: Ref<'_>,
) -> Outcome<Word> {
    let count = items.items().len();
    let mut results: Vec<Option<Value>> = (0..count).map(|_| None).collect();
    let Options { guards, explain, profile, .. } = machine.options;
    let mut may_spread = !(guards || explain || profile) && machine.crew.current.is_none();
    let mut pace = machine.crew.paces.get(&task).copied();
    let (start, mut next_look, mut tried) = (Instant::now(), 0, Duration::ZERO);
    for index in 0..count {
        may_spread &= machine.crew.workers.as_ref().is_none_or(|workers| !workers.is_empty());
        if may_spread && index == next_look && count - index > 1 {
            next_look = 4 * index + 1;
            pace = start.elapsed().checked_div(index as u32).or(pace);
            let limit = affordable(pace.map(|pace| pace.mul_f64((count - index) as f64)));
            // A copy that was too large is tried again only with much more to spend.
            let is_due = limit > 4 * tried;
            tried = if is_due { limit } else { tried };
            if is_due && let Some(input) = flat_input(shared, items, limit) {
                may_spread = false;
                spread(machine, task, input, (shared, items.items()), index, &mut results)?;
            }
        }
        if results[index].is_none() {
            let outcome = call(machine, task, shared, items.items().at(index))?;
            if outcome.view().variant() != 0 {
                return Ok(List::of([outcome], false).into_word());
            }
            results[index] = Some(outcome);
        }
    }
    if let Some(pace) = start.elapsed().checked_div(count as u32) {
        machine.crew.paces.insert(task, pace);
    }
    Ok(List::of(results.into_iter().map(|result| result.expect("each has run")), false).into_word())
}

/// How long a copy may take in order to spread that much work.
fn affordable(work: Option<Duration>) -> Duration {
    match work {
        None => FIRST_COPY,
        Some(work) if work < WORTHWHILE => Duration::ZERO,
        // Small objects take about a nanosecond a byte to copy.
        Some(work) if Duration::from_nanos(Heap::peak_bytes() as u64) < work => {
            work / COPYING_SHARE
        }
        Some(work) => work / DOUBTFUL_SHARE,
    }
}

fn flat_input(shared: Ref<'_>, items: Ref<'_>, limit: Duration) -> Option<Flat> {
    // The list is never raw, and so takes the first slot.
    Flat::of(Value::record([items.owned(), shared.owned()]).view(), limit)
}

fn call(machine: &mut Machine, task: FunctionId, shared: Ref<'_>, item: Ref<'_>) -> Outcome<Value> {
    // Only the origins of a way out count; any other outcome holds its own.
    machine.origins.result = 0;
    // SAFETY: a task's result is a sum, which is owned.
    machine.call(task, &[shared.word(), item.word()]).map(|word| unsafe { Value::new(word, false) })
}

/// Fills in the results from `start` on, up to the first item that does not end normally.
fn spread(
    machine: &mut Machine,
    task: FunctionId,
    input: Flat,
    (shared, items): (Ref<'_>, Items<'_>),
    start: usize,
    results: &mut [Option<Value>],
) -> Outcome<()> {
    let (engine, options) = (&machine.engine, machine.options);
    let workers = machine.crew.workers.get_or_insert_with(|| hire(engine, options));
    let (end, next) = (results.len(), AtomicUsize::new(start));
    let chunk = ((end - start) / (workers.len() + 1) / 32).max(1);
    let (first_bad, machines) = (AtomicUsize::new(end), Mutex::default());
    let job = Arc::new(Job { task, input, end, chunk, next, first_bad, machines });
    let (sender, replies) = channel();
    workers.iter().for_each(|worker| _ = worker.send((job.clone(), sender.clone())));
    drop(sender);

    let mut owed = end - start;
    let mut keep = |index: usize, result| {
        results[index] = Some(result);
        owed -= 1;
        owed
    };
    let mut left = end - start;
    work(machine, &job, shared, items, |index, result| left = keep(index, result));
    while left > 0 {
        // A deadline or a cancellation of this very run ends the wait, and the workers' items.
        machine.check_stack().inspect_err(|_| job.give_up_from(0))?;
        match replies.recv_timeout(Duration::from_millis(5)) {
            Ok(reply) => {
                // SAFETY: the word is owned, and a list of indices and results in turn.
                let reply = unsafe { List::from_word(reply.rebuild()) };
                let mut parts = reply.items().iter();
                while let (Some(index), Some(result)) = (parts.next(), parts.next()) {
                    left = keep(index.word().as_small() as usize, result.owned());
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}

/// Takes items of a job until none is left, and passes on each normal result.
fn work(
    machine: &mut Machine,
    job: &Arc<Job>,
    shared: Ref<'_>,
    items: Items<'_>,
    mut keep: impl FnMut(usize, Value),
) {
    job.machines.lock().expect("no thread panics").push(machine.interrupt());
    let chunks = std::iter::repeat_with(|| job.next.fetch_add(job.chunk, SeqCst));
    let indices = chunks.flat_map(|first| first..first + job.chunk);
    machine.crew.current = Some((job.clone(), 0));
    for index in indices.take_while(|&index| index < job.first_bad.load(SeqCst)) {
        machine.crew.current.iter_mut().for_each(|current| current.1 = index);
        match call(machine, job.task, shared, items.at(index)) {
            Ok(outcome) if outcome.view().variant() == 0 => {
                keep(index, outcome);
                continue;
            }
            Ok(_) => {}
            Err(Abort::Failed) => machine.drop_failure(),
            Err(Abort::Stopped) => _ = machine.take_stop(),
        }
        job.give_up_from(index);
        // If the run itself was told to end, it must hear that again.
        machine.interrupt().raise();
    }
    machine.crew.current = None;
}

impl Job {
    fn give_up_from(&self, index: usize) {
        self.first_bad.fetch_min(index, SeqCst);
        self.machines.lock().expect("no thread panics").iter().for_each(Interrupt::raise);
    }
}

/// A worker for each further core. They end with the machine that holds their senders.
fn hire(engine: &Arc<Engine>, options: Options) -> Vec<Sender<Order>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let start = |_| {
        let (engine, (sender, jobs)) = (engine.clone(), channel());
        let serve = move || on_large_stack(|| serve(Machine::on_engine(engine, options), &jobs));
        std::thread::Builder::new().spawn(serve).ok().map(|_| sender)
    };
    (1..cores).filter_map(start).collect()
}

fn serve(mut machine: Machine, jobs: &Receiver<Order>) {
    for (job, reply) in jobs.iter().filter(|(job, _)| job.next.load(SeqCst) < job.end) {
        // SAFETY: the word is owned.
        let input = unsafe { Value::new(job.input.rebuild(), false) };
        let (items, shared) = (input.view().field(0), input.view().field(1));
        let mut results = List::new();
        work(&mut machine, &job, shared, items.items(), |index, result| {
            results.push(index);
            results.push(result);
        });
        // Results that cannot be copied are made again by the query's own thread.
        Flat::of(results.view(), Duration::MAX).into_iter().for_each(|flat| _ = reply.send(flat));
    }
}
