//! The slow paths that both engines share. Machine code finds each in the machine's slots.

use std::cmp::Ordering;

use super::slots;
use crate::interpreter;
use crate::ir::{Fast, Order, Test};
use crate::machine::{Machine, Outcome, outcome_word};
use crate::operations::{
    self,
    arithmetic::{self, Operator},
};
use crate::value::{self, Handle, Heap, List, Ref, Word};

#[derive(Clone, Copy)]
pub enum Helper {
    Resume,
    Destroy,
    Refill,
    Unshare,
    BuildList,
    Constant,
    Arithmetic,
    Equal,
    CompareIntegers,
    CompareDecimals,
    CompareTexts,
}

impl Helper {
    pub fn slot(self) -> usize {
        slots::HELPERS + self as usize
    }

    pub fn comparing(order: Order) -> Helper {
        match order {
            Order::Integer => Helper::CompareIntegers,
            Order::Decimal => Helper::CompareDecimals,
            _ => Helper::CompareTexts,
        }
    }

    pub fn addresses() -> [(Helper, *const ()); slots::RESULTS - slots::HELPERS] {
        [
            (Helper::Resume, interpreter::resume as _),
            (Helper::Destroy, value::destroy as _),
            (Helper::Refill, Heap::refill as _),
            (Helper::Unshare, unshare as _),
            (Helper::BuildList, build_list as _),
            (Helper::Constant, constant as _),
            (Helper::Arithmetic, integer_operator as _),
            (Helper::Equal, equal as _),
            (Helper::CompareIntegers, compare_integers as _),
            (Helper::CompareDecimals, compare_decimals as _),
            (Helper::CompareTexts, compare_texts as _),
        ]
    }
}

/// Trades a count of a shared cell for a copy that is held once.
pub unsafe extern "C" fn unshare(cell: Word) -> Word {
    // SAFETY: the caller owns a count of the cell.
    unsafe {
        let copy = cell.copy_cell();
        cell.release();
        copy
    }
}

unsafe extern "C" fn build_list(items: *const Word, length: usize, is_raw: usize) -> Word {
    // SAFETY: the caller passes that many owned items.
    unsafe {
        let items = std::slice::from_raw_parts(items, length).iter().copied();
        List::from_words(items, is_raw != 0).into_word()
    }
}

unsafe extern "C" fn constant(machine: *mut Machine, function: u32, index: u32) -> Word {
    // SAFETY: code passes the machine that runs it.
    outcome_word(unsafe { &mut *machine }.constant(function, index))
}

/// The operators of `Helper::Arithmetic`, by the index that machine code passes.
pub const OPERATORS: [Fast; 5] =
    [Fast::Add, Fast::Subtract, Fast::Multiply, Fast::Quotient, Fast::Remainder];

unsafe extern "C" fn integer_operator(
    machine: *mut Machine,
    operator: usize,
    dying: usize,
    left: Word,
    right: Word,
) -> Word {
    // SAFETY: code passes its machine and two Integers.
    outcome_word(unsafe {
        integers(&mut *machine, OPERATORS[operator], dying as u8, [left, right])
    })
}

/// Arithmetic on Integers of any size. It consumes the operands that `dying` has a bit for.
#[inline(never)]
pub unsafe fn integers(
    machine: &mut Machine,
    operator: Fast,
    dying: u8,
    operands: [Word; 2],
) -> Outcome<Word> {
    let [mut left, mut right] =
        [0, 1].map(|position| (operands[position], dying >> position & 1 == 1));
    if dying == 0b10 && matches!(operator, Fast::Add | Fast::Multiply) {
        // Only a left operand's digits are reused.
        std::mem::swap(&mut left, &mut right);
    }
    let operator = match operator {
        Fast::Add => Operator::Add,
        Fast::Subtract => Operator::Subtract,
        Fast::Multiply => Operator::Multiply,
        Fast::Quotient => Operator::Divide,
        _ => Operator::Remainder,
    };
    // SAFETY: both are live Integers, and the operation consumes the left one.
    unsafe {
        let result =
            arithmetic::integer(operator, if left.1 { left.0 } else { left.0.retain() }, right.0);
        if right.1 {
            right.0.release();
        }
        machine.checked(result)
    }
}

unsafe extern "C" fn equal(left: Word, right: Word) -> usize {
    // SAFETY: both words are counted and alive.
    unsafe { operations::equal(left, right, false).into() }
}

unsafe extern "C" fn compare_integers(left: Word, right: Word) -> isize {
    // SAFETY: both words are counted and alive.
    unsafe { arithmetic::compare_integers(left, right) as isize }
}

unsafe extern "C" fn compare_decimals(left: Word, right: Word) -> isize {
    // SAFETY: both words are counted and alive.
    unsafe { arithmetic::compare_decimals(left, right) as isize }
}

unsafe extern "C" fn compare_texts(left: Word, right: Word) -> isize {
    // SAFETY: both words are counted and alive.
    unsafe { operations::compare_texts(left, right) as isize }
}

#[inline]
pub unsafe fn list_length(list: Word) -> u64 {
    // SAFETY: the caller passes a live list.
    unsafe { Ref::new(list, false).items().len() as u64 }
}

/// The answer to a test, whose operands are alive and of the types that it is for.
#[inline]
pub unsafe fn holds(test: Test, left: Word, right: Word) -> bool {
    // SAFETY: the operands suit the test.
    unsafe {
        let ordering = |order| match order {
            Order::Float => {
                left.as_float().partial_cmp(&right.as_float()).unwrap_or(Ordering::Equal)
            }
            Order::Integer => compare_integers(left, right).cmp(&0),
            Order::Decimal => compare_decimals(left, right).cmp(&0),
            _ => compare_texts(left, right).cmp(&0),
        };
        match test {
            Test::Same => left == right,
            Test::Equal(Order::Float | Order::MaybeFloat) => {
                left == right || left.as_float() == right.as_float()
            }
            Test::Equal(_) => left == right || equal(left, right) != 0,
            Test::Less(order) => ordering(order).is_lt(),
            Test::AtMost(order) => ordering(order).is_le(),
            Test::InRange => right.0.rotate_right(1) < list_length(left),
        }
    }
}
