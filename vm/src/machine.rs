//! One run of a program: its constants, its effects, and how its calls end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::bytecode::{FunctionId, Program, TypeId};
use crate::value::Word;

/// A call that ended without a value. The details are in the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    Failed,
    Stopped,
}

pub type Outcome<T> = Result<T, Abort>;

/// Why every frame is returning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Crash(String),
    Exit(u8),
    /// A test or an example does not hold.
    Rejected(String),
    /// The task, or the whole run, was told to end.
    Cancelled,
}

/// A line of a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Frame {
    pub function: FunctionId,
    pub line: u32,
}

/// The frames that a stop has left, innermost first.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub frames: Vec<Frame>,
    /// How many further callers were left out.
    pub omitted: u64,
}

/// A failure taken out of the machine. Whoever holds it owns `error`.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub error: Word,
    pub error_type: TypeId,
    /// Where it began, once it has passed through code.
    pub origin: Option<Frame>,
}

/// How guards reach the gate: one bit for each guard of the grant. Both stay 0 without guards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origins {
    /// The origins of the operands of the running primitive or operation.
    pub arguments: u64,
    /// What a call adds to them: set by the gate, and by each function as it returns.
    pub result: u64,
}

/// Makes a machine's code call `effects::interrupted` at its next call or loop, from any thread.
#[derive(Clone)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(usize::MAX, Ordering::SeqCst);
    }
}

pub struct Machine {
    pub program: Arc<Program>,
    pub origins: Origins,
    pub memo: crate::primitives::Memo,
    limit: Arc<AtomicUsize>,
    floor: usize,
    failure: Option<Failure>,
    stop: Option<(Stop, Trace)>,
}

impl Machine {
    /// Calls a function with borrowed arguments; the result is owned.
    pub fn call(&mut self, _function: FunctionId, _arguments: &[Word]) -> Outcome<Word> {
        Err(self.crash("this build has no engine"))
    }

    /// Calls a function with the arguments that its `consumes` asks for.
    pub fn call_as_declared(&mut self, function: FunctionId, arguments: &[Word]) -> Outcome<Word> {
        self.call(function, arguments)
    }

    pub fn crash(&mut self, message: impl Into<String>) -> Abort {
        self.stop(Stop::Crash(message.into()))
    }

    pub fn stop(&mut self, stop: Stop) -> Abort {
        self.resume_stop(stop, Trace::default())
    }

    pub fn resume_stop(&mut self, stop: Stop, trace: Trace) -> Abort {
        self.stop = Some((stop, trace));
        Abort::Stopped
    }

    /// What `Abort::Stopped` stands for.
    pub fn take_stop(&mut self) -> (Stop, Trace) {
        self.stop.take().expect("a call has stopped")
    }

    /// Fails with `error`, which is consumed.
    pub fn fail(&mut self, error_type: TypeId, error: Word) -> Abort {
        self.resume_failure(Failure { error, error_type, origin: None })
    }

    pub fn resume_failure(&mut self, failure: Failure) -> Abort {
        self.failure = Some(failure);
        Abort::Failed
    }

    /// What `Abort::Failed` stands for.
    pub fn take_failure(&mut self) -> Failure {
        self.failure.take().expect("a call has failed")
    }

    /// Crashes when the native stack is nearly used up, and serves an `Interrupt`. Rust code that
    /// recurses over a value calls this at each level.
    #[inline]
    pub fn check_stack(&mut self) -> Outcome<()> {
        Ok(())
    }

    /// Tells the machine the lowest address of the stack that its code is about to run on, as
    /// when a task is resumed, and returns the one before. The last 256 KiB are left to primitives.
    pub fn switch_stack(&mut self, lowest: usize) -> usize {
        std::mem::replace(&mut self.floor, lowest)
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt(self.limit.clone())
    }
}

/// The word that a primitive or machine code returns for an outcome.
#[inline]
pub fn outcome_word(outcome: Outcome<Word>) -> Word {
    match outcome {
        Ok(word) => word,
        Err(Abort::Failed) => Word::FAILED,
        Err(Abort::Stopped) => Word::STOPPED,
    }
}
