//! Integers of any size: 63 bits in the word, 128 in a [`Wide`], and a `BigInt` beyond. Each is
//! always in the first form that holds it.

use std::borrow::Cow;
use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use num_traits::{Signed, ToPrimitive};

use super::draft::{put, put_word};
use super::handle::Counted;
use super::joining::spelling;
use super::object::{self, layout};
use super::wide::Wide;
use super::{Borrowed, Crash, Handle, Ref, Word};

/// About twenty million digits. Beyond that one multiplication takes minutes.
const MAX_BITS: u64 = 1 << 26;
const MAX_EXPONENT: i64 = 1_000_000;

/// An owned Integer. Arithmetic reuses the digits of a left operand that is held once.
#[derive(Clone)]
pub struct Integer(Counted);

impl Handle for Integer {
    #[inline]
    fn accepts(value: Ref<'_>) -> bool {
        (!value.is_raw() && value.word().is_small())
            || value.has_tag(layout::WIDE)
            || value.has_tag(layout::INTEGER)
    }

    #[inline]
    unsafe fn from_word(word: Word) -> Integer {
        Integer(unsafe { Counted::new(word) })
    }

    #[inline]
    fn view(&self) -> Ref<'_> {
        self.0.view()
    }
}

impl<'a> Ref<'a> {
    #[inline]
    pub fn integer(self) -> Borrowed<'a, Integer> {
        self.cast()
    }
}

fn check_bits(bits: u64) -> Result<(), Crash> {
    if bits > MAX_BITS {
        return Err(Crash("the Integer result is too large: it may have twenty million digits"));
    }
    Ok(())
}

/// Applies an operator to two `BigInt`s, in place where it can.
macro_rules! operate {
    ($left:ident $operator:tt $assign:tt $right:ident) => {{
        let mut left = $left;
        match (left.digits_mut(), $right.small()) {
            (Some(digits), Some(right)) => {
                *digits $assign right;
                left.normalized()
            }
            (Some(digits), None) => {
                *digits $assign &*$right.big();
                left.normalized()
            }
            (None, Some(right)) => Integer::from(&*left.big() $operator right),
            (None, None) => Integer::from(&*left.big() $operator &*$right.big()),
        }
    }};
}

impl Integer {
    /// The value, when it is in the word.
    #[inline]
    pub fn small(&self) -> Option<i64> {
        let word = self.0.word();
        word.is_small().then(|| word.as_small())
    }

    #[inline]
    fn digits(&self) -> Option<&BigInt> {
        self.view().content(layout::INTEGER)
    }

    #[inline(always)]
    fn wide(&self) -> Option<Wide> {
        match self.small() {
            Some(small) => Some(i128::from(small).into()),
            None => self.view().content(layout::WIDE).copied(),
        }
    }

    fn digits_mut(&mut self) -> Option<&mut BigInt> {
        self.digits()?;
        // SAFETY: `self` is the only holder of the object, which holds a `BigInt`.
        self.0.is_unique().then(|| unsafe { &mut *object::content(self.0.word()) })
    }

    /// Moves a result that was computed in place into a smaller form, if it fits one.
    fn normalized(self) -> Integer {
        self.digits().and_then(Wide::from_big).map_or(self, Integer::from)
    }

