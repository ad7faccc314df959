//! A thread that helps with queries. Counts are not atomic, so it has a machine of its own, copies
//! the input as it needs it, and sends back flat copies of its results.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::job::{Input, Job};
use crate::engine::{Engine, Options};
use crate::machine::{Machine, on_large_stack};
use crate::value::{Items, List, Reader, Word, Writer};

/// What the copies of a job's shared value may take in all.
const COPIED_BYTES: usize = 1 << 30;

/// What a worker's copies of overlapping slices may take, each way. They cost a sequential run
/// no memory.
const SLICED_BYTES: usize = 32 << 20;

/// Copying results may take as long as computing them, and this much more.
const GRACE: Duration = Duration::from_micros(200);

pub static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

#[derive(Clone)]
pub struct Order {
    pub job: Arc<Job>,
    pub replies: Sender<Reply>,
}

/// The outcomes of the items from `first` on.
pub struct Reply {
    pub worker: usize,
    pub first: usize,
    pub bytes: Vec<u8>,
}

/// Its thread ends when this is dropped, or at once when there is no core for it.
pub struct Worker(Sender<Order>);

impl Worker {
    /// Workers are numbered from 1, and each hires and wakes the two of twice its number.
    pub fn hire(number: usize, engine: &Arc<Engine>, options: Options) -> Worker {
        let (engine, (sender, orders)) = (engine.clone(), channel());
        // Without a thread the orders come to nothing.
        _ = std::thread::Builder::new().spawn(move || {
            if number < *CORES {
                on_large_stack(|| serve(number, Machine::on_engine(engine, options), &orders));
            }
        });
        Worker(sender)
    }

    pub fn send(&self, order: Order) {
        _ = self.0.send(order);
    }
}

fn serve(number: usize, mut machine: Machine, orders: &Receiver<Order>) {
    machine.crew.is_worker = true;
    let mut juniors = None;
    for order in orders.iter().filter(|order| order.job.has_next_chunk()) {
        let hire = |number| Worker::hire(number, &machine.engine, machine.options);
        let numbers = 2 * number..(2 * number + 2).min(*CORES);
        for junior in juniors.get_or_insert_with(|| Vec::from_iter(numbers.map(hire))) {
            junior.send(order.clone());
        }
        help(number, &mut machine, order);
    }
}

fn help(number: usize, machine: &mut Machine, Order { job, replies }: Order) -> Option<()> {
    let mut copier = Copier::new(&job);
    let is_wanted = |bytes| bytes * number < COPIED_BYTES && job.has_next_chunk();
    let shared = job.with_input(|input| copier.copy(input.shared, is_wanted))?;
    job.admit(machine);
    // The writer knows an object by its address, so the results stay until the job ends.
    let (mut writer, mut written) = (Writer::with_room_for_slices(SLICED_BYTES), Vec::new());
    let mut allowance = GRACE;
    while let Some(chunk) = job.next_chunk() {
        let items = copy_chunk(&job, &mut copier, &chunk)?;
        let (mut outcomes, began) = (List::new(), Instant::now());
        job.work(machine, shared.items().at(0), items.items(), chunk.start, |_, it| {
            outcomes.push(it)
        });
        let (mut bytes, remembered) = (Vec::new(), writer.remembered());
        let deadline = Instant::now() + began.elapsed() + allowance;
        // What cannot be copied, or not in time, is made again by the query's own thread.
        if !writer.write(outcomes.items(), &mut bytes, |_, _| Instant::now() < deadline) {
            job.give_up_from(chunk.start);
            return None;
        }
        allowance = deadline.saturating_duration_since(Instant::now());
        replies.send(Reply { worker: number, first: chunk.start, bytes }).ok()?;
        written.extend((writer.remembered() > remembered).then_some(outcomes));
    }
    Some(())
}

/// For a worker, a copy of a constant that the query's own thread has computed. Rather than keep
/// that thread waiting for the copy, it leaves it the item.
pub fn lent_constant(machine: &Machine, index: u32) -> Option<Word> {
    let (job, item) = machine.crew.current.as_ref().filter(|_| machine.crew.is_worker)?;
    let (_, is_raw) = machine.engine.unit.constants[index as usize];
    let mut copier = Copier::new(job);
    let copy = job.with_input(|input| {
        let word = [input.constants[index as usize]?];
        // SAFETY: that thread's machine holds its constants, and outlives the job's input.
        let constant = unsafe { Items::new(&word, is_raw) };
        let copy = copier.copy(constant, |_| !job.is_awaited.load(SeqCst));
        if copy.is_none() {
            job.give_up_from(*item);
        }
        copy
    })?;
    Some(copy.items().at(0).owned().into_word())
}

/// The chunk's items, if this thread is to run them.
fn copy_chunk(job: &Job, copier: &mut Copier, chunk: &Range<usize>) -> Option<List> {
    let copy = |input: &Input| copier.copy(input.items.part(chunk.clone()), |_| job.is_open(chunk));
    let items = job.with_input(copy);
    // Other threads may have gone on to items that a sequential run would never reach.
    if items.is_none() && job.is_open(chunk) {
        job.give_up_from(chunk.start);
    }
    items.filter(|_| job.take(chunk))
}

/// Copies values of another thread to this one.
struct Copier<'a> {
    job: &'a Job,
    writer: Writer,
    reader: Reader,
    piece: Vec<u8>,
}

impl Copier<'_> {
    fn new(job: &Job) -> Copier<'_> {
        let writer = Writer::with_room_for_slices(SLICED_BYTES);
        Copier { job, writer, reader: Reader::default(), piece: Vec::new() }
    }

    /// Asks now and then, with the bytes copied so far, whether the copy is still wanted.
    fn copy(&mut self, items: Items<'_>, is_wanted: impl Fn(usize) -> bool) -> Option<List> {
        let Copier { job, writer, reader, piece } = self;
        let mut copied = 0;
        piece.clear();
        let is_whole = writer.write(items, piece, |piece, effort| {
            copied += piece.len();
            // SAFETY: the reader gets each piece of its writer.
            unsafe { reader.read(piece) };
            piece.clear();
            // The job cannot end in the middle of an object, so it must seem to outlast that.
            while !effort.is_zero() && job.time_left() < effort && is_wanted(copied) {
                std::thread::yield_now();
            }
            is_wanted(copied)
        });
        // SAFETY: the same.
        is_whole.then(|| unsafe { reader.finish(piece) })
    }
}
