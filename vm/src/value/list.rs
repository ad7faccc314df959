//! Lists.
//!
//! A short list keeps its items in its own object. A longer one points into a [`Buffer`], in one of
//! two states. While `room` is not 0 the list is the buffer's only holder and owns exactly the items
//! that it shows; the buffer's own bounds are stale, since machine code appends without telling it.
//! While `room` is 0 the buffer's bounds are right and it owns the items, for all of its holders.

use std::mem::offset_of;
use std::ops::Range;
use std::ptr::{copy, copy_nonoverlapping};
use std::slice::from_raw_parts;

use super::buffer::{Buffer, Extent};
use super::cycles::may_reach;
use super::handle::{Counted, expect_kind};
use super::items::each_pointer;
use super::object::{self, Header, layout};
use super::{Crash, Handle, Heap, Items, Ref, Value, Word, check_size};

/// Flags in the header.
const RAW: u8 = 1;
const BUFFERED: u8 = 2;

const FIXED_WORDS: usize = offset_of!(ListObject, buffer) / 8;
const MAX_INLINE: usize = Heap::MAX_WORDS - FIXED_WORDS;
/// Copying this many items costs no more than sharing them.
pub(super) const CHEAP_COPY: usize = 8;
/// A slice up to this long is copied rather than left to keep a far larger buffer alive. The bound
/// keeps slicing O(1).
const DETACHED_COPY: usize = 256;

pub(super) type ListBuffer = Buffer<Word, Released>;

#[derive(Default)]
pub(super) struct Released {
    /// The items before this one have been released.
    start: usize,
}

#[repr(C)]
pub(super) struct ListObject {
    header: Header,
    length: usize,
    items: *mut Word,
    room: usize,
    /// In a short list, the items start here instead.
    buffer: *mut ListBuffer,
}

const _: () = assert!(
    offset_of!(ListObject, length) == layout::LIST_LENGTH as usize
        && offset_of!(ListObject, items) == layout::LIST_ITEMS as usize
        && offset_of!(ListObject, room) == layout::LIST_ROOM as usize
        && offset_of!(ListObject, buffer) == layout::LIST_INLINE as usize
);

impl ListObject {
    #[inline]
    fn is_raw(&self) -> bool {
        self.header.counted & RAW != 0
    }

    #[inline]
    pub(super) fn buffer(&self) -> Option<*mut ListBuffer> {
        if self.header.counted & BUFFERED == 0 { None } else { Some(self.buffer) }
    }

    /// The counted words that the list keeps alive, with those outside its slice.
    #[inline]
    pub(super) unsafe fn held<'a>(&self) -> &'a [Word] {
        // SAFETY: `room` says whether the list's bounds or the buffer's are the right ones.
        unsafe {
            match self.buffer() {
                _ if self.is_raw() => &[],
                Some(buffer) if self.room == 0 => &(&(*buffer).items)[(*buffer).notes.start..],
                _ => from_raw_parts(self.items, self.length),
            }
        }
    }

    /// The counted items of a list that keeps them in its own object.
    #[inline]
    pub unsafe fn inline_items<'a>(list: *const ListObject) -> Option<&'a [Word]> {
        // SAFETY: the caller's list is alive, or has only just died.
        unsafe { (*list).buffer().is_none().then(|| (*list).held()) }
    }

    /// Lets go of all that a dead list holds.
    #[inline]
    pub unsafe fn dismantle(list: *mut ListObject, release: impl Fn(Word)) {
        // SAFETY: the items are released only by the last holder of their buffer.
        unsafe {
            let buffer = (*list).buffer();
            if let Some(buffer) = buffer.filter(|&it| (*it).holders > 1) {
                (*buffer).holders -= 1;
                return;
            }
            each_pointer((*list).held(), release);
            if let Some(buffer) = buffer {
                Buffer::free(buffer);
            }
        }
    }
}

#[inline]
unsafe fn release_all(words: *const Word, range: Range<usize>) {
    // SAFETY: the caller owns a count of each.
    unsafe { each_pointer(from_raw_parts(words.add(range.start), range.len()), |it| it.release()) }
}

