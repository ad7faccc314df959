//! A run of borrowed words, all raw or all counted.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use super::list::CHEAP_COPY;
use super::{Ref, Word};

/// The borrowed items of a list.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub(super) words: &'a [Word],
    pub(super) is_raw: bool,
}

impl<'a> Items<'a> {
    /// # Safety
    /// Unless the words are raw, they stay alive for `'a`.
    #[inline]
    pub unsafe fn new(words: &'a [Word], is_raw: bool) -> Items<'a> {
        Items { words, is_raw }
    }

    #[inline]
    pub fn words(self) -> &'a [Word] {
        self.words
    }

    #[inline]
    pub fn is_raw(self) -> bool {
        self.is_raw
    }

    #[inline]
    pub fn len(self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.words.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Ref<'a>> {
        // SAFETY: the words are alive.
        self.words.get(index).map(|&word| unsafe { Ref::new(word, self.is_raw) })
    }

    #[inline]
    pub fn at(self, index: usize) -> Ref<'a> {
        // SAFETY: the words are alive.
        unsafe { Ref::new(self.words[index], self.is_raw) }
    }

    #[inline]
    pub fn part(self, range: Range<usize>) -> Items<'a> {
        Items { words: &self.words[range], is_raw: self.is_raw }
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Ref<'a>> + ExactSizeIterator + Clone {
        // SAFETY: the words are alive.
        self.words.iter().map(move |&word| unsafe { Ref::new(word, self.is_raw) })
    }

    /// Writes the words to `target`, each with a count of its own.
    #[inline]
    pub(super) unsafe fn copy_to(self, target: *mut Word) {
        // SAFETY: the caller has room for them, and they are alive.
        unsafe {
            if self.is_raw || self.len() > CHEAP_COPY {
                copy_nonoverlapping(self.words.as_ptr(), target, self.len());
                if !self.is_raw {
                    each_pointer(self.words, |word| _ = word.retain());
                }
            } else {
                for (index, word) in self.words.iter().enumerate() {
                    target.add(index).write(word.retain());
                }
            }
        }
    }
}

/// Visits the words that are pointers. A vector loop passes over long runs of others.
#[inline]
pub(super) fn each_pointer(words: &[Word], mut visit: impl FnMut(Word)) {
    let (chunks, rest) = words.as_chunks::<16>();
    for chunk in chunks {
        if chunk.iter().fold(0, |bits, word| bits | (word.0 & !(word.0 >> 1))) & 1 != 0 {
            chunk.iter().filter(|word| word.is_pointer()).for_each(|&word| visit(word));
        }
    }
    rest.iter().filter(|word| word.is_pointer()).for_each(|&word| visit(word));
}
