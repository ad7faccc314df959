//! Compiles functions as the interpreter asks for them, on a thread of its own, or all at once.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use memmap2::{Mmap, MmapMut};

use super::Engine;
use crate::bytecode::FunctionId;
use crate::native::{self, Compiler, Job, MachineCode};

#[derive(Default)]
pub struct Jit {
    state: Mutex<State>,
    /// Told when the compiling thread has nothing left to do.
    idle: Condvar,
}

#[derive(Default)]
pub struct State {
    /// Functions, each with the index of one of its entries.
    queue: VecDeque<(FunctionId, usize)>,
    is_working: bool,
    /// All that has been compiled, and where each piece starts in its mapping.
    pub pieces: Vec<(Mmap, usize)>,
}

impl State {
    pub fn is_untouched(&self) -> bool {
        self.pieces.is_empty() && !self.is_working
    }
}

impl Jit {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics")
    }
}

impl Engine {
    /// Has an entry of a function compiled. The interpreter finds it there when it is ready.
    pub fn request(self: &Arc<Engine>, function: FunctionId, entry: usize) {
        if self.stored.is_complete() || !native::fits(&self.prepared(function).body) {
            return;
        }
        let mut state = self.jit.state();
        state.queue.push_back((function, entry));
        if !std::mem::replace(&mut state.is_working, true) {
            let engine = Arc::downgrade(self);
            let work = move || {
                let mut compiler = Compiler::new();
                while engine.upgrade().is_some_and(|engine| engine.serve(&mut compiler)) {}
            };
            // Without a thread the program stays in the interpreter.
            state.is_working = std::thread::Builder::new().stack_size(16 << 20).spawn(work).is_ok();
        }
    }

    /// Compiles the oldest request, and says whether there was one.
    fn serve(&self, compiler: &mut Compiler) -> bool {
        let request = {
            let mut state = self.jit.state();
            state.is_working = !state.queue.is_empty();
            state.queue.pop_front()
        };
        match request {
            Some((function, entry)) => self.install(compiler, function, entry),
            None => self.jit.idle.notify_all(),
        }
        request.is_some()
    }

    /// Helps the compiling thread with what has been asked for, and waits for it.
    pub(super) fn finish_requests(&self) {
        let mut compiler = Compiler::new();
        let next = || self.jit.state().queue.pop_front();
        std::iter::from_fn(next)
            .for_each(|(function, entry)| self.install(&mut compiler, function, entry));
        drop(self.jit.idle.wait_while(self.jit.state(), |state| state.is_working));
    }

    /// Compiles an entry on this thread.
    pub fn compile_now(&self, function: FunctionId, entry: usize) {
        self.install(&mut Compiler::new(), function, entry);
    }

    fn install(&self, compiler: &mut Compiler, function: FunctionId, entry: usize) {
        if self.trampoline.load(Ordering::Acquire) == 0 {
            self.publish(&compiler.trampoline(), &self.trampoline);
        }
        if let Some(mut code) = self.compile(compiler, function, entry, None)
            && self.trampoline.load(Ordering::Acquire) != 0
        {
            code.link(0, |_| 0);
            self.publish(&code, &self.prepared(function).entries[entry]);
            super::perf_map::name(
                self,
                [(self.prepared(function).entry(entry), code.bytes.len(), function)],
            );
        }
    }

    /// `direct` marks the functions that will be linked with this one.
    pub(super) fn compile(
        &self,
        compiler: &mut Compiler,
        function: FunctionId,
        entry: usize,
        direct: Option<&[bool]>,
    ) -> Option<MachineCode> {
        let prepared = self.prepared(function);
        compiler.compile(&Job {
            program: &self.program,
            plan: self.unit.plan,
            body: &prepared.body,
            is_wide: prepared.is_wide.load(Ordering::Relaxed),
            polls: self.polls,
            function,
            entry,
            direct,
        })
    }

    /// Where the system refuses executable memory, the program stays in the interpreter.
    fn publish(&self, code: &MachineCode, entry: &AtomicUsize) {
        let mut state = self.jit.state();
        // Staggered, so that the starts of functions do not compete for the same cache lines.
        let start = state.pieces.len() * 7 % 32 * 64;
        if let Ok(memory) = executable(start, &code.bytes) {
            entry.store(memory.as_ptr() as usize + start, Ordering::Release);
            state.pieces.push((memory, start));
        }
    }
}

/// A copy of `bytes`, from offset `start`, in memory that can be run and not written.
pub fn executable(start: usize, bytes: &[u8]) -> std::io::Result<Mmap> {
    let mut memory = MmapMut::map_anon(start + bytes.len())?;
    memory[start..].copy_from_slice(bytes);
    memory.make_exec()
}
