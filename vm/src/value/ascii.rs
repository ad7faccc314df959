//! Changes to ASCII texts, eight bytes at a time. Each gives `None` for any other text.

use super::text::{MAX_INLINE, MAX_SHORT};
use super::{Handle, Text, Word};

const ONES: u64 = 0x0101_0101_0101_0101;

/// Flips the bits of `flip` in each ASCII byte from `first` to `last`.
#[inline(always)]
fn flip_between(bytes: u64, first: u8, last: u8, flip: u8) -> u64 {
    let reaches = |bound: u8| bytes + ONES * u64::from(0x80 - bound);
    bytes ^ (((reaches(first) & !reaches(last + 1)) >> 7 & ONES) * u64::from(flip))
}

#[inline(always)]
fn eight_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(*bytes[offset..].first_chunk().expect("eight bytes are left"))
}

impl Text {
    #[inline(always)]
    pub(super) fn ascii_lower(&self) -> Option<Text> {
        self.flipped(b'A', b'Z', b' ')
    }

    #[inline(always)]
    pub(super) fn ascii_upper(&self) -> Option<Text> {
        self.flipped(b'a', b'z', b' ')
    }

    /// With one ASCII byte in place of another.
    #[inline]
    pub fn ascii_replaced(&self, old: u8, new: u8) -> Option<Text> {
        if (old | new).is_ascii() { self.flipped(old, old, old ^ new) } else { None }
    }

    #[inline]
    pub fn ascii_reversed(&self) -> Option<Text> {
        let (bytes, length) = (self.as_bytes(), self.len());
        let short = |bytes: u64| (bytes.swap_bytes() << 8) << (56 - 8 * length);
        self.rewritten(short, move |offset| eight_at(bytes, length - 8 - offset).swap_bytes())
    }

    #[inline(always)]
    fn flipped(&self, first: u8, last: u8, flip: u8) -> Option<Text> {
        let (bytes, change) = (self.as_bytes(), move |it| flip_between(it, first, last, flip));
        self.rewritten(change, move |offset| change(eight_at(bytes, offset)))
    }

    /// An ASCII text of the same length. `short` changes the bytes of a word, and `long` gives the
    /// eight from an offset on.
    #[inline(always)]
    fn rewritten(&self, short: impl Fn(u64) -> u64, long: impl Fn(usize) -> u64) -> Option<Text> {
        let length = self.len();
        if !self.is_ascii() {
            return None;
        }
        // SAFETY: the callers make ASCII of ASCII, and the stores cover the new text exactly.
        unsafe {
            if length <= MAX_SHORT {
                let word = self.view().word().0;
                let bytes = short(word & !0xFF) & !(u64::MAX >> (8 * length));
                return Some(Text::from_word(Word(bytes | word & 0xFF)));
            }
            let fill = move |data: *mut u8| {
                let store = |offset| data.add(offset).cast::<u64>().write_unaligned(long(offset));
                (0..(length - 1) / 8).for_each(|index| store(8 * index));
                store(length - 8);
            };
            if length <= MAX_INLINE {
                return Some(Text::filled(length, length, length, fill));
            }
            let mut bytes = Vec::with_capacity(length);
            fill(bytes.as_mut_ptr());
            bytes.set_len(length);
            Some(Text::adopt(String::from_utf8_unchecked(bytes), length))
        }
    }
}
