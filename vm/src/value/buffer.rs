//! The memory that long lists and texts share with their slices.
//!
//! A shared buffer never moves and never changes what a holder can see. It only grows at its end,
//! within its capacity, which lets the holder that ends there append without copying.

use super::Heap;

pub(super) struct Buffer<T, Notes> {
    /// How many list or text objects point here.
    pub holders: usize,
    pub items: Vec<T>,
    pub notes: Notes,
}

/// Which memory a buffer takes. It stays the same while the buffer is shared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    address: usize,
    pub bytes: usize,
}

impl Extent {
    pub fn of<T>(items: &Vec<T>) -> Extent {
        Extent { address: items.as_ptr().addr(), bytes: items.capacity() * size_of::<T>() }
    }
}

impl<T, Notes: Default> Buffer<T, Notes> {
    const WORDS: usize = size_of::<Self>() / 8;

    /// A buffer with one holder.
    #[inline]
    pub fn adopt(items: Vec<T>) -> *mut Self {
        let buffer = Heap::allocate(Self::WORDS).cast::<Self>();
        // SAFETY: the memory is new, and large enough.
        unsafe { buffer.write(Buffer { holders: 1, items, notes: Notes::default() }) };
        buffer
    }

    /// Frees a buffer that has lost its last holder.
    #[inline]
    pub unsafe fn free(buffer: *mut Self) {
        // SAFETY: `adopt` made it, and nobody reads it again.
        unsafe {
            buffer.drop_in_place();
            Heap::deallocate(buffer.cast(), Self::WORDS);
        }
    }

    #[inline]
    pub fn offset_of(&self, item: *const T) -> usize {
        (item as usize - self.items.as_ptr() as usize) / size_of::<T>()
    }

    /// Whether a holder that ends at `end` may add `extra` items in place.
    #[inline]
    pub fn can_grow_at(&self, end: *const T, extra: usize) -> bool {
        self.offset_of(end) == self.items.len() && extra <= self.items.capacity() - self.items.len()
    }

    /// Whether a slice of this length would keep far more memory alive than it shows.
    #[inline]
    pub fn dwarfs(&self, length: usize) -> bool {
        self.items.capacity() / 8 > length.max(64)
    }
}
