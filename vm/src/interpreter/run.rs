//! The interpreter's loop.
//!
//! All of it relies on the verifier and the passes: every place and step is in range, every
//! operand is alive and of the type that its instruction is for, and the counts add up.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use super::steps::{Code, Kind, Place, Step};
use super::tiers::{self, Way};
use super::{call, unwind};
use crate::ir::{Fast, Op, Test};
use crate::machine::{Machine, outcome_word};
use crate::runtime::{helpers, slots};
use crate::value::{Handle, List, Ref, Word, layout};

/// A call's registers, and its function's constants.
#[derive(Clone, Copy)]
pub struct Registers {
    words: *mut Word,
    pool_end: *const Word,
}

impl Registers {
    #[inline(always)]
    pub fn new(code: &Code, words: *mut Word) -> Registers {
        Registers { words, pool_end: code.pool.as_ptr_range().end }
    }

    #[inline(always)]
    pub unsafe fn get(self, place: Place) -> Word {
        let base = select_unpredictable(place < 0, self.pool_end, self.words.cast_const());
        unsafe { *base.offset(place as isize) }
    }

    pub fn address(self, reg: usize) -> *mut Word {
        self.words.wrapping_add(reg)
    }

    #[inline(always)]
    pub unsafe fn set(self, reg: u32, word: Word) {
        unsafe { self.words.add(reg as usize).write(word) }
    }

    #[inline(always)]
    unsafe fn arguments<'a>(
        self,
        code: &'a Code,
        step: &Step,
    ) -> impl ExactSizeIterator<Item = Word> + 'a {
        let start = step.list as usize;
        let places = unsafe { code.places.get_unchecked(start..start + step.instr().args.len()) };
        places.iter().map(move |&place| unsafe { self.get(place) })
    }
}

