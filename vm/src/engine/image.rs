//! A loaded program and its machine code as bytes that run where they lie. The toolchain inside
//! the binary, a cache entry and a built executable are all images. One is never verified: it is
//! only ever read by the build that wrote it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use super::{Engine, Loaded, Options, Prepared, Unit, jit, perf_map};
use crate::bytecode::{FunctionId, Kind, Program, Table};
use crate::ir::Body;
use crate::machine::Machine;
use crate::native::{self, Compiler, MachineCode};
use crate::runtime::routines::Start;
use crate::runtime::slots::Plan;
use crate::value::{Flat, Items, Word};

const ALIGNMENT: usize = 32;

/// Follows the machine code, whose length is the image's first word. An offset of 0 means none.
#[derive(Serialize, Deserialize)]
struct Contents<'a, P> {
    program: P,
    plan: Plan,
    polls: bool,
    is_complete: bool,
    starts: &'a [u8],
    constants: Vec<(FunctionId, bool)>,
    trampoline: u32,
    /// Little-endian `u32`s.
    entries: &'a [u8],
    literals: &'a [u8],
    /// The flat value of each constant that was computed ahead; else empty.
    #[serde(borrow)]
    values: Vec<&'a [u8]>,
    types: &'a [u8],
    functions: &'a [u8],
    needers: &'a [u8],
    bodies: &'a [u8],
    prepared: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct StoredFunction {
    body: Body,
    entries: Vec<u32>,
    is_wide: bool,
}

/// The machine code of an image, and the prepared functions that it was made from.
#[derive(Default)]
pub struct Stored {
    code: &'static [u8],
    is_complete: bool,
    trampoline: u32,
    entries: &'static [u8],
    values: Vec<&'static [u8]>,
    /// An encoded `Table<Option<StoredFunction>>`.
    prepared: &'static [u8],
}

impl Stored {
    fn address(&self, offset: u32) -> usize {
        if offset == 0 { 0 } else { self.code.as_ptr() as usize + offset as usize }
    }

    pub fn trampoline(&self) -> usize {
        self.address(self.trampoline)
    }

    pub fn entries(&self) -> impl Iterator<Item = usize> + '_ {
        self.entries.as_chunks().0.iter().map(|&offset| self.address(u32::from_le_bytes(offset)))
    }

    /// Whether all that can be compiled has been, and linked together.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn constant(&self, index: u32) -> Option<Word> {
        let bytes = self.values.get(index as usize).filter(|bytes| !bytes.is_empty())?;
        // SAFETY: this build wrote the image, and a machine holds its constants.
        Some(unsafe { Flat::from_bytes(bytes).rebuild() }.items().at(0).owned().into_word())
    }

    fn function(&self, function: FunctionId) -> Option<StoredFunction> {
        (!self.prepared.is_empty()).then(|| Table::entry_of(self.prepared, function))?
    }

    pub fn prepared(&self, function: FunctionId) -> Option<Prepared> {
        let StoredFunction { body, entries, is_wide } = self.function(function)?;
        let entries = entries.iter().map(|&it| AtomicUsize::new(self.address(it))).collect();
        Some(Prepared { body, entries, is_wide: AtomicBool::new(is_wide) })
    }
}

/// Machine code laid end to end, after a place for its length.
struct Section(Vec<u8>);

impl Section {
    fn add(&mut self, bytes: &[u8]) -> u32 {
        let offset = self.0.len().max(1).next_multiple_of(ALIGNMENT);
        self.0.resize(offset, 0);
        self.0.extend(bytes);
        offset as u32
    }
}

