//! Spreads pure tasks over the cores.
//!
//! The query's own thread takes items from the start, and never waits for a copy: a worker helps
//! once it has copied what it needs, and if that takes too long it has only wasted its own time.
//!
//! An item that fails or crashes is run again by the query's own thread once all earlier items are
//! done. Being pure, it ends the same way there, and so as in a sequential run.

mod job;
pub mod pacing;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError, channel};
use std::time::Duration;

use foldhash::HashMap;

use crate::bytecode::FunctionId;
use crate::engine::Options;
use crate::machine::{Machine, Outcome};
use crate::value::{Handle, Items, List, Reader, Ref, Value, Word};
use job::{Input, Job, MOST_CHUNKS};
use pacing::{Habit, Ticker, Trial, clock};
pub use worker::lent_constant;
use worker::{Order, Reply, Worker};

/// The variants of a task's outcome that hold its result. After the second, no task is started.
pub const ENDED: usize = 0;
pub const DECIDED: usize = 4;

/// A batch ends once the workers' results take this much, since a fold may keep none of them.
const REPLY_BYTES: usize = 16 << 20;

/// A machine's first worker, and what it has learnt of its tasks.
#[derive(Default)]
pub struct Crew {
    worker: Option<Worker>,
    ticker: Option<Ticker>,
    habits: HashMap<FunctionId, Habit>,
    /// When a worker last gave results.
    helped_at: Duration,
    is_worker: bool,
    /// The job that this machine is working on, and the item.
    current: Option<(Arc<Job>, usize)>,
}

impl Crew {
    /// Whether the running item's result is no longer wanted.
    pub fn is_overtaken(&self) -> bool {
        self.current.as_ref().is_some_and(|(job, item)| job.first_bad() <= *item)
    }

    fn habit(&mut self, task: FunctionId) -> &mut Habit {
        self.habits.entry(task).or_insert_with(|| Habit::new(true))
    }
}

/// Whether the machine never has workers.
fn is_alone(machine: &Machine) -> bool {
    let Options { guards, explain, profile, .. } = machine.options;
    guards || explain || profile || machine.crew.is_worker
}

fn may_spread(machine: &Machine) -> bool {
    !is_alone(machine) && machine.crew.current.is_none()
}

/// Whether `run` can take a block with this task and deadline.
pub fn accepts(machine: &Machine, task: FunctionId, deadline: Word) -> bool {
    machine.program.functions[task].is_pure && deadline == Word::NOTHING
}

/// The outcomes of the task for each item, or the one outcome that leaves the block.
pub fn run(
    machine: &mut Machine,
    task: FunctionId,
    shared: Ref<'_>,
    items: Items<'_>,
) -> Outcome<Word> {
    let (mut results, began) = (Results::for_items(items), clock());
    let is_spread =
        items.len() > 1 && may_spread(machine) && machine.crew.habit(task).is_eager(began);
    if is_spread {
        let trial = spread(machine, task, shared, items, usize::MAX, &mut results)?;
        machine.crew.habit(task).learn(&trial);
    }
    for (index, item) in items.iter().enumerate() {
        if results.list.items().at(index).word() == Word::NOTHING {
            results.keep(index, call(machine, task, shared, item)?);
        }
        let outcome = results.list.items().at(index);
        match outcome.variant() {
            ENDED => {}
            DECIDED => {
                let reached = results.list.items().part(0..index + 1);
                return Ok(List::of(reached.iter(), false).into_word());
            }
            _ => return Ok(List::of([outcome], false).into_word()),
        }
    }
    if !is_spread {
        machine.crew.habit(task).observe(clock() - began, items.len());
    }
    Ok(results.list.into_word())
}

/// Runs a task on chunks of a query's rows. Gives how many of the first rows are done, and their
/// outputs.
pub fn run_chunks(
    machine: &mut Machine,
    task: FunctionId,
    shared: Ref<'_>,
    rows: Items<'_>,
    mut outputs: List,
) -> Outcome<(usize, List)> {
    if rows.len() < 2 || !may_spread(machine) || !machine.program.functions[task].is_pure {
        machine.crew.habit(task).note_single_row();
        return Ok((0, outputs));
    }
    let length = rows.len().div_ceil(MOST_CHUNKS);
    let chunk = |start| rows.part(start..rows.len().min(start + length)).iter();
    let chunks: List =
        (0..rows.len()).step_by(length).map(|it| List::of(chunk(it), rows.is_raw())).collect();
    let mut results = Results::for_items(chunks.items());
    let trial = spread(machine, task, shared, chunks.items(), REPLY_BYTES, &mut results)?;
    let (mut done, mut was_spoilt) = (0, false);
    for outcome in results.list.items().iter() {
        if outcome.word() == Word::NOTHING {
            was_spoilt = !trial.is_full;
            break;
        }
        done = rows.len().min(done + length);
        outcome.field(0).items().iter().for_each(|output| outputs.push(output));
        if outcome.variant() != ENDED {
            break;
        }
    }
    let trial = Trial { rows: done, outputs: done.max(outputs.len()), was_spoilt, ..trial };
    machine.crew.habit(task).learn(&trial);
    Ok((done, outputs))
}

