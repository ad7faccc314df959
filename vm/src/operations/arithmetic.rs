//! The six operators on the three types of number.

use std::cmp::Ordering;

use crate::value::{Crash, Handle, Integer, Ref, Value, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Of Integers, `quotient`.
    Divide,
    Remainder,
    Power,
}

/// `left` is *consumed*, so that its digits are reused when nothing else holds them.
///
/// # Safety
/// Both words are live Integers.
#[inline(always)]
pub unsafe fn integer(operator: Operator, left: Word, right: Word) -> Result<Word, Crash> {
    let (left, right) = unsafe { (Integer::from_word(left), Ref::new(right, false).integer()) };
    let result = match operator {
        Operator::Add => left.plus(&right),
        Operator::Subtract => left.minus(&right),
        Operator::Multiply => left.times(&right)?,
        Operator::Divide => left.quotient(&right)?,
        Operator::Remainder => left.remainder(&right)?,
        Operator::Power => left.power(&right)?,
    };
    Ok(result.into_word())
}

/// `left` is *consumed*, as for Integers.
///
/// # Safety
/// Both words are live Decimals, but for the exponent of a power, which is an Integer.
#[inline(always)]
pub unsafe fn decimal(operator: Operator, left: Word, right: Word) -> Result<Word, Crash> {
    let (left, right) =
        unsafe { (Value::new(left, false).view().decimal(), Ref::new(right, false)) };
    let result = match operator {
        Operator::Add => left.plus(right.decimal()),
        Operator::Subtract => left.minus(right.decimal()),
        Operator::Multiply => left.times(right.decimal()),
        Operator::Divide => left.divided_by(right.decimal()),
        Operator::Remainder => left.remainder(right.decimal()),
        Operator::Power => left.power(&right.integer()),
    };
    Ok(Value::from(result?).into_word())
}

#[inline]
pub fn float(operator: Operator, left: f64, right: f64) -> Result<f64, Crash> {
    finite(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Remainder if right == 0.0 => {
            return Err(Crash::DIVISION_BY_ZERO);
        }
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
        // The loader makes a product of this when it sees the exponent.
        Operator::Power if right == 2.0 => left * left,
        Operator::Power => left.powf(right),
    })
}

#[inline]
pub fn finite(float: f64) -> Result<f64, Crash> {
    if float.is_finite() { Ok(float) } else { Err(Crash::FLOAT_NOT_FINITE) }
}

/// # Safety
/// Both words are live Integers.
#[inline]
pub unsafe fn compare_integers(left: Word, right: Word) -> Ordering {
    unsafe { Ref::new(left, false).integer().cmp(&Ref::new(right, false).integer()) }
}

/// # Safety
/// Both words are live Decimals.
#[inline]
pub unsafe fn compare_decimals(left: Word, right: Word) -> Ordering {
    unsafe { Ref::new(left, false).decimal().cmp(&Ref::new(right, false).decimal()) }
}
