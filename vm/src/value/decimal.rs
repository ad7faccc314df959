//! Decimals: a coefficient of up to 34 digits, and a scale.
//!
//! Such a coefficient fits an `i128`, and so does nearly every exact result. The others are worked
//! out exactly as a `BigInt`. Either way one rule rounds them: half-even, to 34 digits.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_integer::Integer as _;
use num_traits::{Signed, ToPrimitive, Zero};

use super::handle::confused;
use super::object::{self, layout};
use super::{Crash, Integer, Ref, Value, Word};

const DIGITS: u32 = 34;
/// The powers of ten between which the leading digit lies.
const HIGHEST: i64 = 6144;
const LOWEST: i64 = -6176;

const OUT_OF_RANGE: Crash = Crash("the Decimal result is out of range");

/// Every power of ten that fits an `i128`.
const TENS: [i128; 39] = {
    let mut tens = [1; 39];
    let mut index = 1;
    while index < tens.len() {
        tens[index] = tens[index - 1] * 10;
        index += 1;
    }
    tens
};

/// The number `coefficient / 10^scale`. Equality and order ignore the scale.
#[derive(Clone, Copy, Debug)]
// Objects are aligned to words.
#[repr(C, packed(8))]
pub struct Decimal {
    coefficient: i128,
    scale: i32,
}

impl Ref<'_> {
    #[inline]
    pub fn decimal(self) -> Decimal {
        self.try_decimal().unwrap_or_else(|| confused())
    }

    #[inline]
    pub(super) fn try_decimal(self) -> Option<Decimal> {
        let bits = self.word().0 as i64;
        if self.word().is_small_decimal() {
            return Some(Decimal {
                coefficient: (bits >> 11).into(),
                scale: (bits >> 5 & 63) as i32,
            });
        }
        self.content(layout::DECIMAL).copied()
    }
}

impl From<Decimal> for Value {
    #[inline(always)]
    fn from(decimal: Decimal) -> Value {
        let Decimal { coefficient, scale } = decimal;
        let shifted = (coefficient as i64) << 11;
        if i128::from(shifted >> 11) == coefficient && (0..64).contains(&scale) {
            return Value::immediate(Word(
                shifted as u64 | (scale as u64) << 5 | Word::DECIMAL_MARK,
            ));
        }
        // SAFETY: the object is new.
        unsafe { Value::new(object::boxed(layout::DECIMAL, decimal), false) }
    }
}

#[inline]
fn digits_of(magnitude: u128) -> u32 {
    // 1233 / 4096 is just under log10(2).
    let estimate = ((128 - magnitude.leading_zeros()) * 1233) >> 12;
    estimate + u32::from(magnitude >= TENS[estimate as usize] as u128)
}

/// How many digits to cut from a number of that many bits to leave 36 to 38: enough to round by, and
/// few enough for 128 bits.
fn surplus_digits(bits: u64) -> u32 {
    ((bits.saturating_sub(1) as f64 * std::f64::consts::LOG10_2) as u32).saturating_sub(35)
}

/// `coefficient * 10^places`, if it fits.
#[inline]
fn raised(coefficient: i128, places: u32) -> Option<i128> {
    let ten = *TENS.get(places as usize)?;
    if places <= 18 && i64::try_from(coefficient).is_ok() {
        return Some(i128::from(coefficient as i64) * i128::from(ten as i64));
    }
    coefficient.checked_mul(ten)
}

fn big_ten(places: u32) -> BigInt {
    TENS.get(places as usize).map_or_else(|| BigInt::from(10).pow(places), |&ten| ten.into())
}

/// Division with remainder, in 64 bits when it can be.
#[inline]
fn divided(dividend: u128, divisor: u128) -> (u128, u128) {
    if (dividend | divisor) >> 64 == 0 {
        let (dividend, divisor) = (dividend as u64, divisor as u64);
        return ((dividend / divisor).into(), (dividend % divisor).into());
    }
    let quotient = dividend / divisor;
    (quotient, dividend - quotient * divisor)
}

#[inline]
fn signed(magnitude: u128, is_negative: bool) -> i128 {
    if is_negative { -(magnitude as i128) } else { magnitude as i128 }
}

impl Decimal {
    pub const ZERO: Decimal = Decimal { coefficient: 0, scale: 0 };

