//! The 64 bits that hold any value.
//!
//! | Low bits | Meaning |
//! |---|---|
//! | `0` | an Integer `n << 1`; also a Boolean, a variant without fields and a function, by index |
//! | `01` | an object's address plus 1 |
//! | `00011` | a Text of up to 7 bytes: the bytes from the top down, the length in bits 5 to 7 |
//! | `00111` | a Decimal: the scale in bits 5 to 10, the signed coefficient above |
//! | all ones | `nothing` |
//!
//! A Float is its raw bits, so only its type or its container can tell it from the above: such a
//! word is *raw*, and any other is *counted*. An Integer, a Text or a Decimal that fits the word is
//! always in it.

use super::object::{self, Header};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word(pub u64);

impl Word {
    /// As a Float this is a NaN, which no program can make.
    pub const NOTHING: Word = Word(-1i64 as u64);
    /// What a call returns in place of a value when it fails.
    pub const FAILED: Word = Word(-5i64 as u64);
    /// What a call returns in place of a value when the run or the task stops.
    pub const STOPPED: Word = Word(-9i64 as u64);
    pub const FALSE: Word = Word::small(0);
    pub const TRUE: Word = Word::small(1);
    /// What a function without a result returns.
    pub const UNIT: Word = Word(0);
    pub const EMPTY_TEXT: Word = Word(Self::TEXT_MARK);

    /// Selects the low bits that mark a short Text or a small Decimal.
    pub const MARK_MASK: u64 = 0b11111;
    pub const TEXT_MARK: u64 = 0b00011;
    pub const DECIMAL_MARK: u64 = 0b00111;

    /// An Integer that is known to fit 63 bits.
    #[inline]
    pub const fn small(number: i64) -> Word {
        Word((number << 1) as u64)
    }

    #[inline]
    pub fn try_small(number: i64) -> Option<Word> {
        number.checked_mul(2).map(|doubled| Word(doubled as u64))
    }

    #[inline]
    pub const fn boolean(truth: bool) -> Word {
        Word::small(truth as i64)
    }

    #[inline]
    pub const fn float(number: f64) -> Word {
        Word(number.to_bits())
    }

    #[inline]
    pub const fn is_small(self) -> bool {
        self.0 & 1 == 0
    }

    #[inline]
    pub const fn is_pointer(self) -> bool {
        self.0 & 3 == 1
    }

    #[inline]
    pub const fn is_short_text(self) -> bool {
        self.0 & Self::MARK_MASK == Self::TEXT_MARK
    }

    #[inline]
    pub const fn is_small_decimal(self) -> bool {
        self.0 & Self::MARK_MASK == Self::DECIMAL_MARK
    }

    #[inline]
    pub const fn as_small(self) -> i64 {
        self.0 as i64 >> 1
    }

    #[inline]
    pub const fn as_float(self) -> f64 {
        f64::from_bits(self.0)
    }

    #[inline]
    pub fn from_address<T>(object: *mut T) -> Word {
        Word(object as u64 + 1)
    }

    /// The address of a pointer's object.
    #[inline]
    pub fn address<T>(self) -> *mut T {
        self.0.wrapping_sub(1) as *mut T
    }

    /// Adds a holder.
    ///
    /// # Safety
    /// The word is counted, and alive.
    #[inline]
    pub unsafe fn retain(self) -> Word {
        if self.is_pointer() {
            // SAFETY: a live pointer's object starts with a header.
            unsafe { (*self.address::<Header>()).count += 1 };
        }
        self
    }

    /// Takes a holder away, and frees the value with its last.
    ///
    /// # Safety
    /// The word is counted, and the caller gives up a count of its own.
    #[inline]
    pub unsafe fn release(self) {
        // SAFETY: the caller's count is given up, and nobody else holds the object when it is freed.
        unsafe {
            if self.give_up() {
                object::destroy(self);
            }
        }
    }

    /// Lowers the count, unless it is the last: then the caller must free the object.
    #[inline]
    pub(super) unsafe fn give_up(self) -> bool {
        if !self.is_pointer() {
            return false;
        }
        // SAFETY: the caller holds a count of the object.
        let header = unsafe { &mut *self.address::<Header>() };
        if header.count == 1 {
            return true;
        }
        header.count -= 1;
        false
    }

    /// Whether the word is an object with one holder.
    ///
    /// # Safety
    /// The word is counted, and alive.
    #[inline]
    pub unsafe fn is_unique(self) -> bool {
        // SAFETY: a live pointer's object starts with a header.
        self.is_pointer() && unsafe { (*self.address::<Header>()).count == 1 }
    }

    /// A cell with one holder, whose `size` slots the caller fills before anything reads them.
    #[inline]
    pub fn new_cell(variant: u16, size: u8, counted: u8) -> Word {
        Word::from_address(object::allocate::<Header>(variant, usize::from(size), counted))
    }

    /// The first slot of a cell.
    #[inline]
    pub fn slots(self) -> *mut Word {
        self.address::<Word>().wrapping_add(1)
    }

    /// The index of a variant, with fields or without.
    ///
    /// # Safety
    /// The word is a live record or variant.
    #[inline]
    pub unsafe fn variant(self) -> usize {
        if self.is_small() {
            return self.as_small() as usize;
        }
        // SAFETY: a variant that is no Integer is a cell.
        usize::from(unsafe { (*self.address::<Header>()).tag })
    }

    /// Frees a cell without releasing its fields.
    ///
    /// # Safety
    /// The caller is the only holder, and has moved the counted fields out.
    #[inline]
    pub unsafe fn free_cell(self) {
        // SAFETY: nobody else can reach the cell.
        unsafe { object::free(self.address()) }
    }

    /// A cell with the same fields and one holder. The original keeps its count.
    ///
    /// # Safety
    /// The word is a live cell.
    #[inline]
    pub unsafe fn copy_cell(self) -> Word {
        // SAFETY: both cells have `size` slots, of which the first `counted` are counted.
        unsafe {
            let Header { tag, size, counted, .. } = *self.address::<Header>();
            let copy = Word::new_cell(tag, size, counted);
            for slot in 0..usize::from(size) {
                let field = *self.slots().add(slot);
                let field = if slot < usize::from(counted) { field.retain() } else { field };
                copy.slots().add(slot).write(field);
            }
            copy
        }
    }
}
