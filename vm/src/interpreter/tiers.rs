//! The ways from the interpreter into machine code, and back.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};

use super::run::{Registers, run};
use super::steps::{Code, Step};
use super::{call, unwind, with_registers};
use crate::machine::Machine;
use crate::runtime::slots::{self, REGISTER_ARGUMENTS};
use crate::value::Word;

/// How often code that expects small Integers may be wrong before it is replaced.
const MOST_SURPRISES: u32 = 16;

/// What machine code that was entered at a loop returns when it hands the call back.
pub const LEFT: Word = Word(-13i64 as u64);

/// Why machine code hands a call to the interpreter. It has put the registers that are needed
/// into the spill slots, and this, with the instruction's position, into the note.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The instruction is yet to run.
    Before,
    /// The same, for a reason that has nothing to do with big Integers.
    Interrupted,
    /// Its result is a big Integer, or `STOPPED`.
    After,
    Stopped,
    /// The same, and the Integer registers were not saved.
    StoppedNarrow,
}

impl Exit {
    const ALL: [Exit; 5] =
        [Exit::Before, Exit::Interrupted, Exit::After, Exit::Stopped, Exit::StoppedNarrow];

    pub fn note(self, position: u32) -> u64 {
        u64::from(position) << 3 | self as u64
    }
}

pub enum Way {
    Stay,
    Go(usize),
    Return(Word),
}

/// Counts a call, and gives the function's machine code if it has any.
#[inline]
pub fn called(machine: &mut Machine, code: &Code) -> Option<usize> {
    if code.heat.replace(code.heat.get().saturating_add(1)) >= machine.threshold {
        request(machine, code, 0);
    }
    let address = code.prepared().entry(0);
    (address != 0).then(|| {
        machine.slots.set(slots::ENTRIES + code.function as usize, address as u64);
        address
    })
}

#[inline]
fn request(machine: &Machine, code: &Code, entry: usize) {
    if code.prepared().entry(entry) == 0 && !code.is_requested[entry].replace(true) {
        machine.compile(code.function, entry);
    }
}

/// Counts passes through a loop, and goes on in machine code if there is any for it.
#[inline(never)]
pub unsafe fn spun(
    machine: &mut Machine,
    code: &Code,
    registers: Registers,
    step: &Step,
    spins: u32,
) -> Way {
    let (prepared, entry) = (code.prepared(), step.detail as usize);
    code.heat.set(code.heat.get().saturating_add(1));
    let is_awaited = |it: usize| code.is_requested[it].get() && prepared.entry(it) == 0;
    if spins >= 8 * machine.threshold && !(1..prepared.entries.len()).any(is_awaited) {
        request(machine, code, entry);
    }
    let address = prepared.entry(entry);
    if address == 0 {
        return Way::Stay;
    }
    for reg in 0..code.registers {
        // SAFETY: the word is copied as it is, written or not.
        unsafe { machine.spill().add(reg).copy_from(registers.address(reg), 1) };
    }
    // SAFETY: the code was compiled for this loop, and takes its registers from the spill slots.
    match unsafe { call_native(machine, address, std::iter::empty()) } {
        LEFT => unsafe { take_over(machine, code, registers) },
        result => Way::Return(result),
    }
}

#[inline(never)]
pub unsafe fn call_native(
    machine: &mut Machine,
    address: usize,
    arguments: impl Iterator<Item = Word>,
) -> Word {
    type Trampoline = unsafe extern "C" fn(*const AtomicU64, usize, *const Word) -> Word;
    let mut words = [Word(0); REGISTER_ARGUMENTS];
    for (position, argument) in arguments.enumerate() {
        match words.get_mut(position) {
            Some(word) => *word = argument,
            None => machine.slots.set(slots::SPILL + position, argument.0),
        }
    }
    // SAFETY: an engine publishes its trampoline before any other code.
    unsafe {
        let trampoline = machine.engine.trampoline.load(Ordering::Acquire);
        let trampoline = std::mem::transmute::<usize, Trampoline>(trampoline);
        trampoline(machine.slots.address(), address, words.as_ptr())
    }
}

/// The entry of every function that has no machine code yet. The note says which is called.
pub unsafe extern "C" fn enter(
    first: MaybeUninit<Word>,
    second: MaybeUninit<Word>,
    third: MaybeUninit<Word>,
    fourth: MaybeUninit<Word>,
    fifth: MaybeUninit<Word>,
    sixth: MaybeUninit<Word>,
) -> Word {
    // SAFETY: machine code runs inside `Machine::call`, and has passed each of the arguments.
    unsafe {
        let machine = &mut *Machine::running();
        let function = machine.slots.get(slots::NOTE) as u32;
        let count = machine.program.functions[function].parameters.len();
        let (words, spill) = ([first, second, third, fourth, fifth, sixth], machine.spill());
        let argument =
            |at: usize| words.get(at).map_or_else(|| *spill.add(at), |it| it.assume_init());
        call(machine, function, (0..count).map(argument))
    }
}

/// Finishes a call that machine code has handed over.
pub unsafe extern "C" fn resume(machine: *mut Machine, function: u32) -> Word {
    // SAFETY: machine code passes its machine, and has saved the registers that are live.
    unsafe {
        let machine = &mut *machine;
        let code = &*machine.code(function);
        with_registers(code, |registers| match take_over(machine, code, registers) {
            Way::Go(position) => run::<false>(machine, code, registers, position),
            Way::Return(word) => word,
            Way::Stay => unreachable!("an exit names an instruction"),
        })
    }
}

unsafe fn take_over(machine: &mut Machine, code: &Code, registers: Registers) -> Way {
    let note = machine.slots.get(slots::NOTE);
    let (exit, position) = (Exit::ALL[note as usize & 7], note as usize >> 3);
    let step = &code.steps[position];
    // SAFETY: machine code has saved the registers that are live.
    unsafe {
        registers.address(0).copy_from(machine.spill(), code.registers);
        match exit {
            Exit::Interrupted => return Way::Go(position),
            Exit::Before => {}
            Exit::After if registers.get(step.into as i32) != Word::STOPPED => {}
            _ => {
                return Way::Return(unwind(
                    machine,
                    code,
                    registers,
                    step,
                    exit == Exit::StoppedNarrow,
                ));
            }
        }
    }
    surprised(machine, code);
    Way::Go(position + usize::from(exit == Exit::After))
}

/// Gives up the function's machine code for code that expects big Integers, once that is due.
fn surprised(machine: &Machine, code: &Code) {
    let prepared = code.prepared();
    // Again at each doubling, since narrow code that was being compiled may have arrived since.
    code.surprises.set(code.surprises.get().saturating_add(1));
    if code.surprises.get() >= MOST_SURPRISES && code.surprises.get().is_power_of_two() {
        prepared.is_wide.store(true, Ordering::Relaxed);
        prepared.entries.iter().for_each(|entry| entry.store(0, Ordering::Release));
        code.is_requested.iter().for_each(|is_requested| is_requested.set(false));
        machine.slots.set(slots::ENTRIES + code.function as usize, enter as *const () as u64);
    }
}
