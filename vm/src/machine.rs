//! One run of a program: its constants, its effects, and how its calls end.

use std::cell::Cell;
use std::mem::{offset_of, replace};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::bytecode::{FunctionId, Program, TypeId};
use crate::effects::{self, Effects};
use crate::engine::Engine;
pub use crate::engine::{Loaded, Options};
use crate::interpreter::{self, Code, Profile};
use crate::primitives::{Entry, Memo};
use crate::runtime::helpers::Helper;
use crate::runtime::parallel::{Crew, lent_constant};
use crate::runtime::slots::{self, Slots};
pub use crate::runtime::stack::on_large_stack;
use crate::runtime::{routines, stack};
use crate::value::{Heap, Ref, Value, Word, layout};

/// How many calls make a function hot, unless `RENYI_JIT_THRESHOLD` says otherwise.
const THRESHOLD: u32 = 60;

/// How many frames a trace keeps.
const LONGEST_TRACE: usize = 40;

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

/// How guards reach the gate: one bit for each guard of the grant. All stay 0 without guards.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Origins {
    /// The origins of the operands of the running primitive or operation.
    pub arguments: u64,
    /// What a call's result or failure carries: set by the gate, and by code as it returns.
    pub result: u64,
    /// The origins of each argument. The last stands for all further ones too.
    pub each: [u64; Origins::EACH],
}

impl Origins {
    pub const EACH: usize = 8;
    pub(crate) const ARGUMENTS: u8 = 0;
    pub(crate) const RESULT: u8 = 1;

    pub(crate) fn word_of_argument(position: usize) -> u8 {
        2 + position.min(Origins::EACH - 1) as u8
    }

    pub(crate) fn word(&mut self, word: u8) -> &mut u64 {
        match word {
            Origins::ARGUMENTS => &mut self.arguments,
            Origins::RESULT => &mut self.result,
            _ => &mut self.each[usize::from(word) - 2],
        }
    }
}

impl Frame {
    /// As a failure's cell holds it: a small Integer, which is 0 only for no frame.
    pub(crate) fn word(self) -> Word {
        Word::small((i64::from(self.function) + 1) << 32 | i64::from(self.line))
    }

    fn from_word(word: Word) -> Option<Frame> {
        let function = ((word.as_small() >> 32) as u32).checked_sub(1)?;
        Some(Frame { function, line: word.as_small() as u32 })
    }
}

/// Makes a machine's code call `effects::interrupted` at its next call or loop, from any thread.
#[derive(Clone)]
pub struct Interrupt(Slots);

impl Interrupt {
    pub fn raise(&self) {
        self.0.limit().store(u64::MAX, Ordering::SeqCst);
    }
}

/// It stays on the thread that made it, and is called on a stack from `on_large_stack`.
pub struct Machine {
    pub program: Arc<Program>,
    pub effects: Effects,
    pub memo: Memo,
    pub origins: Origins,
    pub options: Options,
    pub(crate) slots: Slots,
    pub(crate) engine: Arc<Engine>,
    pub(crate) profile: Option<Profile>,
    pub(crate) crew: Crew,
    pub(crate) is_compiling: bool,
    pub(crate) is_observed: bool,
    pub(crate) threshold: u32,
    /// Whether the machine waits for the code that it asks for, so that tests are repeatable.
    compiles_in_turn: bool,
    codes: Vec<Option<Box<Code>>>,
    /// The lowest address that code may use of the current stack.
    floor: usize,
    stop: Option<(Stop, Trace)>,
    /// Last, so that it is dropped after everything that holds a value.
    leak_check: Option<LeakCheck>,
}

thread_local! {
    static RUNNING: Cell<*mut Machine> = const { Cell::new(std::ptr::null_mut()) };
}

impl Machine {
    pub fn new(loaded: &Loaded, options: Options) -> Machine {
        Machine::on_engine(loaded.engine(options), options)
    }

