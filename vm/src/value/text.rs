//! Texts: up to 7 bytes in the word, a few hundred in one object, and more in a shared [`Buffer`].

use std::mem::offset_of;
use std::ops::{Deref, Range};
use std::ptr::copy_nonoverlapping;

use super::buffer::{Buffer, Extent};
use super::handle::Counted;
use super::joining::spelling;
use super::milestones::{Milestones, STRIDE, advance};
use super::object::{self, Header, layout};
use super::{Borrowed, Crash, Handle, Heap, Ref, Value, Word, check_size};

/// The flag in the header.
const BUFFERED: u8 = 1;

pub(super) const MAX_SHORT: usize = 7;
const FIXED_WORDS: usize = size_of::<TextObject>() / 8;
pub(super) const MAX_INLINE: usize = (Heap::MAX_WORDS - FIXED_WORDS) * 8;
/// Copying this many bytes costs no more than sharing them.
const CHEAP_COPY: usize = 64;
/// A slice up to this long is copied rather than left to keep a far larger buffer alive. The bound
/// keeps slicing O(1).
const DETACHED_COPY: usize = 2048;

/// Its bytes follow it or lie in an image; or else the rest of a [`BufferedText`] follows.
#[repr(C)]
pub(super) struct TextObject {
    header: Header,
    bytes: usize,
    data: *mut u8,
    characters: usize,
}

#[repr(C)]
struct BufferedText {
    text: TextObject,
    buffer: *mut Buffer<u8, Milestones>,
}

const _: () = assert!(
    offset_of!(TextObject, bytes) == layout::TEXT_BYTES as usize
        && offset_of!(TextObject, data) == layout::TEXT_DATA as usize
        && offset_of!(TextObject, characters) == layout::TEXT_CHARACTERS as usize
);

impl TextObject {
    #[inline]
    fn inline_capacity(&self) -> usize {
        (usize::from(self.header.size) + 1 - FIXED_WORDS) * 8
    }

    /// Lets go of a dead text's buffer.
    #[inline]
    pub unsafe fn dismantle(text: *mut TextObject) {
        // SAFETY: the flag says that the object holds a buffer.
        unsafe {
            if (*text).header.counted & BUFFERED != 0 {
                let buffer = (*text.cast::<BufferedText>()).buffer;
                (*buffer).holders -= 1;
                if (*buffer).holders == 0 {
                    Buffer::free(buffer);
                }
            }
        }
    }
}

/// The word for at most 7 bytes, by loads that may overlap.
#[inline]
fn pack(bytes: &[u8]) -> Word {
    let length = bytes.len();
    let placed = |index: usize| u64::from(bytes[index]) << (56 - 8 * index);
    let content = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_be_bytes(head)) << 32
                | u64::from(u32::from_be_bytes(tail)) << (64 - 8 * length)
        }
        _ if length == 0 => 0,
        _ => placed(0) | placed(length / 2) | placed(length - 1),
    };
    Word(content | (length as u64) << 5 | Word::TEXT_MARK)
}

/// How many of eight bytes do not start a character.
#[inline(always)]
fn continuations(bytes: u64) -> usize {
    let marks = (bytes & !(bytes << 1)) >> 7 & 0x0101_0101_0101_0101;
    (marks.wrapping_mul(0x0101_0101_0101_0101) >> 56) as usize
}

/// Equality, without a call for the lengths that most names have.
#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn at_both_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk()
            && left.last_chunk::<N>() == right.last_chunk()
    }
    left.len() == right.len()
        && match right.len() {
            8..=16 => at_both_ends::<8>(left, right),
            4..8 => at_both_ends::<4>(left, right),
            2..4 => at_both_ends::<2>(left, right),
            1 => left[0] == right[0],
            17..=32 => at_both_ends::<16>(left, right),
            _ => left == right,
        }
}

