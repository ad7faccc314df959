//! Decides when a pure task is worth other cores, without a clock in the query's loop.
//!
//! The loop compares the machine's beat, which a thread moves on, with the stamp that it was last
//! given, and asks for `appetite` when they differ. Both are times in microseconds. The stamp is
//! the beat itself while the task seems light, and else negative, so that the loop asks at once.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::worker::CORES;
use super::{Crew, is_alone, may_spread};
use crate::bytecode::FunctionId;
use crate::machine::Machine;
use crate::runtime::slots::{self, Slots};
use crate::value::Word;

const BEAT: Duration = Duration::from_millis(1);

/// The least work that is worth waking other threads for.
const WORTHWHILE: Duration = Duration::from_micros(400);

/// Lighter rows cost more to hand over than another core saves.
const LIGHTEST_ROW: Duration = Duration::from_nanos(80);

/// A row that takes longer, and whose own loops keep the cores busy, is left to those.
const LONG_ROW: Duration = Duration::from_millis(20);

/// A batch starts small, in case its rows prove light or the query ends early. It then grows, since
/// each one ends with idle cores, until its outputs would take too much memory.
const FIRST_BATCH: usize = 1024;
const GROWTH: usize = 8;
const MOST_OUTPUTS: usize = 1 << 20;

/// A batch that takes more of one core's time than this has failed. Each further failure doubles
/// the rest that follows, up to a limit.
const LEAST_GAIN: f64 = 0.9;
const MOST_FAILURES: u32 = 8;

/// How many queries of a single row make a task count as light.
const PATIENCE: u8 = 8;

/// What a machine has learnt of a task.
#[derive(Clone, Copy)]
pub struct Habit {
    /// Positive while the task is taken for heavy.
    patience: u8,
    batch: usize,
    /// How many times in a row the workers saved no time.
    failures: u32,
    rests_until: Duration,
}

/// What the query's own thread saw of a batch.
pub struct Trial {
    pub began: Duration,
    /// What one core would have taken.
    pub work: Duration,
    /// The rows that were done, and the larger of that and their outputs.
    pub rows: usize,
    pub outputs: usize,
    /// Whether the outputs took all the memory that a batch may.
    pub is_full: bool,
    /// Whether the thread now has to do a chunk again.
    pub was_spoilt: bool,
}

impl Habit {
    pub fn new(is_heavy: bool) -> Habit {
        let patience = if is_heavy { PATIENCE } else { 0 };
        Habit { patience, batch: FIRST_BATCH, failures: 0, rests_until: Duration::ZERO }
    }

    pub fn is_eager(&self, now: Duration) -> bool {
        self.patience > 0 && now >= self.rests_until
    }

    /// Notes work that was done on one core.
    pub fn observe(&mut self, work: Duration, rows: usize) {
        self.patience = if work >= WORTHWHILE && are_heavy(work, rows) { PATIENCE } else { 0 };
    }

    pub fn note_single_row(&mut self) {
        self.patience = self.patience.saturating_sub(1);
    }

    pub fn learn(&mut self, trial: &Trial) {
        let (now, has_more) = (clock(), trial.rows == self.batch);
        let spent = now - trial.began;
        // A full batch stands for the larger one that is to follow.
        let scale = if has_more { GROWTH } else { 1 };
        self.observe(trial.work * scale as u32, trial.outputs * scale);
        let wanted = if self.patience == 0 { 0 } else { scale.max(2) * trial.rows };
        self.limit_batch(wanted.max(FIRST_BATCH), trial.outputs / trial.rows.max(1));
        let has_gained = spent < trial.work.mul_f64(LEAST_GAIN);
        self.failures = if has_gained { 0 } else { self.failures.min(MOST_FAILURES) + 1 };
        let rests = ((1 << self.failures) / 4).max(trial.was_spoilt.into());
        self.rests_until = now + spent * rests;
    }