    pub fn big(&self) -> Cow<'_, BigInt> {
        match self.wide() {
            Some(wide) => Cow::Owned(wide.to_big()),
            None => Cow::Borrowed(self.digits().expect("an Integer has one of three forms")),
        }
    }

    #[inline]
    pub fn to_i128(&self) -> Option<i128> {
        self.wide()?.to_i128()
    }

    #[inline]
    pub fn to_i64(&self) -> Result<i64, Crash> {
        self.small().or_else(|| self.to_i128()?.try_into().ok()).ok_or(Crash::INTEGER_TOO_LARGE)
    }

    /// The nearest value of 64 bits.
    #[inline(always)]
    pub fn saturated(&self) -> i64 {
        self.small().unwrap_or_else(|| self.saturated_object())
    }

    #[cold]
    fn saturated_object(&self) -> i64 {
        self.to_i64().unwrap_or_else(|_| if self.is_negative() { i64::MIN } else { i64::MAX })
    }

    #[inline]
    pub fn is_negative(&self) -> bool {
        self.wide().map_or_else(|| self.big().is_negative(), |wide| wide.is_negative)
    }

    fn bits(&self) -> u64 {
        let used = |wide: Wide| (128 - { wide.magnitude }.leading_zeros()).into();
        self.wide().map_or_else(|| self.big().bits(), used)
    }

    #[inline]
    pub fn to_float(&self) -> Result<f64, Crash> {
        let float = self.small().map(|it| it as f64).or_else(|| self.big().to_f64());
        float.filter(|it| it.is_finite()).ok_or(Crash("this Integer is too large for a Float"))
    }

    /// The result of an operation, if it and both operands fit 128 bits.
    #[inline(always)]
    fn widely(
        &self,
        other: &Integer,
        operation: fn(Wide, Wide) -> Option<Wide>,
    ) -> Option<Integer> {
        operation(self.wide()?, other.wide()?).map(Integer::from)
    }

    pub fn plus(self, other: &Integer) -> Integer {
        self.widely(other, Wide::plus).unwrap_or_else(|| operate!(self + += other))
    }

    pub fn minus(self, other: &Integer) -> Integer {
        self.widely(other, Wide::minus).unwrap_or_else(|| operate!(self - -= other))
    }

    pub fn times(self, other: &Integer) -> Result<Integer, Crash> {
        if let Some(product) = self.widely(other, Wide::times) {
            return Ok(product);
        }
        check_bits(self.bits() + other.bits())?;
        if self.small().is_some() {
            let (left, right) = (other.clone(), &self);
            return Ok(operate!(left * *= right));
        }
        Ok(operate!(self * *= other))
    }

    /// Rounds toward zero.
    pub fn quotient(self, other: &Integer) -> Result<Integer, Crash> {
        other.check_divisor()?;
        let estimate = || short_quotient(self.digits()?, other.digits()?).map(Integer::from);
        let quotient = self.widely(other, Wide::quotient).or_else(estimate);
        Ok(quotient.unwrap_or_else(|| operate!(self / /= other)))
    }

    /// Has the sign of `self`.
    pub fn remainder(self, other: &Integer) -> Result<Integer, Crash> {
        other.check_divisor()?;
        let by_word = || Some(short_remainder(self.digits()?, other.small()?).into());
        let rest = self.widely(other, Wide::remainder).or_else(by_word);
        Ok(rest.unwrap_or_else(|| operate!(self % %= other)))
    }

    fn check_divisor(&self) -> Result<(), Crash> {
        if self.small() == Some(0) { Err(Crash::DIVISION_BY_ZERO) } else { Ok(()) }
    }

    /// The exponent of an Integer or a Decimal power.
    #[inline]
    pub fn as_exponent(&self) -> Result<u32, Crash> {
        let exponent = self.small().filter(|it| (0..=MAX_EXPONENT).contains(it));
        exponent.map(|it| it as u32).ok_or(Crash("an exponent must be between 0 and one million"))
    }

    #[inline]
    pub fn power(&self, exponent: &Integer) -> Result<Integer, Crash> {
        let exponent = exponent.as_exponent()?;
        match self.small().and_then(|base| base.checked_pow(exponent)) {
            Some(result) => Ok(result.into()),
            None => self.large_power(exponent),
        }
    }

    fn large_power(&self, exponent: u32) -> Result<Integer, Crash> {
        if let Some(result) = self.to_i128().and_then(|base| base.checked_pow(exponent)) {
            return Ok(result.into());
        }
        check_bits(self.bits().saturating_sub(1) * u64::from(exponent))?;
        Ok(self.big().pow(exponent).into())
    }

    /// Multiplies by a power of two.
    pub fn shifted_left(&self, bits: u64) -> Result<Integer, Crash> {
        check_bits(self.bits().saturating_add(bits))?;
        Ok((&*self.big() << bits).into())
    }

    pub fn absolute(self) -> Integer {
        if self.is_negative() { Integer::from(0i64).minus(&self) } else { self }
    }

    /// Reads an optional sign and ASCII digits.
    #[inline]
    pub fn parse(text: &str) -> Option<Integer> {
        Integer::parse_in_base(text, 10)
    }

    /// The base is from 2 to 36.
    #[inline]
    pub fn parse_in_base(text: &str, base: u32) -> Option<Integer> {
        i64::from_str_radix(text, base).map(Integer::from).ok().or_else(|| parse_big(text, base))
    }

    /// Appends the digits.
    #[inline]
    pub fn write(&self, out: &mut String) {
        match spelling(self.0.word()) {
            // SAFETY: digits are whole characters.
            Some((digits, length)) => unsafe { put_word(out, digits, length) },
            None => self.write_long(out),
        }
    }

    fn write_long(&self, out: &mut String) {
        match self.to_i64() {
            Ok(number) => put(out, itoa::Buffer::new().format(number)),
            Err(_) => out.push_str(&self.big().to_string()),
        }
    }
}

