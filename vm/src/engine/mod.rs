//! A loaded program's code in all its forms, and the moves between them. A function is prepared
//! when first called, interpreted until it is hot, and then compiled on another thread.
//!
//! Nothing here belongs to one run: every machine of a program shares it.

pub mod cache;
mod image;
mod jit;
mod perf_map;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::bytecode::{self, FunctionId, Program, Table, Verified};
use crate::ir::{Body, Op};
use crate::passes::{Preparer, Source, Style};
use crate::runtime::routines::Start;
use crate::runtime::slots::Plan;
use crate::value::{Flat, List, Word};

/// What a run asks of its machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// No machine code.
    pub interpret: bool,
    /// The grant has a guard.
    pub guards: bool,
    pub explain: bool,
    pub profile: bool,
    /// An `Interrupt` must reach a loop that makes no call. Programs with tasks always are.
    pub interruptible: bool,
}

/// A verified program, ready for any number of runs.
#[derive(Clone)]
pub struct Loaded {
    pub program: Arc<Program>,
    /// The engine of runs without special options, which is the one that an image holds.
    engine: Arc<Engine>,
}

/// What the loader made, besides the `Program`.
pub(crate) struct Unit {
    pub bodies: Table<Body>,
    /// A list of them.
    pub literals: Flat,
    pub starts: Vec<Start>,
    pub constants: Vec<(FunctionId, bool)>,
    pub plan: Plan,
    pub polls: bool,
}

pub(crate) struct Engine {
    pub program: Arc<Program>,
    pub unit: Arc<Unit>,
    /// Whether machine code checks for an interrupt in its loops.
    pub polls: bool,
    /// The address of the code by which Rust calls machine code; 0 until there is any.
    pub trampoline: AtomicUsize,
    preparer: Mutex<Preparer>,
    functions: Box<[OnceLock<Box<Prepared>>]>,
    stored: image::Stored,
    jit: jit::Jit,
}

/// A function as both engines run it, and its machine code so far.
pub(crate) struct Prepared {
    pub body: Body,
    /// The machine code that starts at the function's start, then at each `Loop`; else 0.
    pub entries: Box<[AtomicUsize]>,
    /// Whether it has met an Integer beyond 63 bits, and its machine code must expect more.
    pub is_wide: AtomicBool,
}

impl Loaded {
    /// Verifies a bytecode file. A refusal names the place and the way out.
    pub fn from_json(json: &[u8]) -> Result<Loaded, String> {
        let Verified { program, bodies, literals, constants, demands } = bytecode::verify(json)?;
        let plan =
            Plan::new(bodies.len() as usize, constants.len(), literals.len(), demands.has_stamps);
        let literals: List = literals.into_iter().collect();
        let unit = Unit {
            literals: Flat::of(literals.items()).expect("none is a resource"),
            starts: program.functions.iter().map(Start::of).collect(),
            polls: demands.polls,
            constants,
            bodies,
            plan,
        };
        Ok(Loaded::new(program, unit, image::Stored::default()))
    }

    fn new(program: Program, unit: Unit, stored: image::Stored) -> Loaded {
        let (program, polls) = (Arc::new(program), unit.polls);
        let engine = Engine::new(program.clone(), Arc::new(unit), Style::default(), polls, stored);
        perf_map::name_stored(&engine);
        Loaded { program, engine }
    }

    pub(crate) fn engine(&self, options: Options) -> Arc<Engine> {
        let keeps_calls = options.explain || options.profile;
        let style = Style { tracks_origins: options.guards, keeps_calls };
        let polls = self.engine.polls || options.interruptible;
        if style == Style::default() && polls == self.engine.polls {
            return self.engine.clone();
        }
        let unit = self.engine.unit.clone();
        Engine::new(self.program.clone(), unit, style, polls, image::Stored::default())
    }

    /// The instructions of every function whose name holds `part`, as the engines get them.
    pub fn listing(&self, part: &str) -> String {
        let named = self.engine.code().filter(|&id| self.program.functions[id].name.contains(part));
        let entry =
            |id| format!("{}\n{}", self.program.functions[id].name, self.engine.prepared(id).body);
        named.map(entry).collect()
    }
}

impl Engine {
    fn new(
        program: Arc<Program>,
        unit: Arc<Unit>,
        style: Style,
        polls: bool,
        stored: image::Stored,
    ) -> Arc<Engine> {
        Arc::new(Engine {
            functions: unit.starts.iter().map(|_| OnceLock::new()).collect(),
            preparer: Mutex::new(Preparer::new(style)),
            trampoline: AtomicUsize::new(stored.trampoline()),
            jit: jit::Jit::default(),
            program,
            unit,
            polls,
            stored,
        })
    }

    #[inline]
    pub fn is_code(&self, function: FunctionId) -> bool {
        self.unit.starts[function as usize] == Start::CODE
    }

    /// The functions that are code.
    fn code(&self) -> impl Iterator<Item = FunctionId> + '_ {
        (0..self.program.functions.len()).filter(|&id| self.is_code(id))
    }

    pub fn prepared(&self, function: FunctionId) -> &Prepared {
        self.functions[function as usize].get_or_init(|| {
            let prepared = self.stored.prepared(function).unwrap_or_else(|| {
                let source = Source { program: &self.program, bodies: &self.unit.bodies };
                let mut preparer = self.preparer.lock().expect("no thread panics");
                Prepared::new(preparer.prepare(source, function))
            });
            Box::new(prepared)
        })
    }

    /// The value that an image has for the constant of that index, owned.
    pub fn stored_constant(&self, index: u32) -> Option<Word> {
        self.stored.constant(index)
    }

    /// The machine code that an image has for the start of each function; else 0.
    pub fn stored_entries(&self) -> impl Iterator<Item = usize> + '_ {
        self.stored.entries()
    }
}

impl Prepared {
    fn new(body: Body) -> Prepared {
        let loops = body.instrs().filter(|instr| instr.op == Op::Loop).count();
        let entries = (0..=loops).map(|_| AtomicUsize::new(0)).collect();
        Prepared { is_wide: AtomicBool::new(body.has_big_literal()), body, entries }
    }

    #[inline]
    pub fn entry(&self, index: usize) -> usize {
        self.entries[index].load(Ordering::Acquire)
    }
}
