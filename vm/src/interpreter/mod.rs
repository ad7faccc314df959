//! The interpreter: every function starts here, and machine code comes back here for whatever it
//! was not made for, a crash included. A call's registers are on the native stack.

mod profile;
mod run;
mod steps;
mod tiers;

use std::mem::MaybeUninit;

pub(crate) use profile::Profile;
use run::{Registers, run};
pub(crate) use steps::Code;
use steps::Step;
pub(crate) use tiers::{Exit, LEFT, enter, resume};

use crate::bytecode::{FunctionId, Kind};
use crate::effects;
use crate::ir::Class;
use crate::machine::{Frame, Machine, word_outcome};
use crate::runtime::slots;
use crate::value::Word;

/// Calls a function that is code, on whichever engine has it.
///
/// # Safety
/// The arguments fit its parameters, and the caller gives up those that it consumes.
#[inline]
pub(crate) unsafe fn call(
    machine: &mut Machine,
    function: FunctionId,
    arguments: impl Iterator<Item = Word>,
) -> Word {
    // A function that has machine code is not even decoded.
    let entry = machine.slots.get(slots::ENTRIES + function as usize) as usize;
    if entry != enter as *const () as usize {
        return unsafe { tiers::call_native(machine, entry, arguments) };
    }
    // SAFETY: the machine keeps its code until it is dropped.
    let code = unsafe { &*machine.code(function) };
    if machine.is_compiling
        && let Some(address) = tiers::called(machine, code)
    {
        return unsafe { tiers::call_native(machine, address, arguments) };
    }
    with_registers(code, |registers| unsafe {
        (0..).zip(arguments).for_each(|(parameter, word)| registers.set(parameter, word));
        if machine.is_observed {
            return observe(machine, code, registers);
        }
        run::<false>(machine, code, registers, 0)
    })
}

#[inline(always)]
fn with_registers(code: &Code, job: impl FnOnce(Registers) -> Word) -> Word {
    #[inline(never)]
    fn sized<const SIZE: usize>(code: &Code, job: impl FnOnce(Registers) -> Word) -> Word {
        let mut words = [MaybeUninit::<Word>::uninit(); SIZE];
        job(Registers::new(code, words.as_mut_ptr().cast()))
    }
    #[inline(never)]
    fn on_heap(code: &Code, job: impl FnOnce(Registers) -> Word) -> Word {
        job(Registers::new(
            code,
            Box::<[Word]>::new_uninit_slice(code.registers).as_mut_ptr().cast(),
        ))
    }
    match code.registers {
        ..=32 => sized::<32>(code, job),
        33..=96 => sized::<96>(code, job),
        97..=400 => sized::<400>(code, job),
        401..=1600 => sized::<1600>(code, job),
        1601..=6400 => sized::<6400>(code, job),
        // The unused frame makes an endless recursion meet the stack's limit sooner.
        _ => sized::<6400>(code, |unused| {
            std::hint::black_box(unused);
            on_heap(code, job)
        }),
    }
}

/// Runs a call for `--explain` or `--profile`.
#[inline(never)]
unsafe fn observe(machine: &mut Machine, code: &Code, registers: Registers) -> Word {
    let function = &machine.program.functions[code.function];
    let is_narrated = machine.options.explain && !matches!(function.kind, Kind::Adapter);
    if is_narrated {
        let parameters = 0..function.parameters.len() as i32;
        let arguments: Vec<_> = parameters.map(|place| unsafe { registers.get(place) }).collect();
        effects::narrate_call(machine, code.function, &arguments);
    }
    let caller = machine.profile_call(code.function);
    let result = unsafe { run::<true>(machine, code, registers, 0) };
    machine.profile_switch(caller);
    if is_narrated {
        effects::narrate_return(machine, code.function, word_outcome(result));
    }
    result
}

/// Leaves a call that stops at `step`: releases what it owns, and adds its lines to the trace.
/// Machine code that knows its Integers to be small does not hand them over.
#[cold]
unsafe fn unwind(
    machine: &mut Machine,
    code: &Code,
    registers: Registers,
    step: &Step,
    skips_integers: bool,
) -> Word {
    let body = &code.prepared().body;
    for reg in body.held_from(step.instr().held) {
        if !skips_integers || body.registers[reg as usize].class != Class::Integer {
            // SAFETY: the ownership pass lists exactly the registers that are owned here.
            unsafe { registers.get(reg as i32).release() };
        }
    }
    for site in body.sites_from(step.instr().site) {
        if !matches!(machine.program.functions[site.function].kind, Kind::Adapter) {
            machine.add_to_trace(Frame { function: site.function, line: site.line });
        }
    }
    Word::STOPPED
}