#[inline]
fn count_characters(text: &str) -> usize {
    let is_ascii = match text.as_bytes().last_chunk::<8>() {
        // Overlapping words need no loop over the last few bytes.
        Some(last) if text.len() <= MAX_INLINE => {
            let words = text.as_bytes().as_chunks().0.iter().chain([last]);
            words.fold(0, |bits, word| bits | u64::from_ne_bytes(*word)) & 0x8080_8080_8080_8080
                == 0
        }
        _ => text.is_ascii(),
    };
    if is_ascii { text.len() } else { text.chars().count() }
}

/// An owned text. It dereferences to `str`, so `len` is in bytes.
#[derive(Clone)]
pub struct Text {
    word: Counted,
    /// The word with its top byte first, which is how a short text reads. As a number, it lets a
    /// `Text` travel in two registers.
    spelled: u64,
}

impl Handle for Text {
    #[inline]
    fn accepts(value: Ref<'_>) -> bool {
        (!value.is_raw() && value.word().is_short_text()) || value.has_tag(layout::TEXT)
    }

    #[inline]
    unsafe fn from_word(word: Word) -> Text {
        Text { word: unsafe { Counted::new(word) }, spelled: word.0.to_be() }
    }

    #[inline]
    fn view(&self) -> Ref<'_> {
        self.word.view()
    }
}

impl<'a> Ref<'a> {
    #[inline(always)]
    pub fn text(self) -> Borrowed<'a, Text> {
        self.cast()
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        // SAFETY: a text is only ever made of whole characters, and `self` keeps them alive.
        unsafe {
            std::str::from_utf8_unchecked(match self.object() {
                Some(text) => std::slice::from_raw_parts((*text).data, (*text).bytes),
                None => std::slice::from_raw_parts(
                    (&raw const self.spelled).cast(),
                    usize::from(self.word.word().0 as u8 >> 5),
                ),
            })
        }
    }
}

impl Text {
    #[inline]
    pub fn new(text: &str) -> Text {
        if text.len() <= MAX_SHORT {
            return Text::short(text);
        }
        Text::long(text, count_characters(text), 0)
    }

    /// A copy of a part of `self`, whose characters need no counting when `self` is ASCII.
    #[inline(always)]
    pub fn copy_of(&self, range: Range<usize>) -> Text {
        let part = &self[range];
        if part.len() <= MAX_SHORT {
            return Text::short(part);
        }
        Text::long(part, if self.is_ascii() { part.len() } else { count_characters(part) }, 0)
    }

    #[inline]
    fn short(text: &str) -> Text {
        // SAFETY: the word holds whole characters.
        unsafe { Text::from_word(pack(text.as_bytes())) }
    }

    /// `long`, without a copy where it can.
    ///
    /// # Safety
    /// The bytes, and a word after them, last as long as the process; nothing updates the text.
    #[inline]
    pub(super) unsafe fn lasting(text: &str, characters: usize) -> Text {
        if text.len() > MAX_INLINE {
            return Text::long(text, characters, 0);
        }
        // SAFETY: the object is new, and has no room that an append could fill.
        unsafe {
            let lasting = Text::filled(text.len(), characters, 0, |_| ());
            (*lasting.view().word().address::<TextObject>()).data = text.as_ptr().cast_mut();
            lasting
        }
    }

    /// A text on the heap, with room for `capacity` bytes or more.
    #[inline]
    pub(super) fn long(text: &str, characters: usize, capacity: usize) -> Text {
        let (bytes, capacity) = (text.len(), capacity.max(text.len()));
        if capacity > MAX_INLINE {
            let mut copy = String::with_capacity(capacity);
            copy.push_str(text);
            return Text::adopt(copy, characters);
        }
        // SAFETY: the bytes are whole characters, and fit.
        unsafe {
            Text::filled(bytes, characters, capacity, |data| copy_bytes(text.as_bytes(), data))
        }
    }

