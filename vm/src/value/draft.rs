//! A text that is being written.

use std::ops::{Deref, DerefMut};

use super::joining::spelling;
use super::text::copy_bytes;
use super::{Crash, Heap, Ref, Text, Value, check_size};

/// A draft longer than this becomes its text's buffer; a shorter one is copied and used again.
const MAX_REUSED: usize = 1 << 14;

/// A `String` whose memory passes from one draft to the next, so that making a short text
/// allocates only the text.
pub struct Draft(String);

/// `push_str`, without a call for the lengths that most texts have.
#[inline]
pub(super) fn put(out: &mut String, text: &str) {
    out.reserve(text.len());
    // SAFETY: there is room, and whole characters go there.
    unsafe {
        let bytes = out.as_mut_vec();
        copy_bytes(text.as_bytes(), bytes.as_mut_ptr().add(bytes.len()));
        bytes.set_len(bytes.len() + text.len());
    }
}

/// Appends the top `length` bytes of a word, by one store.
///
/// # Safety
/// Those bytes are whole characters, and at most 8.
#[inline(always)]
pub(super) unsafe fn put_word(out: &mut String, bytes: u64, length: usize) {
    out.reserve(8);
    // SAFETY: there is room for the whole word.
    unsafe {
        let out = out.as_mut_vec();
        out.as_mut_ptr().add(out.len()).cast::<[u8; 8]>().write(bytes.to_be_bytes());
        out.set_len(out.len() + length);
    }
}

impl Draft {
    #[inline]
    pub fn new() -> Draft {
        // SAFETY: only this thread uses its heap.
        Draft(std::mem::take(unsafe { &mut (*Heap::current()).draft }))
    }

    /// A draft with room for a text of that size, which is refused if it is too large.
    #[inline]
    pub fn sized(bytes: usize) -> Result<Draft, Crash> {
        let mut draft = Draft::new();
        draft.reserve(check_size(bytes)?);
        Ok(draft)
    }

    /// A faster `push_str`.
    #[inline]
    pub fn put(&mut self, text: &str) {
        put(&mut self.0, text);
    }

    /// Appends a value that is a Text.
    #[inline]
    pub fn put_text(&mut self, text: Ref<'_>) {
        let handle = text.text();
        match spelling(text.word()) {
            // SAFETY: a spelling is whole characters.
            Some((bytes, length)) => unsafe { put_word(&mut self.0, bytes, length) },
            None => self.put(&handle),
        }
    }

    /// Appends the shortest digits that read back as the Float, with a point and no exponent.
    pub fn put_float(&mut self, float: f64) {
        let mut buffer = zmij::Buffer::new();
        let shortest = buffer.format(float);
        if !shortest.bytes().any(|byte| byte == b'e') {
            return self.put(shortest);
        }
        let plain = float.to_string();
        self.put(&plain);
        self.put(if plain.contains('.') { "" } else { ".0" });
    }

    /// Refuses a draft that has grown too large.
    #[inline]
    pub fn check_size(&self) -> Result<(), Crash> {
        check_size(self.len()).map(drop)
    }

    /// Unlike `into`, it does not move the draft, which just after a write stalls the processor.
    #[inline(always)]
    pub fn finish(&mut self) -> Text {
        if self.len() > MAX_REUSED { std::mem::take(&mut self.0).into() } else { Text::new(self) }
    }

    pub fn into_string(mut self) -> String {
        std::mem::take(&mut self.0)
    }
}

impl Default for Draft {
    fn default() -> Draft {
        Draft::new()
    }
}

impl Drop for Draft {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: only this thread uses its heap.
        let spare: &mut String = unsafe { &mut (*Heap::current()).draft };
        if spare.capacity() == 0 && self.capacity() <= 2 * MAX_REUSED {
            self.clear();
            std::mem::swap(spare, &mut self.0);
        }
    }
}

impl Deref for Draft {
    type Target = String;

    #[inline]
    fn deref(&self) -> &String {
        &self.0
    }
}

impl DerefMut for Draft {
    #[inline]
    fn deref_mut(&mut self) -> &mut String {
        &mut self.0
    }
}

impl From<Draft> for Text {
    #[inline(always)]
    fn from(mut draft: Draft) -> Text {
        draft.finish()
    }
}

impl From<Draft> for Value {
    #[inline]
    fn from(draft: Draft) -> Value {
        Text::from(draft).into()
    }
}