impl Loaded {
    /// The program in an image that lies in executable memory.
    ///
    /// # Safety
    /// This build wrote the image, and it is aligned to 32 bytes.
    pub unsafe fn in_place(image: &'static [u8]) -> Loaded {
        // `perf` takes names from a map only for memory that no file is behind.
        let copy = perf_map::is_wanted().then(|| jit::executable(0, image).ok()).flatten();
        let image = copy.map_or(image, |copy| Box::leak(Box::new(copy)));
        let length = u64::from_le_bytes(image.as_chunks().0[0]);
        let (code, contents) = image.split_at(length as usize);
        let contents: Contents<Program> =
            postcard::from_bytes(contents).expect("an image is whole");
        let Contents { mut program, plan, polls, starts, constants, literals, .. } = contents;
        let Contents { is_complete, trampoline, entries, values, prepared, .. } = contents;
        program.types = Table::decode(contents.types);
        program.functions = Table::decode(contents.functions);
        program.needers = Table::decode(contents.needers);
        let unit = Unit {
            bodies: Table::decode(contents.bodies),
            // SAFETY: this build wrote the image.
            literals: unsafe { Flat::from_bytes(literals) },
            starts: starts.as_chunks().0.iter().copied().map(Start).collect(),
            constants,
            plan,
            polls,
        };
        Loaded::new(
            program,
            unit,
            Stored { code, is_complete, trampoline, entries, values, prepared },
        )
    }

    /// The program in a copy of an image. The copy lasts as long as the process.
    ///
    /// # Safety
    /// This build wrote the image.
    pub unsafe fn from_image(image: &[u8]) -> std::io::Result<Loaded> {
        let memory = Box::leak(Box::new(jit::executable(0, image)?));
        // SAFETY: a mapping is aligned to a page.
        Ok(unsafe { Loaded::in_place(memory) })
    }

    /// Whether runs have asked for any machine code since the program was loaded.
    pub fn has_new_code(&self) -> bool {
        !self.engine.jit.state().is_untouched()
    }

    /// An image with the machine code that runs have made so far.
    pub fn to_image(&self) -> Vec<u8> {
        let engine = &self.engine;
        // A program that has come from an image is run again and again, and worth the wait.
        if engine.is_from_image() {
            engine.finish_requests();
        }
        // The lock keeps new code from appearing meanwhile.
        let state = engine.jit.state();
        let mut section = Section(engine.stored.code.to_vec());
        let pieces = state.pieces.iter().map(|(memory, start)| &memory[*start..]);
        let offsets: HashMap<_, _> =
            pieces.map(|it| (it.as_ptr() as usize, section.add(it))).collect();
        let offset = |entry: &AtomicUsize| match entry.load(Ordering::Acquire) {
            0 => 0,
            address if offsets.contains_key(&address) => offsets[&address],
            address => (address - engine.stored.code.as_ptr() as usize) as u32,
        };
        let functions = (0..).zip(&engine.functions).map(|(id, known)| match known.get() {
            Some(prepared) => Some(prepared.stored(prepared.entries.iter().map(offset).collect())),
            None => engine.stored.function(id),
        });
        engine.image(section, offset(&engine.trampoline), functions.collect(), false)
    }

    /// An image with every function compiled, on all cores, and calling the others directly.
    /// `is_final` is for the toolchain: it leaves out what only runs with guards, narration or a
    /// profile need, and computes the constants ahead, which must be quick and on a large stack.
    pub fn to_compiled_image(&self, is_final: bool) -> Vec<u8> {
        let engine = &self.engine;
        let mut direct = vec![false; engine.functions.len()];
        let mut pending = engine.roots();
        while let Some(id) = pending.pop() {
            if engine.is_code(id) && !std::mem::replace(&mut direct[id as usize], true) {
                pending.extend(
                    engine.prepared(id).body.instrs().filter_map(|instr| instr.op.callee()),
                );
            }
        }
        (0..)
            .zip(&mut direct)
            .for_each(|(id, it)| *it = *it && native::fits(&engine.prepared(id).body));
        let mut codes = engine.compile_all(&direct);
        let mut section = Section(Vec::new());
        let trampoline = section.add(&Compiler::new().trampoline().bytes);
        let place =
            |code: &Option<MachineCode>| code.as_ref().map_or(0, |it| section.add(&it.bytes));
        let offsets: Vec<_> = codes.iter().map(place).collect();
        for (code, &offset) in codes.iter_mut().zip(&offsets) {
            if let Some(code) = code {
                code.link(offset, |callee| offsets[callee as usize]);
                section.0[offset as usize..][..code.bytes.len()].copy_from_slice(&code.bytes);
            }
        }
        let functions = engine.functions.iter().zip(&offsets).map(|(known, &offset)| {
            let prepared = known.get()?;
            let mut entries = vec![0; prepared.entries.len()];
            entries[0] = offset;
            Some(prepared.stored(entries))
        });
        engine.image(section, trampoline, functions.collect(), is_final)
    }
}