/// The quotient of two numbers of about one size, when their leading bits settle it.
fn short_quotient(dividend: &BigInt, divisor: &BigInt) -> Option<i128> {
    let cut = divisor.bits().checked_sub(64).filter(|_| dividend.bits() < divisor.bits() + 60)?;
    let leading = |number: &BigInt| (number.magnitude() >> cut).to_i128();
    let (top, bottom) = (leading(dividend)?, leading(divisor)?);
    let quotient = Some(top / bottom).filter(|&highest| highest == top / (bottom + 1))?;
    Some(if dividend.sign() == divisor.sign() { quotient } else { -quotient })
}

/// The remainder by a divisor of 63 bits, without the quotient and its division for each digit.
fn short_remainder(dividend: &BigInt, divisor: i64) -> i64 {
    let modulus = u128::from(divisor.unsigned_abs());
    // What one and two places are worth. Both are below 2^62, so the sum below fits.
    let one = ((1 << 64) % modulus) as u64;
    let two = ((u128::from(one) << 64) % modulus) as u64;
    let congruent = dividend.iter_u64_digits().rev().fold(0, |sum: u128, digit| {
        (sum >> 64) * u128::from(two) + u128::from(sum as u64) * u128::from(one) + u128::from(digit)
    });
    let rest = (congruent % modulus) as i64;
    if dividend.is_negative() { -rest } else { rest }
}

#[inline(never)]
fn parse_big(text: &str, base: u32) -> Option<Integer> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes();
    if digits.is_empty() || !digits.iter().all(|&byte| char::from(byte).is_digit(base)) {
        return None;
    }
    check_bits(digits.len() as u64 * u64::from(base.ilog2())).ok()?;
    let number = parse_digits(digits, base);
    Some(Integer::from(if text.starts_with('-') { -number } else { number }))
}

/// By halves, since `BigInt`'s own parser takes quadratic time.
fn parse_digits(digits: &[u8], base: u32) -> BigInt {
    if digits.len() <= 4096 {
        return BigInt::parse_bytes(digits, base).expect("the digits were checked");
    }
    let (high, low) = digits.split_at(digits.len() / 2);
    parse_digits(high, base) * BigInt::from(base).pow(low.len() as u32) + parse_digits(low, base)
}

impl From<i64> for Integer {
    #[inline]
    fn from(number: i64) -> Integer {
        let word = Word::try_small(number).unwrap_or_else(|| on_heap(i128::from(number).into()));
        // SAFETY: the word is an Integer, and new if it is an object.
        unsafe { Integer::from_word(word) }
    }
}

impl From<i128> for Integer {
    #[inline]
    fn from(number: i128) -> Integer {
        Wide::from(number).into()
    }
}

impl From<Wide> for Integer {
    #[inline]
    fn from(number: Wide) -> Integer {
        let small = number.to_i128().and_then(|it| Word::try_small(it.try_into().ok()?));
        // SAFETY: the word is an Integer, and new if it is an object.
        unsafe { Integer::from_word(small.unwrap_or_else(|| on_heap(number))) }
    }
}

impl From<BigInt> for Integer {
    fn from(number: BigInt) -> Integer {
        match Wide::from_big(&number) {
            Some(wide) => wide.into(),
            // SAFETY: the object is new.
            None => unsafe { Integer::from_word(object::boxed(layout::INTEGER, number)) },
        }
    }
}

#[inline(never)]
fn on_heap(number: Wide) -> Word {
    object::boxed(layout::WIDE, number)
}

impl Ord for Integer {
    #[inline]
    fn cmp(&self, other: &Integer) -> Ordering {
        if let (Some(left), Some(right)) = (self.small(), other.small()) {
            return left.cmp(&right);
        }
        match (self.wide(), other.wide()) {
            (Some(left), Some(right)) => left.compare(right),
            (None, None) => self.digits().cmp(&other.digits()),
            (None, _) => self.big().sign().cmp(&Sign::NoSign),
            (_, None) => Sign::NoSign.cmp(&other.big().sign()),
        }
    }
}

impl PartialOrd for Integer {
    #[inline]
    fn partial_cmp(&self, other: &Integer) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Integer {
    fn eq(&self, other: &Integer) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Integer {}
