//! One query's items, as the threads share them out in chunks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use super::{ENDED, call};
use crate::bytecode::FunctionId;
use crate::machine::{Abort, Interrupt, Machine};
use crate::value::{Items, Ref, Value, Word};

pub const MOST_CHUNKS: usize = 256;

/// Values of the query's own thread, for workers to copy.
pub struct Input {
    /// The one value that every task gets.
    pub shared: Items<'static>,
    pub items: Items<'static>,
    /// Each constant that the thread has computed.
    pub constants: Vec<Option<Word>>,
}

// SAFETY: a worker only gives these to a `Writer`, which changes no count. Their own thread goes on
// changing counts, but it holds the values, and so neither frees nor updates any part of them. Nor
// does a count that `Writer` reads fall below the number of holders within the values.
unsafe impl Send for Input {}
unsafe impl Sync for Input {}

impl Input {
    /// # Safety
    /// The values stay alive until their job is closed.
    pub unsafe fn new(shared: Items<'_>, items: Items<'_>, machine: &Machine) -> Input {
        let lasting = |it| unsafe { std::mem::transmute::<Items<'_>, Items<'static>>(it) };
        Input {
            shared: lasting(shared),
            items: lasting(items),
            constants: machine.constants().collect(),
        }
    }
}

pub struct Job {
    task: FunctionId,
    input: RwLock<Option<Input>>,
    began: Instant,
    count: usize,
    chunk_length: usize,
    /// The number of the first chunk that no thread has set out to take.
    next: AtomicUsize,
    is_taken: [AtomicBool; MOST_CHUNKS],
    /// The first item whose outcome is not wanted from the job; else the end.
    first_bad: AtomicUsize,
    /// Whether the query's own thread has nothing left to do but wait.
    pub is_awaited: AtomicBool,
    machines: Mutex<Vec<Interrupt>>,
}

impl Job {
    pub fn new(task: FunctionId, input: Input, count: usize) -> Job {
        Job {
            task,
            input: RwLock::new(Some(input)),
            chunk_length: count.div_ceil(MOST_CHUNKS),
            next: AtomicUsize::new(0),
            is_taken: [const { AtomicBool::new(false) }; _],
            first_bad: AtomicUsize::new(count),
            is_awaited: AtomicBool::new(false),
            machines: Mutex::default(),
            began: Instant::now(),
            count,
        }
    }

    /// Lets the job interrupt the machine when its item is no longer wanted.
    pub fn admit(&self, machine: &Machine) {
        self.machines.lock().expect("no thread panics").push(machine.interrupt());
    }

    /// `None` once the job is closed.
    pub fn with_input<T>(&self, read: impl FnOnce(&Input) -> Option<T>) -> Option<T> {
        read(self.input.read().expect("no thread panics").as_ref()?)
    }

    /// Waits until no worker reads the input. They stop when no chunk is left to take.
    pub fn close(&self) {
        self.input.write().expect("no thread panics").take();
    }

    pub fn first_bad(&self) -> usize {
        self.first_bad.load(SeqCst)
    }

    /// The items of the chunk of that number, if they are wanted.
    fn chunk(&self, number: usize) -> Option<Range<usize>> {
        let start = number * self.chunk_length;
        (start < self.first_bad()).then(|| start..self.count.min(start + self.chunk_length))
    }

    pub fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        (0..).map_while(|number| self.chunk(number))
    }

    pub fn next_chunk(&self) -> Option<Range<usize>> {
        self.chunk(self.next.fetch_add(1, SeqCst))
    }

    pub fn has_next_chunk(&self) -> bool {
        self.chunk(self.next.load(SeqCst)).is_some()
    }

    /// How long the chunks that are not taken, or one more, would take at the pace so far.
    pub fn time_left(&self) -> Duration {
        let open = self.chunks().filter(|chunk| self.is_open(chunk)).count() as u32;
        let wanted = self.chunks().count() as u32;
        self.began.elapsed() * open.max(1) / wanted.saturating_sub(open).max(1)
    }

    fn mark_of(&self, chunk: &Range<usize>) -> &AtomicBool {
        &self.is_taken[chunk.start / self.chunk_length]
    }

    pub fn is_open(&self, chunk: &Range<usize>) -> bool {
        chunk.start < self.first_bad() && !self.mark_of(chunk).load(SeqCst)
    }

    /// Whether this thread is the one to run the chunk.
    pub fn take(&self, chunk: &Range<usize>) -> bool {
        !self.mark_of(chunk).swap(true, SeqCst)
    }

    /// Runs the items from that index on while they are wanted, and passes on each outcome.
    pub fn work(
        self: &Arc<Job>,
        machine: &mut Machine,
        shared: Ref<'_>,
        items: Items<'_>,
        first: usize,
        mut keep: impl FnMut(usize, Value),
    ) {
        machine.crew.current = Some((self.clone(), first));
        for (index, item) in (first..).zip(items.iter()).take_while(|it| it.0 < self.first_bad()) {
            machine.crew.current.iter_mut().for_each(|current| current.1 = index);
            match call(machine, self.task, shared, item) {
                Ok(outcome) => {
                    if outcome.view().variant() != ENDED {
                        self.give_up_from(index + 1);
                    }
                    keep(index, outcome);
                    continue;
                }
                Err(Abort::Failed) => machine.drop_failure(),
                Err(Abort::Stopped) => _ = machine.take_stop(),
            }
            // This interrupts the machine itself too: if its run was told to end, it hears that again.
            self.give_up_from(index);
        }
        machine.crew.current = None;
    }

    /// Leaves the items from there on to the query's own thread, which runs them in order.
    pub fn give_up_from(&self, index: usize) {
        self.first_bad.fetch_min(index, SeqCst);
        self.machines.lock().expect("no thread panics").iter().for_each(Interrupt::raise);
    }

    /// The same for the chunks that no thread has set out to take.
    pub fn give_up_rest(&self) {
        if let Some(chunk) = self.chunk(self.next.load(SeqCst)) {
            self.give_up_from(chunk.start);
        }
    }
}
