//! Bytes, whose long slices share their buffer.

use std::ops::{Deref, Range};

use super::handle::{Counted, confused};
use super::object::{self, layout};
use super::{Handle, Ref, Word};

pub(super) type Content = bytes::Bytes;

/// A slice up to this long is copied rather than left to keep a far larger buffer alive.
const DETACHED_COPY: usize = 2048;

/// Owned bytes.
#[derive(Clone)]
pub struct Bytes(Counted);

impl Handle for Bytes {
    fn accepts(value: Ref<'_>) -> bool {
        value.has_tag(layout::BYTES)
    }

    unsafe fn from_word(word: Word) -> Bytes {
        Bytes(unsafe { Counted::new(word) })
    }

    fn view(&self) -> Ref<'_> {
        self.0.view()
    }
}

impl<'a> Ref<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.content::<Content>(layout::BYTES).unwrap_or_else(|| confused())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.view().bytes()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Bytes {
        Bytes::holding(bytes.into())
    }
}

impl Bytes {
    fn holding(content: Content) -> Bytes {
        // SAFETY: the object is new.
        unsafe { Bytes::from_word(object::boxed(layout::BYTES, content)) }
    }

    fn content(&self) -> &Content {
        self.view().content(layout::BYTES).unwrap_or_else(|| confused())
    }

    /// In constant time.
    pub fn slice(&self, range: Range<usize>) -> Bytes {
        if range.len() <= DETACHED_COPY {
            return self[range].to_vec().into();
        }
        Bytes::holding(self.content().slice(range))
    }

    pub(super) fn shares_buffer(&self) -> bool {
        !self.content().is_unique()
    }
}