/// Runs from the step at `start` until the function returns. With `PROFILES`, the machine's
/// profile hears of every call of a primitive.
pub unsafe fn run<const PROFILES: bool>(
    machine: &mut Machine,
    code: &Code,
    registers: Registers,
    start: usize,
) -> Word {
    let steps = code.steps.as_ptr();
    let mut spins = 0;
    unsafe {
        let mut next = steps.add(start);
        loop {
            let step = &*next;
            next = next.add(1);
            let left = || registers.get(step.left);
            let right = || registers.get(step.right);
            macro_rules! checked {
                ($word:expr) => {{
                    let word = $word;
                    if word == Word::STOPPED {
                        return unwind(machine, code, registers, step, false);
                    }
                    word
                }};
            }
            macro_rules! integer {
                (|$left:ident, $right:ident| $small:expr) => {{
                    let ($left, $right) = (left().0 as i64, right().0 as i64);
                    match (($left | $right) & 1 == 0).then(|| $small).flatten() {
                        Some(result) => Word(result as u64),
                        None => checked!(big_integers(machine, code, registers, step)),
                    }
                }};
            }
            macro_rules! float {
                ($operator:tt) => {{
                    match left().as_float() $operator right().as_float() {
                        result if result.is_finite() => Word::float(result),
                        _ => checked!(primitive(machine, code, registers, step)),
                    }
                }};
            }
            macro_rules! branch {
                ($holds:expr) => {{
                    if $holds {
                        next = steps.add(step.detail as usize);
                    } else {
                        // A hint against a conditional move, which would stall the next dispatch.
                        std::hint::black_box(());
                        next = steps.add(step.into as usize);
                    }
                    continue;
                }};
            }
            macro_rules! compare {
                ($operator:tt) => {{
                    let (left, right) = (left().0 as i64, right().0 as i64);
                    let is_small = (left | right) & 1 == 0;
                    branch!(if is_small { left $operator right } else { test(code, registers, step) })
                }};
            }
            let result = match step.kind {
                Kind::Move => left(),
                Kind::Add => integer!(|left, right| left.checked_add(right)),
                Kind::Subtract => integer!(|left, right| left.checked_sub(right)),
                Kind::Multiply => integer!(|left, right| left.checked_mul(right >> 1)),
                Kind::Quotient => integer!(|left, right| left.checked_div(right)?.checked_mul(2)),
                Kind::Remainder => integer!(|left, right| left.checked_rem(right)),
                Kind::FloatAdd => float!(+),
                Kind::FloatSubtract => float!(-),
                Kind::FloatMultiply => float!(*),
                Kind::Field => *left().slots().add(step.detail as usize),
                Kind::Update => update(step, left(), right()),
                Kind::Build => build(code, registers, step),
                Kind::Length => Word(helpers::list_length(left()) << 1),
                Kind::Step => Word(left().0.wrapping_add_signed(2 * i64::from(step.detail as i32))),
                Kind::Item => {
                    let items =
                        *left().address::<*const Word>().byte_offset(layout::LIST_ITEMS as isize);
                    *items.add(right().as_small() as usize)
                }
                Kind::Constant => match Word(machine.slots.get(step.detail as usize)) {
                    slots::UNSET | slots::UNDER_WAY => {
                        checked!(other(machine, code, registers, step))
                    }
                    value => value,
                },
                Kind::ReadSlot => Word(machine.slots.get(step.detail as usize)),
                Kind::WriteResult => {
                    machine.slots.set(step.detail as usize, left().0);
                    continue;
                }
                Kind::CallCode => {
                    checked!(call(machine, step.detail, registers.arguments(code, step)))
                }
                Kind::CallPrimitive if PROFILES => {
                    let before = machine.profile_primitive(step.detail);
                    let result = primitive(machine, code, registers, step);
                    machine.profile_return(before, &code.prepared().body, step.instr().site);
                    checked!(result)
                }
                Kind::CallPrimitive => checked!(primitive(machine, code, registers, step)),
                Kind::Retain => {
                    left().retain();
                    continue;
                }
                Kind::Release => {
                    left().release();
                    continue;
                }
                Kind::Take => {
                    if left().is_unique() {
                        left().slots().add(step.detail as usize).write(Word(0));
                    } else {
                        right().retain();
                    }
                    continue;
                }
                Kind::Unpack => {
                    unpack(code, registers, step);
                    continue;
                }
                Kind::Enter => {
                    checked!(outcome_word(machine.check_stack().map(|()| Word::UNIT)));
                    continue;
                }
                Kind::Loop => {
                    checked!(outcome_word(machine.check_stack().map(|()| Word::UNIT)));
                    if machine.is_compiling {
                        spins = u32::saturating_add(spins, 1);
                        match tiers::spun(machine, code, registers, step, spins) {
                            Way::Stay => {}
                            Way::Go(position) => next = steps.add(position),
                            Way::Return(word) => return word,
                        }
                    }
                    continue;
                }
                Kind::Jump => {
                    next = steps.add(step.detail as usize);
                    continue;
                }
                Kind::IfSame => branch!(left() == right()),
                Kind::IfEqual => compare!(==),
                Kind::IfLess => compare!(<),
                Kind::IfAtMost => compare!(<=),
                Kind::IfInRange => branch!(helpers::holds(Test::InRange, left(), right())),
                Kind::If => branch!(test(code, registers, step)),
                Kind::Switch => {
                    let Op::Switch { variants, .. } = &step.instr().op else { unreachable!() };
                    let variant = left().variant() as u16;
                    let way =
                        variants.iter().position(|it| it.0 == variant).unwrap_or(variants.len());
                    next = steps
                        .add(*code.places.get_unchecked(step.list as usize + 1 + way) as usize);
                    continue;
                }
                Kind::Return => return left(),
                Kind::Other => match step.instr().op {
                    Op::Fail => {
                        machine.slots.set(slots::FAILURE, left().0);
                        return Word::FAILED;
                    }
                    Op::WriteOrigin(word) => {
                        *machine.origins.word(word) = left().0;
                        continue;
                    }
                    _ => checked!(other(machine, code, registers, step)),
                },
            };
            registers.set(step.into, result);
        }
    }
}