    pub(crate) fn on_engine(engine: Arc<Engine>, options: Options) -> Machine {
        let leak_check =
            std::env::var_os("RENYI_CHECK_LEAKS").map(|_| LeakCheck(Heap::live_objects()));
        let threshold = std::env::var("RENYI_JIT_THRESHOLD").ok().and_then(|it| it.parse().ok());
        let is_observed = options.explain || options.profile;
        let is_compiling = !options.interpret && !is_observed;
        let mut machine = Machine {
            program: engine.program.clone(),
            effects: Effects::default(),
            memo: Memo::default(),
            origins: Origins::default(),
            slots: first_slots(&engine, is_compiling),
            profile: options.profile.then(|| Profile::new(engine.program.functions.len())),
            threshold: threshold.map_or(THRESHOLD, u16::into),
            compiles_in_turn: threshold.is_some(),
            codes: engine.unit.starts.iter().map(|_| None).collect(),
            crew: Crew::default(),
            floor: 0,
            stop: None,
            leak_check,
            is_compiling,
            is_observed,
            options,
            engine,
        };
        machine.switch_stack(stack::lowest());
        machine
    }

    /// Calls a function with borrowed arguments; the result is owned.
    pub fn call(&mut self, function: FunctionId, arguments: &[Word]) -> Outcome<Word> {
        let callee = &self.program.functions[function];
        for ((word, &ty), &consumes) in
            arguments.iter().zip(&callee.parameters).zip(&callee.consumes)
        {
            if consumes && !self.program.types[ty].is_raw {
                // SAFETY: the caller keeps its arguments alive.
                unsafe { word.retain() };
            }
        }
        let outer = self.origins;
        self.origins.each = [outer.arguments; Origins::EACH];
        self.origins.result = 0;
        let outcome = self.call_as_declared(function, arguments);
        if outcome != Err(Abort::Stopped) {
            self.origins = Origins { result: self.origins.result | outer.result, ..outer };
        }
        outcome
    }

    /// Calls a function, giving up the arguments that its `consumes` asks for.
    pub fn call_as_declared(&mut self, function: FunctionId, arguments: &[Word]) -> Outcome<Word> {
        assert_eq!(arguments.len(), self.program.functions[function].parameters.len());
        let outer = RUNNING.replace(self);
        self.slots.set(slots::MACHINE, RUNNING.get() as u64);
        // SAFETY: the arguments are what the function takes.
        let result = unsafe {
            if let Err(abort) = self.check_stack() {
                self.release_consumed(function, arguments);
                outcome_word(Err(abort))
            } else if self.engine.is_code(function) {
                interpreter::call(self, function, arguments.iter().copied())
            } else {
                self.call_primitive(function, arguments.as_ptr())
            }
        };
        RUNNING.set(outer);
        word_outcome(result)
    }

    pub(crate) unsafe fn release_consumed(&self, function: FunctionId, arguments: &[Word]) {
        let callee = &self.program.functions[function];
        for ((&word, &ty), _) in
            arguments.iter().zip(&callee.parameters).zip(&callee.consumes).filter(|it| *it.1)
        {
            // SAFETY: the caller has given up this argument.
            drop(unsafe { Value::new(word, self.program.types[ty].is_raw) });
        }
    }

    #[inline]
    pub(crate) unsafe fn call_primitive(
        &mut self,
        function: FunctionId,
        arguments: *const Word,
    ) -> Word {
        // SAFETY: the slot of a function that is not code holds an `Entry`.
        unsafe {
            let entry = self.slots.get(slots::ENTRIES + function as usize) as usize;
            std::mem::transmute::<usize, Entry>(entry)(self, function, arguments)
        }
    }

    /// The machine whose code this thread is running.
    pub(crate) fn running() -> *mut Machine {
        RUNNING.get()
    }

    #[inline]
    pub(crate) fn code(&mut self, function: FunctionId) -> *const Code {
        match &self.codes[function as usize] {
            Some(code) => &**code,
            None => self.first_code(function),
        }
    }

    #[cold]
    fn first_code(&mut self, function: FunctionId) -> *const Code {
        let (prepared, plan) = (self.engine.prepared(function), self.engine.unit.plan);
        let code = Code::new(function, prepared, &self.program, &self.slots, plan);
        // Machine code in an image needs no decoding, so a program in repeated use gets all of it.
        if self.engine.is_from_image() {
            code.heat.set(self.threshold);
        }
        &**self.codes[function as usize].insert(Box::new(code))
    }

