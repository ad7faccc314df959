//! `std.math`, `std.bits` and `std.numbers`.

use num_bigint::BigInt;
use num_integer::Integer as _;

use super::text::parsed;
use super::{Answer, Group, Saturated};
use crate::operations::arithmetic::finite;
use crate::value::{Crash, Integer, Text};

pub(super) static MATH: Group = primitives! {
    "std.math.";
    "logarithm" "(Float) Float" => |value| finite(f64::ln(value)),
    "logarithm_base_10" "(Float) Float" => |value| finite(f64::log10(value)),
    "logarithm_base_2" "(Float) Float" => |value| finite(f64::log2(value)),
    "exponential" "(Float) Float" => |value| finite(f64::exp(value)),
    "sine" "(Float) Float" => f64::sin,
    "cosine" "(Float) Float" => f64::cos,
    "tangent" "(Float) Float" => f64::tan,
    "arc_sine" "(Float) Float" => |value| finite(f64::asin(value)),
    "arc_cosine" "(Float) Float" => |value| finite(f64::acos(value)),
    "arc_tangent" "(Float) Float" => f64::atan,
    "angle_of" "(Float, Float) Float" => |across, up| f64::atan2(up, across),
    "greatest_common_divisor" "(Integer, Integer) Integer" =>
        combined(|left, right| left.gcd(&right), big_divisor),
};

pub(super) static BITS: Group = primitives! {
    "std.bits.";
    "bit_and" "(Integer, Integer) Integer" => combined(|a, b| a & b, |a, b| a & b),
    "bit_or" "(Integer, Integer) Integer" => combined(|a, b| a | b, |a, b| a | b),
    "bit_xor" "(Integer, Integer) Integer" => combined(|a, b| a ^ b, |a, b| a ^ b),
    "shift_left" "(Integer, Integer) Integer" => shift_left,
    "shift_right" "(Integer, Integer) Integer" => shift_right,
    "count_ones" "(Integer) Integer" => count_ones,
};

pub(super) static NUMBERS: Group = primitives! {
    "std.numbers.";
    "to_base" "(Integer, Integer) Text" => to_base,
    "from_base" "(Text, Integer) Integer ! InvalidNumber" => from_base,
};

/// A function of two Integers, from its small and its big form.
const fn combined(
    small: impl Fn(i128, i128) -> i128 + Copy,
    big: impl Fn(&BigInt, &BigInt) -> BigInt + Copy,
) -> impl Fn(&Integer, &Integer) -> Integer + Copy {
    move |left, right| match (left.to_i128(), right.to_i128()) {
        (Some(left), Some(right)) => small(left, right).into(),
        _ => big(&left.big(), &right.big()).into(),
    }
}

/// num-bigint's binary algorithm takes a step for each bit of the longer number, so divisions first
/// bring the two to a like length.
fn big_divisor(left: &BigInt, right: &BigInt) -> BigInt {
    let (mut long, mut short) = (left.magnitude().clone(), right.magnitude().clone());
    // Numbers with a large common factor, or that differ little, end within a few divisions.
    let mut patience = 8;
    while short.bits() > 0 && (patience > 0 || long.bits() > short.bits() + 64) {
        long %= &short;
        std::mem::swap(&mut long, &mut short);
        patience -= 1;
    }
    long.gcd(&short).into()
}

fn distance(places: Saturated) -> Result<u64, Crash> {
    places.0.try_into().map_err(|_| Crash("the places of a shift must not be negative"))
}

fn shift_left(number: &Integer, places: Saturated) -> Result<Integer, Crash> {
    match distance(places)? {
        places @ ..127 => number.clone().times(&(1i128 << places).into()),
        places => number.shifted_left(places),
    }
}

fn shift_right(number: &Integer, places: Saturated) -> Result<Integer, Crash> {
    let places = distance(places)?;
    Ok(match number.to_i128() {
        Some(small) => (small >> places.min(127)).into(),
        None => (&*number.big() >> places).into(),
    })
}

fn count_ones(number: &Integer) -> i64 {
    match number.to_i128() {
        Some(small) => small.unsigned_abs().count_ones().into(),
        None => number.big().magnitude().count_ones() as i64,
    }
}

fn radix(base: Saturated) -> Result<u32, Crash> {
    if (2..=36).contains(&base.0) {
        Ok(base.0 as u32)
    } else {
        Err(Crash("a base must be from 2 to 36"))
    }
}

fn to_base(number: &Integer, base: Saturated) -> Result<String, Crash> {
    Ok(number.big().to_str_radix(radix(base)?))
}

fn from_base(text: &Text, base: Saturated) -> Answer<Integer> {
    parsed(text, Integer::parse_in_base(text, radix(base)?))
}