impl<'a> Ref<'a> {
    /// The items of a list.
    #[inline]
    pub fn items(self) -> Items<'a> {
        expect_kind(List::accepts(self));
        // SAFETY: the list is alive, and its items stay put while anything else holds it.
        unsafe {
            let list = &*self.word().address::<ListObject>();
            Items::new(from_raw_parts(list.items, list.length), list.is_raw())
        }
    }
}

/// An owned list. Changing one that is shared changes a copy.
#[derive(Clone)]
pub struct List(Counted);

impl Handle for List {
    #[inline]
    fn accepts(value: Ref<'_>) -> bool {
        value.has_tag(layout::LIST)
    }

    #[inline]
    unsafe fn from_word(word: Word) -> List {
        List(unsafe { Counted::new(word) })
    }

    #[inline]
    fn view(&self) -> Ref<'_> {
        self.0.view()
    }
}

impl List {
    /// An empty list for counted items.
    #[inline]
    pub fn new() -> List {
        List::with_capacity(0, false)
    }

    /// An empty list; a capacity of 0 stands for a few items.
    #[inline]
    pub fn with_capacity(capacity: usize, is_raw: bool) -> List {
        let Some((header, room)) = List::inline_layout(capacity, is_raw) else {
            return List::buffered(capacity, is_raw);
        };
        let list = Heap::allocate(FIXED_WORDS + room).cast::<ListObject>();
        // SAFETY: the object is new, and has `room` words from its last field on.
        unsafe {
            list.cast::<u64>().write(header);
            (*list).length = 0;
            (*list).items = (&raw mut (*list).buffer).cast();
            (*list).room = room;
            List::from_word(Word::from_address(list))
        }
    }

    /// The header and the room of a list of that capacity, if its items fit its own object.
    #[inline]
    pub fn inline_layout(capacity: usize, is_raw: bool) -> Option<(u64, usize)> {
        let (room, flags) = (if capacity == 0 { 4 } else { capacity }, u8::from(is_raw) * RAW);
        (room <= MAX_INLINE)
            .then(|| (layout::header(layout::LIST, (FIXED_WORDS - 1 + room) as u8, flags), room))
    }

    fn buffered(capacity: usize, is_raw: bool) -> List {
        let mut items = Vec::with_capacity(capacity);
        let (start, room) = (items.as_mut_ptr(), items.capacity());
        // SAFETY: the buffer is new, and the list its only holder.
        unsafe { List::over(Buffer::adopt(items), start, 0, room, is_raw) }
    }

    /// A list that takes over one of the buffer's holds.
    #[inline]
    unsafe fn over(
        buffer: *mut ListBuffer,
        items: *mut Word,
        length: usize,
        room: usize,
        is_raw: bool,
    ) -> List {
        let flags = BUFFERED | (u8::from(is_raw) * RAW);
        let list = object::allocate::<ListObject>(layout::LIST, FIXED_WORDS, flags);
        // SAFETY: the object is new.
        unsafe {
            list.write(ListObject { header: (*list).header, length, items, room, buffer });
            List::from_word(Word::from_address(list))
        }
    }

    /// A list of the words, whose counts it takes over.
    ///
    /// # Safety
    /// Unless the words are raw, the caller owns a count of each.
    #[inline]
    pub unsafe fn from_words(words: impl ExactSizeIterator<Item = Word>, is_raw: bool) -> List {
        // SAFETY: each count moves into the list.
        List::of(words.map(|word| unsafe { Value::new(word, is_raw) }), is_raw)
    }

    /// A list of that length, and where its items must be written before anything reads it.
    #[inline]
    pub(super) unsafe fn unwritten(length: usize, is_raw: bool) -> (Word, *mut Word) {
        let list = List::with_capacity(length.max(1), is_raw);
        // SAFETY: the list is new, and has room.
        unsafe {
            (*list.object()).length = length;
            let items = (*list.object()).items;
            (list.into_word(), items)
        }
    }

