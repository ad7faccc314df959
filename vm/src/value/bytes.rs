//! Bytes, whose long slices share their buffer.

use std::ops::{Deref, Range};

use super::buffer::Extent;
use super::handle::{Counted, confused};
use super::object::{self, layout};
use super::{Handle, Ref, Word};

pub(super) struct Content {
    seen: bytes::Bytes,
    buffer: Extent,
}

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
        &self.content::<Content>(layout::BYTES).unwrap_or_else(|| confused()).seen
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
        Bytes::holding(Content { buffer: Extent::of(&bytes), seen: bytes.into() })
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

    /// A slice that would keep a far larger buffer alive is a copy. Taking a little off one end
    /// again and again stays linear.
    pub fn slice(&self, range: Range<usize>) -> Bytes {
        let Content { seen, buffer } = self.content();
        if range.len() <= buffer.bytes / 4 {
            return self[range].to_vec().into();
        }
        Bytes::holding(Content { seen: seen.slice(range), buffer: *buffer })
    }

    pub(super) fn extent(&self) -> Extent {
        self.content().buffer
    }
}