    #[cold]
    pub(crate) fn compile(&self, function: FunctionId, entry: usize) {
        if self.compiles_in_turn {
            self.engine.compile_now(function, entry);
        } else {
            self.engine.request(function, entry);
        }
    }

    pub(crate) fn spill(&self) -> *mut Word {
        self.slots.address().wrapping_add(slots::SPILL).cast_mut().cast()
    }

    pub(crate) fn origin_offset(word: u8) -> i32 {
        offset_of!(Machine, origins) as i32 + 8 * i32::from(word)
    }

    /// The value of the constant of that index, borrowed from the machine.
    pub(crate) fn constant(&mut self, function: FunctionId, index: u32) -> Outcome<Word> {
        let slot = self.engine.unit.plan.constants + index as usize;
        let unbuilt = |machine: &mut Machine, reason: &str| {
            let name =
                machine.program.functions[function].name.rsplit('.').next().unwrap_or_default();
            machine.crash(format!("the constant {name} could not be built{reason}"))
        };
        match Word(self.slots.get(slot)) {
            slots::UNSET => self.slots.set(slot, slots::UNDER_WAY.0),
            slots::UNDER_WAY => return Err(unbuilt(self, ": it needs itself")),
            value => return Ok(value),
        }
        let stored = self.engine.stored_constant(index).or_else(|| lent_constant(self, index));
        let outcome = stored.map_or_else(|| self.call_as_declared(function, &[]), Ok);
        self.slots.set(slot, outcome.unwrap_or(slots::UNSET).0);
        if outcome == Err(Abort::Failed) {
            self.drop_failure();
            return Err(unbuilt(self, ""));
        }
        outcome
    }

