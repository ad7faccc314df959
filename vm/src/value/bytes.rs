//! Bytes.

use std::ops::Deref;

use super::handle::{Counted, confused};
use super::object::{self, layout};
use super::{Handle, Ref, Word};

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
        self.content::<Vec<u8>>(layout::BYTES).unwrap_or_else(|| confused())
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
        // SAFETY: the object is new.
        unsafe { Bytes::from_word(object::boxed(layout::BYTES, bytes)) }
    }
}
