//! The methods of Integer, Decimal and Float.

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::Group;
use crate::operations::arithmetic::finite;
use crate::value::{Crash, Decimal, Integer};

pub(super) static INTEGER: Group = primitives! {
    "std.prelude.Integer.";
    "quotient" "(Integer, Integer) Integer" => Integer::quotient,
    "to_decimal" "(Integer) Decimal" => Decimal::from_integer,
    "to_float" "(Integer) Float" => Integer::to_float,
    "absolute" "(Integer) Integer" => Integer::absolute,
    "at_least" "(Integer, Integer) Integer" => at_least::<Integer>,
    "at_most" "(Integer, Integer) Integer" => at_most::<Integer>,
};

pub(super) static DECIMAL: Group = primitives! {
    "std.prelude.Decimal.";
    "to_float" "(Decimal) Float" => Decimal::to_float,
    "truncated" "(Decimal) Integer" => Decimal::truncated,
    "rounded" "(Decimal, Integer) Decimal" => Decimal::rounded,
    "absolute" "(Decimal) Decimal" => Decimal::absolute,
    "at_least" "(Decimal, Decimal) Decimal" => at_least::<Decimal>,
    "at_most" "(Decimal, Decimal) Decimal" => at_most::<Decimal>,
    "floor" "(Decimal) Integer" => Decimal::floor,
    "ceiling" "(Decimal) Integer" => |number: Decimal| Integer::from(0i64).minus(&number.negated().floor()),
};

pub(super) static FLOAT: Group = primitives! {
    "std.prelude.Float.";
    "to_decimal" "(Float) Decimal" => Decimal::from_float,
    "truncated" "(Float) Integer" => truncated,
    "rounded" "(Float, Integer) Float" => rounded,
    "square_root" "(Float) Float" => square_root,
    "absolute" "(Float) Float" => f64::abs,
    "at_least" "(Float, Float) Float" => at_least::<f64>,
    "at_most" "(Float, Float) Float" => at_most::<f64>,
    "floor" "(Float) Integer" => |float: f64| truncated(float.floor()),
    "ceiling" "(Float) Integer" => |float: f64| truncated(float.ceil()),
};

fn at_least<T: PartialOrd>(number: T, other: T) -> T {
    if other > number { other } else { number }
}

fn at_most<T: PartialOrd>(number: T, other: T) -> T {
    if other < number { other } else { number }
}

fn truncated(float: f64) -> Result<Integer, Crash> {
    if float.abs() < i64::MAX as f64 {
        return Ok((float as i64).into());
    }
    BigInt::from_f64(float).map(Integer::from).ok_or(Crash::FLOAT_NOT_FINITE)
}

fn rounded(float: f64, places: i64) -> Result<f64, Crash> {
    let factor = 10f64.powi(places.clamp(-300, 300) as i32);
    let scaled = float * factor;
    if scaled.is_finite() { finite(scaled.round() / factor) } else { Ok(float) }
}

fn square_root(float: f64) -> Result<f64, Crash> {
    if float < 0.0 { Err(Crash("a negative number has no square root")) } else { Ok(float.sqrt()) }
}
