//! Integers of up to 128 bits and a sign. Hashes and random numbers live here, just beyond the word,
//! and need no `BigInt`.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;

/// Zero is not negative. An operation gives `None` when its result does not fit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
// Objects are aligned to words.
#[repr(C, packed(8))]
pub(super) struct Wide {
    pub magnitude: u128,
    pub is_negative: bool,
}

impl Wide {
    #[inline]
    pub fn new(magnitude: u128, is_negative: bool) -> Wide {
        Wide { magnitude, is_negative: is_negative && magnitude != 0 }
    }

    pub fn from_big(number: &BigInt) -> Option<Wide> {
        let magnitude = (number.bits() <= 128).then(|| number.magnitude().to_u128())??;
        Some(Wide::new(magnitude, number.sign() == Sign::Minus))
    }

    pub fn to_big(self) -> BigInt {
        let magnitude = BigInt::from(self.magnitude);
        if self.is_negative { -magnitude } else { magnitude }
    }

    #[inline]
    pub fn to_i128(self) -> Option<i128> {
        i128::try_from(self.magnitude).ok().map(|it| if self.is_negative { -it } else { it })
    }

    #[inline]
    pub fn plus(self, other: Wide) -> Option<Wide> {
        let (left, right) = (self.magnitude, other.magnitude);
        if self.is_negative == other.is_negative {
            return Some(Wide::new(left.checked_add(right)?, self.is_negative));
        }
        Some(Wide::new(left.abs_diff(right), self.is_negative == (left > right)))
    }

    #[inline]
    pub fn minus(self, other: Wide) -> Option<Wide> {
        self.plus(Wide::new(other.magnitude, !other.is_negative))
    }

    #[inline]
    pub fn times(self, other: Wide) -> Option<Wide> {
        let product = { self.magnitude }.checked_mul(other.magnitude)?;
        Some(Wide::new(product, self.is_negative != other.is_negative))
    }

    #[inline]
    pub fn quotient(self, other: Wide) -> Option<Wide> {
        let quotient = { self.magnitude }.checked_div(other.magnitude)?;
        Some(Wide::new(quotient, self.is_negative != other.is_negative))
    }

    #[inline]
    pub fn remainder(self, other: Wide) -> Option<Wide> {
        let (left, right) = (self.magnitude, other.magnitude);
        let rest =
            if right.is_power_of_two() { left & (right - 1) } else { left.checked_rem(right)? };
        Some(Wide::new(rest, self.is_negative))
    }

    #[inline]
    pub fn compare(self, other: Wide) -> Ordering {
        let by_size = { self.magnitude }.cmp(&{ other.magnitude });
        let by_sign = other.is_negative.cmp(&self.is_negative);
        by_sign.then(if self.is_negative { by_size.reverse() } else { by_size })
    }
}

impl From<i128> for Wide {
    #[inline]
    fn from(number: i128) -> Wide {
        Wide { magnitude: number.unsigned_abs(), is_negative: number < 0 }
    }
}
