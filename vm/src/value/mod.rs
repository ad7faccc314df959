//! Values, and all the `unsafe` about their layout.
//!
//! A value is one [`Word`]. What does not fit the word is an object on the heap, with a count of
//! its holders. Values are immutable and have no cycles, so counting is exact, and an object that
//! is held once may be changed in place without anyone noticing.
//!
//! The engines work on bare words and count by hand. Everything else uses handles, which count
//! for themselves: [`Value`] owns a value of any type and [`Ref`] borrows one; [`Integer`],
//! [`Text`], [`Bytes`], [`List`] and [`Map`] own a value of their kind. Asking a value to be a kind
//! that it is not is a bug of ours, and panics.

mod allocator;
mod ascii;
mod buffer;
mod bytes;
mod casing;
mod cycles;
mod decimal;
mod draft;
mod equality;
mod flat;
mod handle;
mod heap;
mod integer;
mod items;
mod joining;
mod list;
mod map;
mod milestones;
mod object;
mod text;
mod wide;
mod word;

pub use bytes::Bytes;
pub use decimal::Decimal;
pub use draft::Draft;
pub use flat::{Flat, Reader, Writer};
pub use handle::{Borrowed, Handle, Ref, Resource, Value};
pub use heap::{Heap, out_of_memory};
pub use integer::Integer;
pub use items::Items;
pub use list::List;
pub use map::{Entries, Map};
pub use object::{destroy, layout};
pub use text::{Text, is_same};
pub use word::Word;

/// Why an operation on values has no result. It never quotes a value, which might be guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crash(pub &'static str);

impl Crash {
    pub const DIVISION_BY_ZERO: Crash = Crash("division by zero");
    pub const INTEGER_TOO_LARGE: Crash = Crash("this Integer is too large for the operation");
    pub const FLOAT_NOT_FINITE: Crash = Crash("the Float result is not finite");
}

/// The most memory that one Text, Bytes or List may take.
pub const MAX_BYTES: usize = 1 << 31;

/// Refuses a result of that many bytes before it is allocated.
#[inline]
pub fn check_size(bytes: usize) -> Result<usize, Crash> {
    if bytes > MAX_BYTES {
        return Err(Crash("the result is too large for memory: one value holds at most 2 GiB"));
    }
    Ok(bytes)
}