    /// The number `coefficient / 10^scale`, rounded if it has too many digits.
    #[inline(always)]
    pub fn new(coefficient: i128, scale: i64) -> Result<Decimal, Crash> {
        if coefficient.unsigned_abs() < TENS[DIGITS as usize] as u128 && scale.abs() < 6000 {
            return Ok(Decimal { coefficient, scale: scale as i32 });
        }
        Decimal::round(coefficient.unsigned_abs(), coefficient < 0, scale, false)
    }

    /// `has_more` says that digits other than 0 were cut off a magnitude of over 34 digits.
    fn round(
        mut magnitude: u128,
        is_negative: bool,
        mut scale: i64,
        has_more: bool,
    ) -> Result<Decimal, Crash> {
        if magnitude == 0 {
            return Ok(Decimal { coefficient: 0, scale: scale.clamp(-HIGHEST, -LOWEST) as i32 });
        }
        let excess = digits_of(magnitude).saturating_sub(DIGITS);
        if excess > 0 {
            let unit = TENS[excess as usize] as u128;
            let (kept, cut) = divided(magnitude, unit);
            let goes_up = cut > unit / 2 || (cut == unit / 2 && (has_more || kept & 1 == 1));
            magnitude = kept + u128::from(goes_up);
            scale -= i64::from(excess);
            if magnitude == TENS[DIGITS as usize] as u128 {
                (magnitude, scale) = (magnitude / 10, scale - 1);
            }
        }
        if !(LOWEST..=HIGHEST).contains(&(i64::from(digits_of(magnitude)) - 1 - scale)) {
            return Err(OUT_OF_RANGE);
        }
        Ok(Decimal { coefficient: signed(magnitude, is_negative), scale: scale as i32 })
    }

    fn from_big(coefficient: &BigInt, scale: i64) -> Result<Decimal, Crash> {
        if let Some(coefficient) = coefficient.to_i128() {
            return Decimal::new(coefficient, scale);
        }
        let cut = surplus_digits(coefficient.bits());
        if i64::from(cut) - scale > HIGHEST {
            return Err(OUT_OF_RANGE);
        }
        let (kept, rest) = coefficient.abs().div_rem(&big_ten(cut));
        let kept = kept.to_u128().expect("at most 38 digits are left");
        Decimal::round(kept, coefficient.is_negative(), scale - i64::from(cut), !rest.is_zero())
    }

    #[inline]
    pub fn from_integer(integer: &Integer) -> Result<Decimal, Crash> {
        match integer.small() {
            Some(small) => Ok(Decimal { coefficient: small.into(), scale: 0 }),
            None => Decimal::from_big(&integer.big(), 0),
        }
    }

    /// The digits of the Float's shortest text.
    pub fn from_float(float: f64) -> Decimal {
        Decimal::parse(&float.to_string(), false).expect("a Float lies within a Decimal's range")
    }