impl Prepared {
    fn stored(&self, entries: Vec<u32>) -> StoredFunction {
        let is_wide = self.is_wide.load(Ordering::Relaxed);
        StoredFunction { body: self.body.clone(), entries, is_wide }
    }
}

impl Engine {
    pub fn is_from_image(&self) -> bool {
        !self.stored.code.is_empty()
    }

    /// The functions that Rust, or a call of a value, may start. The others need code only where
    /// they are not inlined.
    fn roots(&self) -> Vec<FunctionId> {
        let program = &self.program;
        let callbacks =
            program.types.iter().flat_map(|it| [it.to_text, it.compare, it.refinement]).flatten();
        let added = self.code().filter(|&id| !matches!(program.functions[id].kind, Kind::Code));
        let starts = program.main.into_iter().chain(program.tests.iter().map(|test| test.callee));
        starts
            .chain(self.unit.constants.iter().map(|it| it.0))
            .chain(callbacks)
            .chain(added)
            .collect()
    }

    fn compile_all(&self, direct: &[bool]) -> Vec<Option<MachineCode>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut compiler = Compiler::new();
            let ids = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let ids = ids.take_while(|&id| id < direct.len()).filter(|&id| direct[id]);
            ids.map(|id| (id, self.compile(&mut compiler, id as u32, 0, Some(direct)))).collect()
        };
        let mut codes: Vec<_> = direct.iter().map(|_| None).collect();
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            for worker in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
                let compiled: Vec<_> = worker.join().expect("no thread panics");
                compiled.into_iter().for_each(|(id, code)| codes[id] = code);
            }
        });
        codes
    }

    fn constant_values(self: &Arc<Engine>) -> Vec<Option<Flat>> {
        let mut machine =
            Machine::on_engine(self.clone(), Options { interpret: true, ..Options::default() });
        let value = |(index, &(function, is_raw))| {
            let word = [machine.constant(function, index).ok()?];
            // SAFETY: the machine holds its constants.
            Flat::of(unsafe { Items::new(&word, is_raw) })
        };
        (0..).zip(&self.unit.constants).map(value).collect()
    }

    fn image(
        self: &Arc<Engine>,
        Section(mut bytes): Section,
        trampoline: u32,
        prepared: Table<Option<StoredFunction>>,
        is_final: bool,
    ) -> Vec<u8> {
        bytes.resize(bytes.len().max(ALIGNMENT), 0);
        let length = bytes.len() as u64;
        bytes[..8].copy_from_slice(&length.to_le_bytes());
        let values = if is_final { self.constant_values() } else { Vec::new() };
        let entries = prepared.iter().map(|it| it.as_ref().map_or(0, |it| it.entries[0]));
        let contents = Contents {
            values: values.iter().map(|flat| flat.as_ref().map_or(&[][..], Flat::bytes)).collect(),
            program: &*self.program,
            plan: self.unit.plan,
            polls: self.unit.polls,
            is_complete: is_final,
            starts: &Vec::from_iter(self.unit.starts.iter().flat_map(|it| it.0)),
            constants: self.unit.constants.clone(),
            trampoline,
            entries: &Vec::from_iter(entries.flat_map(u32::to_le_bytes)),
            literals: self.unit.literals.bytes(),
            types: &self.program.types.encode(),
            functions: &self.program.functions.encode(),
            needers: &self.program.needers.encode(),
            bodies: &if is_final { Default::default() } else { self.unit.bodies.encode() },
            prepared: &prepared.encode(),
        };
        postcard::to_extend(&contents, bytes).expect("an image is plain data")
    }
}