/// The outcome of each item that has returned one; else `nothing`.
struct Results {
    list: List,
    /// How many of the first items have one.
    whole: usize,
}

impl Results {
    fn for_items(items: Items<'_>) -> Results {
        let list = std::iter::repeat_n(Value::NOTHING, items.len()).collect();
        Results { list, whole: 0 }
    }

    fn keep(&mut self, index: usize, outcome: Value) {
        self.list.set(index, outcome);
        let rest = self.list.items().part(self.whole..self.list.len());
        self.whole += rest.iter().take_while(|it| it.word() != Word::NOTHING).count();
    }
}

fn call(machine: &mut Machine, task: FunctionId, shared: Ref<'_>, item: Ref<'_>) -> Outcome<Value> {
    // Only the origins of a way out count; any other outcome holds its own.
    machine.origins.result = 0;
    machine.call_back(task, [shared, item])
}

/// Fills in results up to the first item that fails or crashes, or to the first that leaves and
/// with it, or until the workers have sent so many bytes.
fn spread(
    machine: &mut Machine,
    task: FunctionId,
    shared: Ref<'_>,
    items: Items<'_>,
    most_bytes: usize,
    results: &mut Results,
) -> Outcome<Trial> {
    let began = clock();
    let (sender, replies) = channel();
    let shared_word = [shared.word()];
    // SAFETY: the caller keeps the values alive, and the job is closed below, before it returns.
    let input = unsafe { Input::new(Items::new(&shared_word, shared.is_raw()), items, machine) };
    let job = Arc::new(Job::new(task, input, items.len()));
    job.admit(machine);
    let (engine, options) = (&machine.engine, machine.options);
    let worker = machine.crew.worker.get_or_insert_with(|| Worker::hire(1, engine, options));
    worker.send(Order { job: job.clone(), replies: sender });

    let mut readers = HashMap::<usize, Reader>::default();
    let mut received = 0;
    let mut receive = |results: &mut Results, Reply { worker, first, bytes }| {
        received += bytes.len();
        if received >= most_bytes {
            job.give_up_rest();
        }
        // SAFETY: a worker has one writer for a job, and its replies arrive in order.
        let outcomes = unsafe { readers.entry(worker).or_default().finish(&bytes) };
        (first..).zip(outcomes.items().iter()).for_each(|(at, it)| results.keep(at, it.owned()));
    };
    let (mut own_items, mut own_time) = (0, Duration::ZERO);
    // At the end it takes over the chunks that workers are still copying.
    for chunk in std::iter::from_fn(|| job.next_chunk()).chain(job.chunks()) {
        if job.take(&chunk) {
            let (own, start) = (items.part(chunk.clone()), clock());
            job.work(machine, shared, own, chunk.start, |index, it| results.keep(index, it));
            (own_items, own_time) = (own_items + own.len(), own_time + (clock() - start));
            loop {
                match replies.try_recv() {
                    Ok(reply) => receive(results, reply),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => break job.give_up_rest(),
                }
            }
        }
    }
    job.is_awaited.store(true, SeqCst);
    // It does not wait for an item that is no longer wanted.
    let mut outcome = Ok(());
    while results.whole < job.first_bad() {
        // A deadline or a cancellation of this very run ends the wait, and the workers' items.
        outcome = machine.check_stack().inspect_err(|_| job.give_up_from(0));
        match replies.recv_timeout(Duration::from_millis(5)) {
            Ok(reply) => receive(results, reply),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    job.close();
    outcome?;
    let rows = results.whole;
    if !readers.is_empty() {
        machine.crew.helped_at = clock();
    }
    let work = match own_items {
        0 => clock() - began,
        _ => own_time.mul_f64(rows.max(own_items) as f64 / own_items as f64),
    };
    Ok(Trial {
        began,
        work,
        rows,
        outputs: rows,
        is_full: received >= most_bytes,
        was_spoilt: false,
    })
}
