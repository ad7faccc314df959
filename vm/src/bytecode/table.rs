//! A table whose entries are decoded from an image on first use, so that start-up pays only for
//! the types and functions that a run touches.

use std::borrow::Cow;
use std::ops::Index;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Entries named by a `u32`.
pub struct Table<T> {
    entries: Vec<OnceLock<Box<T>>>,
    /// The offset of each entry, as little-endian `u32`s, then the entries.
    encoded: &'static [u8],
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { entries: Vec::new(), encoded: &[] }
    }
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).map(|index| &self[index])
    }

    pub(crate) fn push(&mut self, entry: T) -> u32 {
        self.entries.push(OnceLock::from(Box::new(entry)));
        self.len() - 1
    }

    pub(crate) fn get_mut(&mut self, index: u32) -> &mut T {
        self.entries[index as usize].get_mut().expect("only a table built in memory is changed")
    }

    pub(crate) fn encode(&self) -> Cow<'static, [u8]> {
        if !self.encoded.is_empty() {
            return self.encoded.into();
        }
        let mut bytes = vec![0; 4 * self.entries.len()];
        for (index, entry) in self.iter().enumerate() {
            let offset = bytes.len() as u32;
            bytes[4 * index..][..4].copy_from_slice(&offset.to_le_bytes());
            bytes = postcard::to_extend(entry, bytes).expect("an entry is plain data");
        }
        bytes.into()
    }

    /// The table that `encode` wrote.
    pub(crate) fn decode(encoded: &'static [u8]) -> Self {
        let length = if encoded.is_empty() { 0 } else { offset(encoded, 0) / 4 };
        Table { entries: (0..length).map(|_| OnceLock::new()).collect(), encoded }
    }

    /// One entry of the table that `encode` wrote.
    #[cold]
    pub(crate) fn entry_of(encoded: &[u8], index: u32) -> T {
        let bytes = &encoded[offset(encoded, index)..];
        postcard::from_bytes(bytes).expect("an image holds what this build encoded")
    }
}

fn offset(encoded: &[u8], index: u32) -> usize {
    u32::from_le_bytes(encoded.as_chunks().0[index as usize]) as usize
}

impl<T: Serialize + DeserializeOwned> Index<u32> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        self.entries[index as usize].get_or_init(|| Box::new(Self::entry_of(self.encoded, index)))
    }
}

impl<T> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|entry| OnceLock::from(Box::new(entry))).collect();
        Table { entries, encoded: &[] }
    }
}