#[inline(never)]
unsafe fn primitive(machine: &mut Machine, code: &Code, registers: Registers, step: &Step) -> Word {
    unsafe {
        let arguments = registers.arguments(code, step);
        let mut words = [MaybeUninit::<Word>::uninit(); 12];
        if arguments.len() > words.len() {
            return machine.call_primitive(step.detail, arguments.collect::<Vec<_>>().as_ptr());
        }
        words.iter_mut().zip(arguments).for_each(|(word, argument)| _ = word.write(argument));
        machine.call_primitive(step.detail, words.as_ptr().cast())
    }
}

#[cold]
unsafe fn big_integers(
    machine: &mut Machine,
    code: &Code,
    registers: Registers,
    step: &Step,
) -> Word {
    code.prepared().is_wide.store(true, Ordering::Relaxed);
    let operator = if let Op::Fast(operator, _) = step.instr().op { operator } else { Fast::Add };
    unsafe {
        let operands = [registers.get(step.left), registers.get(step.right)];
        outcome_word(helpers::integers(machine, operator, step.instr().dying, operands))
    }
}

#[inline(never)]
unsafe fn test(code: &Code, registers: Registers, step: &Step) -> bool {
    let instr = step.instr();
    let (Op::Test(test) | Op::Branch(test)) = instr.op else { unreachable!() };
    unsafe {
        let holds = helpers::holds(test, registers.get(step.left), registers.get(step.right));
        if instr.dying != 0 {
            let dying = (0..)
                .zip(registers.arguments(code, step))
                .filter(|it| instr.dying >> it.0 & 1 == 1);
            dying.for_each(|(_, word): (u8, _)| word.release());
        }
        holds
    }
}

#[inline]
unsafe fn build(code: &Code, registers: Registers, step: &Step) -> Word {
    let Op::Build(cell) = step.instr().op else { unreachable!() };
    let built = Word::new_cell(cell.tag, cell.size, cell.counted);
    for (slot, field) in unsafe { registers.arguments(code, step) }.enumerate() {
        unsafe { built.slots().add(slot).write(field) };
    }
    built
}

#[inline]
unsafe fn update(step: &Step, record: Word, value: Word) -> Word {
    let Op::Update(cell, slot) = step.instr().op else { unreachable!() };
    unsafe {
        let record = if record.is_unique() { record } else { helpers::unshare(record) };
        let old = record.slots().add(slot.into()).replace(value);
        if cell.may_point(slot) {
            old.release();
        }
        record
    }
}

#[inline(never)]
unsafe fn unpack(code: &Code, registers: Registers, step: &Step) {
    let Op::Unpack(cell, taken) = step.instr().op else { unreachable!() };
    unsafe {
        let record = registers.get(step.left);
        if record.is_unique() {
            cell.others(taken).for_each(|slot| (*record.slots().add(slot.into())).release());
            record.free_cell();
        } else {
            registers.arguments(code, step).skip(1).for_each(|field| _ = field.retain());
            record.release();
        }
    }
}

/// The rarer instructions that have a result or stop.
#[inline(never)]
unsafe fn other(machine: &mut Machine, code: &Code, registers: Registers, step: &Step) -> Word {
    unsafe {
        let arguments = registers.arguments(code, step);
        let left = || registers.get(step.left);
        match step.instr().op {
            Op::Test(_) => Word::boolean(test(code, registers, step)),
            Op::Not => Word::boolean(left() == Word::FALSE),
            Op::Union => Word(left().0 | registers.get(step.right).0),
            Op::ReadOrigin(word) => Word(*machine.origins.word(word)),
            Op::Catch => Word(machine.slots.get(slots::FAILURE)),
            Op::Constant(function, index) => outcome_word(machine.constant(function, index)),
            Op::BuildList { is_raw, .. } => List::from_words(arguments, is_raw).into_word(),
            Op::CallValue => {
                let count = arguments.len() - 1;
                let function = registers.get(code.places[step.list as usize + count]);
                call(machine, function.as_small() as u32, arguments.take(count))
            }
            Op::Crash => outcome_word(Err(machine.crash(&**Ref::new(left(), false).text()))),
            ref op => unreachable!("{op:?} has a step of its own"),
        }
    }
}