    /// Each constant's value, if it has been computed; borrowed from the machine.
    pub(crate) fn constants(&self) -> impl Iterator<Item = Option<Word>> {
        let plan = self.engine.unit.plan;
        let words = (plan.constants..plan.literals).map(|slot| Word(self.slots.get(slot)));
        words.map(|word| Some(word).filter(|it| ![slots::UNSET, slots::UNDER_WAY].contains(it)))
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

    pub(crate) fn add_to_trace(&mut self, frame: Frame) {
        let (_, trace) = self.stop.as_mut().expect("a call has stopped");
        if trace.frames.len() < LONGEST_TRACE {
            trace.frames.push(frame);
        } else {
            trace.omitted += 1;
        }
    }

    /// Fails with `error`, which is consumed.
    pub fn fail(&mut self, error_type: TypeId, error: Word) -> Abort {
        self.resume_failure(Failure { error, error_type, origin: None })
    }

    pub fn resume_failure(&mut self, failure: Failure) -> Abort {
        let ty = Word::small(failure.error_type.into());
        let origin = failure.origin.map_or(Word(0), Frame::word);
        let is_raw = self.program.types[failure.error_type].is_raw;
        let parts = [(origin, false), (ty, false), (failure.error, is_raw)];
        // SAFETY: the error is owned, and the others are small.
        let cell = Value::variant(
            layout::FAILURE.into(),
            parts.map(|(word, is_raw)| unsafe { Value::new(word, is_raw) }),
        );
        self.slots.set(slots::FAILURE, cell.into_word().0);
        Abort::Failed
    }

    /// What `Abort::Failed` stands for.
    pub fn take_failure(&mut self) -> Failure {
        // SAFETY: the slot owns a failure from the moment that a call fails.
        let cell = unsafe { Value::new(Word(self.slots.get(slots::FAILURE)), false) };
        self.slots.set(slots::FAILURE, 0);
        let (error_type, error) = open_failure(cell.view());
        let origin = Frame::from_word(cell.view().field(0).word());
        Failure { error: error.owned().into_word(), error_type, origin }
    }

    pub(crate) fn drop_failure(&mut self) {
        // SAFETY: the slot owns a failure from the moment that a call fails.
        unsafe { Word(self.slots.get(slots::FAILURE)).release() };
    }

    /// Crashes when the native stack is nearly used up, and serves an `Interrupt`. Rust code that
    /// recurses over a value calls this at each level.
    #[inline]
    pub fn check_stack(&mut self) -> Outcome<()> {
        if (stack::pointer() as u64) < self.slots.get(slots::LIMIT) {
            self.past_limit()
        } else {
            Ok(())
        }
    }

    #[cold]
    #[inline(never)]
    fn past_limit(&mut self) -> Outcome<()> {
        if stack::pointer() < self.floor {
            return Err(
                self.crash("calls or values are nested too deeply; is a recursion endless?")
            );
        }
        let was_raised = self.slots.limit().swap(self.floor as u64, Ordering::SeqCst) == u64::MAX;
        if was_raised && self.crew.is_overtaken() {
            return Err(self.stop(Stop::Cancelled));
        }
        if was_raised { effects::interrupted(self) } else { Ok(()) }
    }

    /// Tells the machine the lowest address of the stack that its code is about to run on, as
    /// when a task is resumed, and returns the one before.
    pub fn switch_stack(&mut self, lowest: usize) -> usize {
        let old = replace(&mut self.floor, lowest + stack::MARGIN) as u64;
        // A raised interrupt stays raised.
        _ = self.slots.limit().compare_exchange(
            old,
            self.floor as u64,
            Ordering::SeqCst,
            Ordering::SeqCst,
        );
        stack::replace_lowest(lowest)
    }

    pub fn checks_leaks(&self) -> bool {
        self.leak_check.is_some()
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt(self.slots.clone())
    }
}

fn first_slots(engine: &Engine, uses_machine_code: bool) -> Slots {
    let unit = &engine.unit;
    let slots = Slots::new(unit.plan);
    slots.set(slots::HEAP, Heap::current() as u64);
    slots.set(slots::BEAT, Word::small(1).0);
    for (helper, address) in Helper::addresses() {
        slots.set(helper.slot(), address as u64);
    }
    let mut stored = engine.stored_entries().filter(|_| uses_machine_code);
    for (slot, &start) in (slots::ENTRIES..).zip(&unit.starts) {
        let is_code = start == routines::Start::CODE;
        let first =
            if is_code { interpreter::enter as *const () } else { routines::bind as *const () };
        slots.set(
            slot,
            stored.next().filter(|&address| address != 0).unwrap_or(first as usize) as u64,
        );
    }
    (unit.plan.constants..unit.plan.literals).for_each(|slot| slots.set(slot, slots::UNSET.0));
    // SAFETY: the machine holds its literals.
    let literals = unsafe { unit.literals.rebuild() };
    for (slot, literal) in (unit.plan.literals..).zip(literals.items().iter()) {
        slots.set(slot, literal.owned().into_word().0);
    }
    slots
}

impl Drop for Machine {
    fn drop(&mut self) {
        let unit = &self.engine.unit;
        let is_counted =
            unit.constants.iter().map(|(_, is_raw)| !is_raw).chain(std::iter::repeat(true));
        for (slot, _) in (unit.plan.constants..unit.plan.stamps).zip(is_counted).filter(|it| it.1) {
            // SAFETY: the machine owns its constants and literals.
            unsafe { Word(self.slots.get(slot)).release() };
        }
    }
}

/// Ends the process if a machine leaves behind more objects than it found.
struct LeakCheck(isize);

impl Drop for LeakCheck {
    fn drop(&mut self) {
        let leaked = Heap::live_objects() - self.0;
        assert!(leaked == 0, "a run has left {leaked} objects alive");
    }
}

/// The type of a failure's error, and the error.
pub fn open_failure(failure: Ref<'_>) -> (TypeId, Ref<'_>) {
    (failure.field(1).word().as_small() as TypeId, failure.field(2))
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

#[inline]
pub fn word_outcome(word: Word) -> Outcome<Word> {
    match word {
        Word::FAILED => Err(Abort::Failed),
        Word::STOPPED => Err(Abort::Stopped),
        word => Ok(word),
    }
}