    /// Reads an optional sign and digits with an optional point, then an exponent if one is allowed.
    pub fn parse(text: &str, allows_exponent: bool) -> Option<Decimal> {
        let body = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mut magnitude, mut scale) = (0u128, 0i64);
        let (mut has_digit, mut has_point, mut has_more) = (false, false, false);
        for (index, byte) in body.bytes().enumerate() {
            match byte {
                b'0'..=b'9' if magnitude < TENS[36] as u128 => {
                    magnitude = magnitude * 10 + u128::from(byte - b'0');
                    scale += i64::from(has_point);
                    has_digit = true;
                }
                b'0'..=b'9' => {
                    has_more |= byte != b'0';
                    scale -= i64::from(!has_point);
                }
                b'.' if !has_point => has_point = true,
                b'e' | b'E' if allows_exponent => {
                    let far = i64::MAX / 4;
                    scale -= Integer::parse(&body[index + 1..])?.saturated().clamp(-far, far);
                    break;
                }
                _ => return None,
            }
        }
        has_digit.then(|| Decimal::round(magnitude, text.starts_with('-'), scale, has_more).ok())?
    }

    #[inline]
    fn magnitude(self) -> u128 {
        { self.coefficient }.unsigned_abs()
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.coefficient.to_le_bytes()[..], &self.scale.to_le_bytes()].concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Decimal {
        let coefficient = i128::from_le_bytes(bytes.as_chunks().0[0]);
        Decimal { coefficient, scale: i32::from_le_bytes(bytes.as_chunks().0[4]) }
    }

    #[inline]
    pub fn is_negative(self) -> bool {
        self.coefficient < 0
    }

    #[inline]
    pub fn negated(self) -> Decimal {
        Decimal { coefficient: -self.coefficient, ..self }
    }

    #[inline]
    pub fn absolute(self) -> Decimal {
        if self.is_negative() { self.negated() } else { self }
    }

    /// The coefficient at a scale that is no smaller than its own.
    #[inline(always)]
    fn at_scale(self, scale: i32) -> Option<i128> {
        if scale == self.scale {
            return Some(self.coefficient);
        }
        raised(self.coefficient, scale.abs_diff(self.scale))
    }

    fn big_at_scale(self, scale: i32) -> BigInt {
        big_ten(scale.abs_diff(self.scale)) * self.coefficient
    }

    /// The coefficient and the scale without zeros at the end, which equal Decimals share.
    pub(super) fn reduced(self) -> (i128, i32) {
        let (mut magnitude, mut scale) = (self.magnitude(), self.scale);
        if magnitude == 0 {
            return (0, 0);
        }
        while let (tenth, 0) = divided(magnitude, 10) {
            (magnitude, scale) = (tenth, scale - 1);
        }
        (signed(magnitude, self.is_negative()), scale)
    }

    #[inline(always)]
    pub fn plus(self, other: Decimal) -> Result<Decimal, Crash> {
        let scale = self.scale.max(other.scale);
        let aligned = self.at_scale(scale).zip(other.at_scale(scale));
        match aligned.and_then(|(left, right)| left.checked_add(right)) {
            Some(sum) => Decimal::new(sum, scale.into()),
            None => self.plus_widely(other, scale),
        }
    }

    #[cold]
    fn plus_widely(self, other: Decimal, scale: i32) -> Result<Decimal, Crash> {
        Decimal::from_big(&(self.big_at_scale(scale) + other.big_at_scale(scale)), scale.into())
    }

    #[inline(always)]
    pub fn minus(self, other: Decimal) -> Result<Decimal, Crash> {
        self.plus(other.negated())
    }

    #[inline(always)]
    pub fn times(self, other: Decimal) -> Result<Decimal, Crash> {
        let scale = i64::from(self.scale) + i64::from(other.scale);
        match (i64::try_from(self.coefficient), i64::try_from(other.coefficient)) {
            (Ok(left), Ok(right)) => Decimal::new(i128::from(left) * i128::from(right), scale),
            _ => self.times_widely(other, scale),
        }
    }

    /// Multiplies in 256 bits, since interest compounds at full precision.
    #[inline(never)]
    fn times_widely(self, other: Decimal, scale: i64) -> Result<Decimal, Crash> {
        let (mut low, mut high) = self.magnitude().carrying_mul(other.magnitude(), 0);
        let bits = if high == 0 { 128 - low.leading_zeros() } else { 256 - high.leading_zeros() };
        let cut = surplus_digits(bits.into());
        let (mut left, mut has_more) = (cut, false);
        while left > 0 {
            let step = left.min(19);
            let unit = TENS[step as usize] as u128;
            let (top, rest) = divided(high, unit);
            let (middle, rest) = divided(rest << 64 | low >> 64, unit);
            let (bottom, rest) = divided(rest << 64 | u128::from(low as u64), unit);
            (high, low, left) = (top, middle << 64 | bottom, left - step);
            has_more |= rest != 0;
        }
        let is_negative = self.is_negative() != other.is_negative();
        Decimal::round(low, is_negative, scale - i64::from(cut), has_more)
    }

    /// Long division, as many digits at a time as 128 bits hold.
    pub fn divided_by(self, other: Decimal) -> Result<Decimal, Crash> {
        let divisor = other.magnitude();
        if divisor == 0 {
            return Err(Crash::DIVISION_BY_ZERO);
        }
        let ideal = i64::from(self.scale) - i64::from(other.scale);
        let (mut quotient, mut rest) = divided(self.magnitude(), divisor);
        let mut scale = ideal;
        // A short first step settles most quotients that end, in 64 bits.
        let mut stride = 4;
        while rest != 0 && digits_of(quotient) <= DIGITS {
            let step = stride.min(DIGITS + 1 - digits_of(quotient));
            let ten = TENS[step as usize] as u128;
            let (digits, left) = divided(rest * ten, divisor);
            (quotient, rest, scale) = (quotient * ten + digits, left, scale + i64::from(step));
            stride = 38 - digits_of(divisor);
        }
        while rest == 0
            && scale > ideal
            && let (tenth, 0) = divided(quotient, 10)
        {
            (quotient, scale) = (tenth, scale - 1);
        }
        Decimal::round(quotient, self.is_negative() != other.is_negative(), scale, rest != 0)
    }

    /// Has the sign of `self`, and is exact however large the quotient.
    pub fn remainder(self, other: Decimal) -> Result<Decimal, Crash> {
        if other.magnitude() == 0 {
            return Err(Crash::DIVISION_BY_ZERO);
        }
        let scale = self.scale.max(other.scale);
        match self.at_scale(scale).zip(other.at_scale(scale)) {
            Some((left, right)) => Decimal::new(left % right, scale.into()),
            None => {
                let rest = self.big_at_scale(scale) % other.big_at_scale(scale);
                Decimal::from_big(&rest, scale.into())
            }
        }
    }

    /// Multiplies repeatedly, rounding each product.
    pub fn power(self, exponent: &Integer) -> Result<Decimal, Crash> {
        let one = Decimal { coefficient: 1, scale: 0 };
        (0..exponent.as_exponent()?).try_fold(one, |product, _| product.times(self))
    }

    /// To exactly that many places, half away from zero.
    #[inline(always)]
    pub fn rounded(self, places: i64) -> Result<Decimal, Crash> {
        const TOO_MANY: Crash = Crash("a Decimal cannot hold that many places: it has 34 digits");
        if places > -LOWEST + i64::from(DIGITS) {
            return Err(TOO_MANY);
        }
        let places = places.max(-2 * HIGHEST) as i32;
        if places >= self.scale {
            let padded = if self.magnitude() == 0 { Some(0) } else { self.at_scale(places) };
            let padded = padded.filter(|it| it.unsigned_abs() < TENS[DIGITS as usize] as u128);
            return Decimal::new(padded.ok_or(TOO_MANY)?, places.into());
        }
        let kept = TENS.get(places.abs_diff(self.scale) as usize).map_or(0, |&unit| {
            let (kept, cut) = divided(self.magnitude(), unit as u128);
            kept + u128::from(cut >= unit as u128 / 2)
        });
        Decimal::new(signed(kept, self.is_negative()), places.into())
    }

    /// Toward zero.
    pub fn truncated(self) -> Integer {
        if self.scale <= 0 {
            return self.at_scale(0).map_or_else(|| self.big_at_scale(0).into(), Integer::from);
        }
        let unit = TENS.get(self.scale as usize);
        let whole = unit.map_or(0, |&unit| divided(self.magnitude(), unit as u128).0);
        signed(whole, self.is_negative()).into()
    }

    /// Toward minus infinity.
    pub fn floor(self) -> Integer {
        let has_fraction = self.reduced().1 > 0;
        self.truncated().minus(&i64::from(self.is_negative() && has_fraction).into())
    }

    /// The nearest Float.
    pub fn to_float(self) -> Result<f64, Crash> {
        let Decimal { coefficient, scale } = self;
        // Both operands are then exact, so the division rounds only once.
        if self.magnitude() < 1 << 53 && (0..=18).contains(&scale) {
            return Ok(coefficient as i64 as f64 / TENS[scale as usize] as i64 as f64);
        }
        let float = format!("{coefficient}e{}", -scale).parse::<f64>().ok();
        float.filter(|it| it.is_finite()).ok_or(Crash("this Decimal is too large for a Float"))
    }

    /// Appends plain digits with as many places as the scale.
    pub fn write(self, out: &mut String) {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(self.magnitude()) {
            Ok(narrow) => buffer.format(narrow),
            Err(_) => buffer.format(self.magnitude()),
        };
        if self.is_negative() {
            out.push('-');
        }
        let places = self.scale.unsigned_abs() as usize;
        if self.scale <= 0 {
            out.push_str(digits);
            out.extend(std::iter::repeat_n('0', if self.magnitude() == 0 { 0 } else { places }));
            return;
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        out.push_str(if whole.is_empty() { "0" } else { whole });
        out.push('.');
        out.extend(std::iter::repeat_n('0', places - fraction.len()));
        out.push_str(fraction);
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = String::new();
        self.write(&mut text);
        formatter.pad(&text)
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Decimal) -> Ordering {
        let scale = self.scale.max(other.scale);
        // A coefficient that no longer fits at the common scale is zero, or beyond the other.
        let aligned = |it: &Decimal| {
            it.at_scale(scale).unwrap_or_else(|| { it.coefficient }.signum() * i128::MAX)
        };
        aligned(self).cmp(&aligned(other))
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Decimal) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}