    /// A text in one object, written in place.
    ///
    /// # Safety
    /// `MAX_SHORT < capacity`, `bytes <= capacity <= MAX_INLINE`, and `fill` writes that many bytes
    /// and characters.
    #[inline(always)]
    pub(super) unsafe fn filled(
        bytes: usize,
        characters: usize,
        capacity: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Text {
        let size = FIXED_WORDS - 1 + capacity.div_ceil(8);
        let object = object::allocate::<TextObject>(layout::TEXT, size, 0);
        // SAFETY: the object is new, and has room for the bytes after its fields.
        unsafe {
            let data = object.add(1).cast::<u8>();
            fill(data);
            ((*object).bytes, (*object).data, (*object).characters) = (bytes, data, characters);
            Text::from_word(Word::from_address(object))
        }
    }

    pub(super) fn adopt(text: String, characters: usize) -> Text {
        let mut bytes = text.into_bytes();
        let (data, length) = (bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the buffer is new, and holds whole characters.
        unsafe { Text::over(Buffer::adopt(bytes), data, length, characters) }
    }

    /// A text that takes over one of the buffer's holds.
    #[inline]
    unsafe fn over(
        buffer: *mut Buffer<u8, Milestones>,
        data: *mut u8,
        bytes: usize,
        characters: usize,
    ) -> Text {
        let size = size_of::<BufferedText>() / 8 - 1;
        let object = object::allocate::<BufferedText>(layout::TEXT, size, BUFFERED);
        // SAFETY: the object is new.
        unsafe {
            let text = TextObject { header: (*object).text.header, bytes, data, characters };
            object.write(BufferedText { text, buffer });
            Text::from_word(Word::from_address(object))
        }
    }

    #[inline]
    fn object(&self) -> Option<*mut TextObject> {
        let word = self.word.word();
        word.is_pointer().then(|| word.address())
    }

    #[inline]
    fn buffered(&self) -> Option<*mut BufferedText> {
        // SAFETY: `self` keeps the object alive.
        let text = self.object().filter(|&it| unsafe { (*it).header.counted } & BUFFERED != 0);
        text.map(|it| it.cast())
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        // SAFETY: the text keeps its buffer alive.
        self.buffered().map(|text| unsafe { Extent::of(&(*(*text).buffer).items) })
    }

    /// The length in characters.
    #[inline]
    pub fn characters(&self) -> usize {
        match self.object() {
            // SAFETY: `self` keeps the object alive.
            Some(text) => unsafe { (*text).characters },
            None => {
                let bits = self.word.word().0;
                usize::from(bits as u8 >> 5) - continuations(bits & !0xFF)
            }
        }
    }

    /// In constant time.
    #[inline]
    pub fn is_ascii(&self) -> bool {
        self.characters() == self.len()
    }

    /// Appends in time proportional to `more`, even to a shared text if it ends where its buffer does.
    #[inline]
    pub fn push_str(&mut self, more: &str) -> Result<(), Crash> {
        if more.is_empty() {
            return Ok(());
        }
        let needed = check_size(self.len() + more.len())?;
        if needed <= MAX_SHORT {
            let (own, other) = (self.word.word().0, pack(more.as_bytes()).0);
            let joined = own + ((other & !0xFF) >> (8 * self.len())) + ((more.len() as u64) << 5);
            // SAFETY: the word holds the characters of both, and the sum of their lengths.
            *self = unsafe { Text::from_word(Word(joined)) };
            return Ok(());
        }
        // SAFETY: `make_room` leaves an object with one holder and free bytes where it ends.
        unsafe {
            let text = self.make_room(more.len());
            copy_bytes(more.as_bytes(), (*text).data.add((*text).bytes));
            (*text).bytes = needed;
            (*text).characters += count_characters(more);
            if let Some(buffered) = self.buffered() {
                let items = &mut (*(*buffered).buffer).items;
                items.set_len(items.len() + more.len());
            }
        }
        Ok(())
    }

    /// Appends a short Text or a small natural number by one store, if the text is held once and has
    /// the room. Says whether it did.
    #[inline(always)]
    pub fn try_push(&mut self, part: Word) -> bool {
        let Some(text) = self.object().filter(|_| self.word.is_unique()) else { return false };
        let Some((more, length)) = spelling(part) else { return false };
        // SAFETY: nothing else sees the 8 bytes after the text, and a spelling is whole characters.
        unsafe {
            let (end, needed) = ((*text).data.add((*text).bytes), (*text).bytes + 8);
            if let Some(buffered) = self.buffered() {
                let buffer = &mut *(*buffered).buffer;
                if !buffer.can_grow_at(end, 8) || check_size(needed).is_err() {
                    return false;
                }
                buffer.items.set_len(buffer.items.len() + length);
            } else if needed > (*text).inline_capacity() {
                return false;
            }
            end.cast::<[u8; 8]>().write(more.to_be_bytes());
            (*text).bytes += length;
            (*text).characters += length - continuations(more);
        }
        true
    }

    /// Makes the text an object with one holder, which `extra` free bytes follow.
    #[inline]
    fn make_room(&mut self, extra: usize) -> *mut TextObject {
        let needed = self.len() + extra;
        // SAFETY: `self` keeps its object alive.
        let has_room = unsafe {
            match (self.buffered(), self.object()) {
                (Some(text), _) => self.make_room_in_buffer(text, extra),
                (_, Some(text)) if self.word.is_unique() => needed <= (*text).inline_capacity(),
                _ => false,
            }
        };
        if !has_room {
            let is_growing = self.word.is_unique() || needed > MAX_INLINE;
            if !self.word.is_unique() && self.len() > MAX_INLINE {
                count_copy_of_shared_text(self.characters());
            }
            let spare = if is_growing { self.len() / 2 } else { 0 };
            *self = Text::long(self, self.characters(), needed + spare);
        }
        self.word.word().address()
    }

    unsafe fn make_room_in_buffer(&mut self, text: *mut BufferedText, extra: usize) -> bool {
        // SAFETY: the buffer moves only when nothing else can see it.
        unsafe {
            let buffer = &mut *(*text).buffer;
            let (offset, bytes) = (buffer.offset_of((*text).text.data), (*text).text.bytes);
            if buffer.holders == 1 {
                buffer.items.truncate(offset + bytes);
                buffer.notes.truncate(offset + bytes);
                if self.word.is_unique() && offset == 0 {
                    buffer.items.reserve(extra);
                    (*text).text.data = buffer.items.as_mut_ptr();
                }
            }
            let can_grow = buffer.can_grow_at((*text).text.data.add(bytes), extra);
            if can_grow {
                self.narrow(0..bytes, self.characters());
            }
            can_grow
        }
    }

    /// Turns a buffered text into a slice of itself with one holder.
    #[inline]
    unsafe fn narrow(&mut self, range: Range<usize>, characters: usize) {
        // SAFETY: the caller has checked that the text is buffered, and the range its own.
        unsafe {
            let old = &mut *self.word.word().address::<BufferedText>();
            let data = old.text.data.add(range.start);
            if old.text.header.count > 1 {
                (*old.buffer).holders += 1;
                *self = Text::over(old.buffer, data, range.len(), characters);
                return;
            }
            (old.text.data, old.text.bytes, old.text.characters) = (data, range.len(), characters);
        }
    }

    /// The characters in the range, which lies within the text.
    #[inline(always)]
    pub fn slice(self, characters: Range<usize>) -> Text {
        let bytes = self.byte_of(characters.start)..self.byte_of(characters.end);
        self.part(bytes, characters.len())
    }

    /// The bytes in the range, in time proportional to the shorter of it and the rest.
    #[inline(always)]
    pub fn slice_bytes(self, range: Range<usize>) -> Text {
        let characters = if self.is_ascii() { range.len() } else { self.count_in(range.clone()) };
        self.part(range, characters)
    }

    fn count_in(&self, range: Range<usize>) -> usize {
        if range.len() < self.len() / 2 {
            return count_characters(&self[range]);
        }
        let outside = [&self[..range.start], &self[range.end..]].map(count_characters);
        self.characters() - outside[0] - outside[1]
    }

    #[inline(always)]
    fn part(mut self, range: Range<usize>, characters: usize) -> Text {
        let part = &self[range.clone()];
        if part.len() <= MAX_SHORT {
            return Text::short(part);
        }
        if part.len() == self.len() {
            return self;
        }
        // SAFETY: `self` keeps the buffer alive, and the range holds whole characters of it.
        unsafe {
            let is_worth_sharing = self.buffered().is_some_and(|text| {
                let buffer = &*(*text).buffer;
                let is_last_holder = buffer.holders == 1 && self.word.is_unique();
                let may_detach = is_last_holder || part.len() <= DETACHED_COPY;
                part.len() > CHEAP_COPY && !(may_detach && buffer.dwarfs(part.len()))
            });
            if !is_worth_sharing {
                return Text::long(part, characters, 0);
            }
            self.narrow(range, characters);
        }
        self
    }

    /// The offset of a character, or the length in bytes for one past the last.
    #[inline]
    pub fn byte_of(&self, character: usize) -> usize {
        if character >= self.characters() {
            self.len()
        } else if character == 0 || self.is_ascii() {
            character
        } else {
            self.seek(character)
        }
    }

    fn seek(&self, character: usize) -> usize {
        let from_end = self.characters() - character;
        if from_end <= STRIDE {
            return self.char_indices().nth_back(from_end - 1).map_or(0, |(offset, _)| offset);
        }
        let Some(text) = self.buffered().filter(|_| character > STRIDE) else {
            return advance(self, 0, character);
        };
        // SAFETY: a buffer holds whole characters, and nothing else borrows its milestones.
        unsafe {
            let buffer = &mut *(*text).buffer;
            let offset = buffer.offset_of((*text).text.data);
            buffer.notes.advance(str::from_utf8_unchecked(&buffer.items), offset, character)
                - offset
        }
    }
}

#[cold]
#[inline(never)]
fn count_copy_of_shared_text(characters: usize) {
    Heap::count_copy(characters);
}

/// `memcpy`, without the call for the lengths that most texts have.
#[inline]
pub(super) unsafe fn copy_bytes(source: &[u8], target: *mut u8) {
    let (from, length) = (source.as_ptr(), source.len());
    // SAFETY: the caller has room for the bytes; each pair of copies covers them exactly.
    unsafe {
        let both_ends = |width: usize| {
            copy_nonoverlapping(from, target, width);
            copy_nonoverlapping(from.add(length - width), target.add(length - width), width);
        };
        match length {
            1 => *target = *from,
            2..4 => both_ends(2),
            4..8 => both_ends(4),
            8..16 => both_ends(8),
            16..=32 => both_ends(16),
            _ => copy_nonoverlapping(from, target, length),
        }
    }
}

impl Default for Text {
    #[inline]
    fn default() -> Text {
        Text::short("")
    }
}

impl From<char> for Text {
    #[inline(always)]
    fn from(character: char) -> Text {
        if character.is_ascii() {
            // SAFETY: the word holds one character, and its length.
            return unsafe {
                Text::from_word(Word((character as u64) << 56 | 1 << 5 | Word::TEXT_MARK))
            };
        }
        Text::short(character.encode_utf8(&mut [0; 4]))
    }
}

/// A long string becomes the text's buffer without being copied.
impl From<String> for Text {
    fn from(mut text: String) -> Text {
        if text.len() <= MAX_INLINE {
            return Text::new(&text);
        }
        if text.capacity() / 2 > text.len() {
            text.shrink_to_fit();
        }
        let characters = count_characters(&text);
        Text::adopt(text, characters)
    }
}

impl From<&str> for Value {
    #[inline]
    fn from(text: &str) -> Value {
        Text::new(text).into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Text::from(text).into()
    }
}
