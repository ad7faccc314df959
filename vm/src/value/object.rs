//! The header that every object starts with, and the freeing of objects.

use std::ptr::drop_in_place;
use std::rc::Rc;

use num_bigint::BigInt;

use super::list::ListObject;
use super::text::TextObject;
use super::{Entries, Heap, Resource, Word};

/// Offsets in bytes from an object's address, and tags, for machine code.
pub mod layout {
    pub const COUNT: i32 = 0;
    pub const TAG: i32 = 4;
    pub const SIZE: i32 = 6;
    pub const COUNTED: i32 = 7;
    pub const SLOTS: i32 = 8;
    pub const LIST_LENGTH: i32 = 8;
    pub const LIST_ITEMS: i32 = 16;
    pub const LIST_ROOM: i32 = 24;
    /// Where a short list keeps its items.
    pub const LIST_INLINE: i32 = 32;
    pub const TEXT_BYTES: i32 = 8;
    pub const TEXT_DATA: i32 = 16;
    pub const TEXT_CHARACTERS: i32 = 24;
    /// Of a Set too.
    pub const MAP_LENGTH: i32 = 8;

    /// A lower tag is the index of a variant, or 0 for a record: the object is a *cell*.
    pub const FIRST_KIND: u16 = 0xFFF0;
    /// The cell of a failure, whose first slot says where it began and is no part of its value.
    pub const FAILURE: u16 = FIRST_KIND - 1;
    pub const LIST: u16 = FIRST_KIND;
    pub const TEXT: u16 = FIRST_KIND + 1;
    pub const MAP: u16 = FIRST_KIND + 2;
    pub const INTEGER: u16 = FIRST_KIND + 3;
    pub const DECIMAL: u16 = FIRST_KIND + 4;
    pub const BYTES: u16 = FIRST_KIND + 5;
    pub const RESOURCE: u16 = FIRST_KIND + 6;
    /// An Integer of up to 128 bits; `INTEGER` is a larger one.
    pub const WIDE: u16 = FIRST_KIND + 7;

    /// The header of a new object, as one word.
    pub const fn header(tag: u16, size: u8, counted: u8) -> u64 {
        1 | (tag as u64) << (8 * TAG)
            | (size as u64) << (8 * SIZE)
            | (counted as u64) << (8 * COUNTED)
    }
}

/// How deep freeing recurses before it sets an object aside for later.
const FREEING_DEPTH: u32 = 48;

#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Header {
    pub count: u32,
    pub tag: u16,
    /// The words after the header.
    pub size: u8,
    /// In a cell, how many leading slots are counted. Other kinds keep flags here.
    pub counted: u8,
}

/// An object that holds a Rust value.
#[repr(C)]
pub(super) struct Boxed<T> {
    pub header: Header,
    pub content: T,
}

/// An object with one holder, of which only the header is written.
#[inline]
pub(super) fn allocate<T>(tag: u16, size: usize, counted: u8) -> *mut T {
    let object = Heap::allocate(size + 1);
    // SAFETY: the memory is new, and at least a word long.
    unsafe { object.cast::<u64>().write(layout::header(tag, size as u8, counted)) };
    object.cast()
}

/// An object for `content`, whose type must be the one that `dismantle` expects under the tag.
#[inline]
pub(super) fn boxed<T>(tag: u16, content: T) -> Word {
    const { assert!(align_of::<T>() <= 8) };
    let object = allocate::<Boxed<T>>(tag, size_of::<T>().div_ceil(8), 0);
    // SAFETY: the object has room for the content after its header.
    unsafe { (&raw mut (*object).content).write(content) };
    Word::from_address(object)
}

#[inline]
pub(super) fn content<T>(word: Word) -> *mut T {
    word.slots().cast()
}

/// Gives back an object's own memory.
#[inline]
pub(super) unsafe fn free(object: *mut Header) {
    // SAFETY: the header records the size that was allocated.
    unsafe { Heap::deallocate(object.cast(), usize::from((*object).size) + 1) }
}

/// Frees an object and all that only it holds, in bounded stack space.
///
/// # Safety
/// The word is a pointer, and the caller was its last holder.
pub unsafe extern "C" fn destroy(word: Word) {
    // SAFETY: the word is dead, as is each one that `dismantle` sets aside.
    unsafe {
        dismantle(word, FREEING_DEPTH);
        while let Some(word) = (*Heap::current()).doomed.pop() {
            dismantle(word, FREEING_DEPTH);
        }
    }
}

/// Gives up the count that a dying object had of one of its parts.
#[inline]
unsafe fn release_part(part: Word, depth: u32) {
    // SAFETY: the caller owns a count of the part.
    unsafe {
        if part.give_up() {
            if depth == 0 { set_aside(part) } else { dismantle(part, depth - 1) }
        }
    }
}

#[cold]
unsafe fn set_aside(word: Word) {
    // SAFETY: only this thread uses its heap.
    unsafe { (*Heap::current()).doomed.push(word) }
}

unsafe fn dismantle(word: Word, depth: u32) {
    // SAFETY: the object is dead, and a cell's first `counted` slots are counted.
    unsafe {
        let header = *word.address::<Header>();
        if header.tag < layout::FIRST_KIND {
            for slot in 0..usize::from(header.counted) {
                release_part(*word.slots().add(slot), depth);
            }
        } else if header.tag == layout::LIST
            && let Some(items) = ListObject::inline_items(word.address())
        {
            items.iter().for_each(|&item| release_part(item, depth));
        } else if !matches!((header.tag, header.counted), (layout::TEXT | layout::WIDE, 0)) {
            dismantle_kind(word, header.tag, depth);
        }
        free(word.address());
    }
}

#[inline(never)]
unsafe fn dismantle_kind(word: Word, tag: u16, depth: u32) {
    // SAFETY: the object is dead, and its tag says what it holds.
    unsafe {
        match tag {
            layout::TEXT => TextObject::dismantle(word.address()),
            layout::LIST => ListObject::dismantle(word.address(), |it| release_part(it, depth)),
            layout::MAP => {
                (*content::<Entries>(word)).each_counted(|it| release_part(it, depth));
                drop_in_place(content::<Entries>(word));
            }
            layout::INTEGER => drop_in_place(content::<BigInt>(word)),
            layout::BYTES => drop_in_place(content::<super::bytes::Content>(word)),
            layout::RESOURCE => drop_in_place(content::<Rc<dyn Resource>>(word)),
            _ => {}
        }
    }
}