    /// A list of items that may be raw.
    #[inline(always)]
    pub fn of<T: Into<Value>>(items: impl IntoIterator<Item = T>, is_raw: bool) -> List {
        let mut items = items.into_iter();
        let promised = items.size_hint().0;
        let mut list = List::with_capacity(promised, is_raw);
        // SAFETY: the list has room for the items promised, and takes over their counts.
        unsafe {
            let (target, mut length) = ((*list.object()).items, 0);
            while length < promised
                && let Some(item) = items.next()
            {
                target.add(length).write(item.into().into_item(is_raw));
                length += 1;
            }
            (*list.object()).length = length;
        }
        items.for_each(|item| list.push(item));
        list
    }

    #[inline]
    fn copy_of(items: Items<'_>, capacity: usize) -> List {
        let mut list = List::with_capacity(capacity.max(items.len()), items.is_raw);
        // SAFETY: the list is new, and has room.
        unsafe { list.write_after(items) };
        list
    }

    #[inline]
    fn object(&self) -> *mut ListObject {
        self.0.word().address()
    }

    #[inline]
    pub fn items(&self) -> Items<'_> {
        // SAFETY: the list is alive, and changes only through a mutable borrow.
        unsafe {
            let list = &*self.object();
            Items::new(from_raw_parts(list.items, list.length), list.is_raw())
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.items().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_raw(&self) -> bool {
        self.items().is_raw
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        // SAFETY: the list keeps its buffer alive.
        unsafe { (*self.object()).buffer().map(|buffer| Extent::of(&(*buffer).items)) }
    }

    /// Whether the list may change in place, and take `extra` more items.
    #[inline]
    fn has_room(&self, extra: usize) -> bool {
        // SAFETY: the list is alive.
        let list = unsafe { &*self.object() };
        list.header.count == 1 && list.room != 0 && list.length + extra <= list.room
    }

    /// Makes `has_room(extra)` true.
    #[inline]
    pub fn reserve(&mut self, extra: usize) {
        if !self.has_room(extra) {
            self.make_room(extra);
        }
    }

    #[inline]
    pub fn push(&mut self, item: impl Into<Value>) {
        let word = item.into().into_item(self.is_raw());
        self.reserve(1);
        // SAFETY: the list has room, and takes over the item's count.
        unsafe {
            let list = self.object();
            (*list).items.add((*list).length).write(word);
            (*list).length += 1;
        }
    }

    /// Adds items where the list ends, which must be free.
    #[inline]
    unsafe fn write_after(&mut self, items: Items<'_>) {
        // SAFETY: the caller has made room.
        unsafe {
            let list = self.object();
            items.copy_to((*list).items.add((*list).length));
            (*list).length += items.len();
        }
    }

    /// Appends in constant time for each item, even to a shared list if it ends where its buffer
    /// does. `may_nest` says whether the items' type can hold a list like this one.
    #[inline]
    pub fn append(
        &mut self,
        more: Items<'_>,
        may_nest: impl FnOnce() -> bool,
    ) -> Result<(), Crash> {
        expect_kind(more.is_raw == self.is_raw());
        if !self.has_room(more.len()) {
            check_size((self.len() + more.len()) * 8)?;
            if more.is_empty() || self.append_to_shared(more, may_nest) {
                return Ok(());
            }
            self.make_room(more.len());
        }
        // SAFETY: the list has room.
        unsafe { self.write_after(more) };
        Ok(())
    }

    /// `append` of one item, which moves.
    #[inline]
    pub fn append_one(
        &mut self,
        item: Value,
        may_nest: impl FnOnce() -> bool,
    ) -> Result<(), Crash> {
        // A short list grows often, so it is spared the tests for sharing.
        if self.len() < MAX_INLINE && self.has_room(0) && !self.has_room(1) {
            self.move_to(self.next_capacity());
        }
        if self.has_room(1) {
            self.push(item);
            return Ok(());
        }
        let word = [item.view().as_item(self.is_raw())];
        // SAFETY: `item` keeps the word alive.
        self.append(unsafe { Items::new(&word, self.is_raw()) }, may_nest)
    }

    fn append_to_shared(&mut self, more: Items<'_>, may_nest: impl FnOnce() -> bool) -> bool {
        // SAFETY: the items go beyond what any holder of the buffer shows, within its capacity.
        unsafe {
            let list = self.object();
            let Some(buffer) = (*list).buffer().filter(|_| !self.is_empty()) else { return false };
            self.claim_buffer();
            if self.0.is_unique() && (*list).room != 0 {
                return false;
            }
            self.share_buffer();
            if !(*buffer).can_grow_at((*list).items.add((*list).length), more.len()) {
                return false;
            }
            let has_objects = !more.is_raw && more.words.iter().any(|word| word.is_pointer());
            if has_objects && may_nest() && may_reach(more.words, buffer, self.len() + more.len()) {
                return false;
            }
            self.narrow_shared(0..self.len());
            self.write_after(more);
            (*buffer).items.set_len((*buffer).items.len() + more.len());
            true
        }
    }

    /// If the list is its buffer's only holder, releases what lies outside it and takes ownership.
    #[inline]
    fn claim_buffer(&self) {
        // SAFETY: nothing can see the items outside the only holder's slice.
        unsafe {
            let list = self.object();
            let Some(buffer) = (*list).buffer() else { return };
            if (*list).room != 0 || (*buffer).holders != 1 {
                return;
            }
            let (base, offset) = ((*buffer).items.as_ptr(), (*buffer).offset_of((*list).items));
            if !(*list).is_raw() {
                release_all(base, (*buffer).notes.start..offset);
                release_all(base, offset + (*list).length..(*buffer).items.len());
            }
            // A list that shares is never empty, so this is not 0.
            (*list).room = (*buffer).items.capacity() - offset;
        }
    }

    /// Hands the items of a buffered list to its buffer, so that it can have more holders.
    #[inline]
    unsafe fn share_buffer(&self) {
        // SAFETY: the list's items are written, and lie within the buffer's capacity.
        unsafe {
            let list = self.object();
            if (*list).room != 0 && (*list).length != 0 {
                let buffer = &mut *(*list).buffer;
                buffer.notes.start = buffer.offset_of((*list).items);
                buffer.items.set_len(buffer.notes.start + (*list).length);
                (*list).room = 0;
            }
        }
    }

    /// Turns a list that shares its buffer into a slice of itself with one holder.
    #[inline]
    unsafe fn narrow_shared(&mut self, range: Range<usize>) {
        // SAFETY: the range lies within the list, and the buffer owns the items.
        unsafe {
            let list = self.object();
            let items = (*list).items.add(range.start);
            if self.0.is_unique() {
                ((*list).items, (*list).length) = (items, range.len());
            } else {
                (*(*list).buffer).holders += 1;
                *self = List::over((*list).buffer, items, range.len(), 0, self.is_raw());
            }
        }
    }

    #[inline(never)]
    fn make_room(&mut self, extra: usize) {
        let needed = self.len() + extra;
        if self.0.is_unique() {
            self.claim_buffer();
        }
        if !self.has_room(0) {
            *self = self.copy_shared_list(extra);
        } else if !self.has_room(extra) {
            self.move_to(needed.max(self.next_capacity()));
        }
    }

    /// Sizes run 4, 12, 28, 60, ..., so that an inline list fills its power of two.
    #[inline]
    fn next_capacity(&self) -> usize {
        self.len() * 2 + FIXED_WORDS
    }

    #[cold]
    #[inline(never)]
    fn copy_shared_list(&self, extra: usize) -> List {
        Heap::count_copy(self.len());
        let needed = self.len() + extra;
        if extra == 0 || needed <= CHEAP_COPY {
            return List::copy_of(self.items(), needed);
        }
        // Only a buffer with room to spare spares the next shared append its copy.
        let mut copy = List::buffered(needed + needed / 2, self.is_raw());
        // SAFETY: the list is new, and has room.
        unsafe { copy.write_after(self.items()) };
        copy
    }

    /// Gives the items of a list that owns them a home of another capacity.
    fn move_to(&mut self, capacity: usize) {
        // SAFETY: the list owns its items alone, and their counts move with them.
        unsafe {
            let list = self.object();
            let length = (*list).length;
            if let Some(buffer) = (*list).buffer().filter(|_| capacity > MAX_INLINE) {
                let items = &mut (*buffer).items;
                if (*list).items != items.as_mut_ptr() {
                    copy((*list).items, items.as_mut_ptr(), length);
                }
                items.set_len(length);
                items.reserve_exact(capacity - length);
                if capacity < items.capacity() / 2 {
                    items.shrink_to(capacity);
                }
                ((*list).items, (*list).room) = (items.as_mut_ptr(), items.capacity());
                return;
            }
            let moved = List::with_capacity(capacity, self.is_raw());
            copy_nonoverlapping((*list).items, (*moved.object()).items, length);
            (*moved.object()).length = std::mem::take(&mut (*list).length);
            if (*list).buffer().is_some() {
                *self = moved;
            } else {
                std::mem::forget(std::mem::replace(self, moved));
                object::free(list.cast());
            }
        }
    }

    /// The items in the range, in constant time besides releasing the others.
    #[inline]
    pub fn slice(mut self, range: Range<usize>) -> List {
        let kept = self.items().part(range.clone());
        if kept.len() == self.len() {
            return self;
        }
        if self.0.is_unique() {
            self.claim_buffer();
            if self.has_room(0) {
                self.cut_to(range);
                return self;
            }
        }
        // SAFETY: the range lies within the list, and is not empty when the buffer is shared.
        unsafe {
            let is_worth_sharing = (*self.object()).buffer().is_some_and(|buffer| {
                kept.len() > CHEAP_COPY
                    && (kept.len() > DETACHED_COPY || !(*buffer).dwarfs(kept.len()))
            });
            if !is_worth_sharing {
                return List::copy_of(kept, 0);
            }
            self.share_buffer();
            self.narrow_shared(range);
        }
        self
    }

    /// Slices a list that owns its items.
    fn cut_to(&mut self, range: Range<usize>) {
        // SAFETY: the range lies within the list, which owns its items alone.
        unsafe {
            let list = self.object();
            if !self.is_raw() {
                release_all((*list).items, 0..range.start);
                release_all((*list).items, range.end..(*list).length);
            }
            (*list).length = range.len();
            let Some(buffer) = (*list).buffer() else {
                if range.start != 0 {
                    copy((*list).items.add(range.start), (*list).items, range.len());
                }
                return;
            };
            // An empty list stays where it is, which leaves it some room.
            let skipped = if range.is_empty() { 0 } else { range.start };
            (*list).items = (*list).items.add(skipped);
            (*list).room -= skipped;
            if (*buffer).dwarfs(range.len()) {
                self.move_to(range.len() * 2);
            }
        }
    }

    /// Replaces an item.
    #[inline]
    pub fn set(&mut self, index: usize, item: Value) {
        let word = item.into_item(self.is_raw());
        let old = std::mem::replace(&mut self.words_mut()[index], word);
        // SAFETY: the list's count of the old item moves out.
        drop(unsafe { Value::new(old, self.is_raw()) });
    }

    /// Removes an item, moving those on its shorter side.
    pub fn remove(mut self, index: usize) -> List {
        let length = self.len();
        if index < length / 2 {
            if index > 0 {
                self.words_mut()[..=index].rotate_right(1);
            }
            return self.slice(1..length);
        }
        if index < length - 1 {
            self.words_mut()[index..].rotate_left(1);
        }
        self.slice(0..length - 1)
    }

    pub fn reverse(&mut self) {
        self.words_mut().reverse();
    }

    /// Sorts the words as numbers, with these bits flipped.
    pub fn sort_by_bits(&mut self, flip: u64) {
        self.words_mut().sort_unstable_by_key(|word| word.0 ^ flip);
    }

    /// The items of a list that is then held once. Each keeps its count.
    #[inline]
    fn words_mut(&mut self) -> &mut [Word] {
        self.reserve(0);
        // SAFETY: the list owns its items alone.
        unsafe { std::slice::from_raw_parts_mut((*self.object()).items, self.len()) }
    }
}

impl Default for List {
    fn default() -> List {
        List::new()
    }
}

/// A list of counted items; [`List::of`] also makes one of Floats.
impl<T: Into<Value>> FromIterator<T> for List {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> List {
        List::of(items, false)
    }
}