    fn limit_batch(&mut self, rows: usize, outputs_of_row: usize) {
        self.batch = rows.min(MOST_OUTPUTS / outputs_of_row.max(1)).max(2);
    }
}

fn are_heavy(work: Duration, rows: usize) -> bool {
    work.div_duration_f64(LIGHTEST_ROW) >= rows as f64
}

/// The time since the process first asked.
pub fn clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// A loop's account of itself.
pub struct Progress {
    /// Whether its rows have loops of their own, of any length.
    pub is_outer: bool,
    pub stamp: i64,
    /// How many rows it had begun at its last question, and has by now.
    pub reported: i64,
    pub begun: i64,
}

/// How many rows a loop is to hand over now. It sets the task's stamp.
pub fn appetite(machine: &mut Machine, task: FunctionId, progress: &Progress) -> usize {
    let (now, is_allowed, is_alone) = (clock(), may_spread(machine), is_alone(machine));
    let Crew { habits, ticker, helped_at, .. } = &mut machine.crew;
    let habit = habits.entry(task).or_insert_with(|| Habit::new(!progress.is_outer));
    let rows = progress.begun.saturating_sub(progress.reported).max(0) as usize;
    // A loop that has not asked before may have started up to a beat after its stamp.
    let slack = if progress.reported == 0 && progress.stamp > 0 { BEAT } else { Duration::ZERO };
    let since = Duration::from_micros(progress.stamp.unsigned_abs());
    let work = now.saturating_sub(since + slack);
    if rows > 0 && work >= WORTHWHILE {
        habit.observe(work, rows);
        if progress.is_outer {
            habit.limit_batch(FIRST_BATCH, rows);
        }
        if work >= LONG_ROW && *helped_at > since && rows >= 4 * *CORES {
            habit.patience = 0;
        }
    }
    let is_eager = is_allowed && habit.is_eager(now);
    let stamp = match is_eager {
        true => Word::small(-micros(now)).0,
        false if is_alone => machine.slots.get(slots::BEAT),
        false => {
            ticker.get_or_insert_with(|| Ticker::start(&machine.slots)).ask(&machine.slots, now)
        }
    };
    machine.slots.set(machine.engine.unit.plan.stamp(task), stamp);
    if is_eager { habit.batch } else { 0 }
}

/// Never 0, which is the stamp of a task that has not run.
fn micros(time: Duration) -> i64 {
    time.as_micros() as i64 + 1
}

/// Moves a machine's beat on, for as long as its loops ask for that.
pub struct Ticker {
    is_wanted: Arc<AtomicBool>,
    thread: Option<Thread>,
}

impl Ticker {
    fn start(slots: &Slots) -> Ticker {
        let is_wanted = Arc::default();
        let (wanted, slots) = (Arc::downgrade(&is_wanted), slots.clone());
        // Without a thread there is no beat, and the loops stay on one core.
        let thread = thread::Builder::new().spawn(move || tick(&wanted, &slots));
        Ticker { is_wanted, thread: thread.ok().map(|it| it.thread().clone()) }
    }

    /// A recent beat, which another will follow.
    fn ask(&self, slots: &Slots, now: Duration) -> u64 {
        if Word(slots.get(slots::BEAT)).as_small() < micros(now.saturating_sub(BEAT)) {
            slots.set(slots::BEAT, Word::small(micros(now)).0);
        }
        let beat = slots.get(slots::BEAT);
        self.is_wanted.store(true, SeqCst);
        self.thread.iter().for_each(Thread::unpark);
        beat
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.is_wanted = Arc::default();
        self.thread.iter().for_each(Thread::unpark);
    }
}

fn tick(is_wanted: &Weak<AtomicBool>, slots: &Slots) -> Option<()> {
    (*CORES > 1).then_some(())?;
    loop {
        thread::sleep(BEAT);
        slots.set(slots::BEAT, Word::small(micros(clock())).0);
        while !is_wanted.upgrade().map(|it| it.swap(false, SeqCst))? {
            thread::park();
        }
    }
}
