//! Values as plain words, from which equal ones can be made on another thread or in a later
//! process of the same build. What the values share, their copies share too.
//!
//! Each object is a word that says what it is, then its content. The objects that it points to
//! follow it in order, so both ends keep a stack, and can stop and go on at any object.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::mem::MaybeUninit;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use num_bigint::BigInt;

use super::buffer::Extent;
use super::layout;
use super::object::Header;
use super::{Bytes, Decimal, Handle, Integer, Items, List, Map, Ref, Text, Value, Word};

/// The low byte of an object's first word. Its top bits are a length, an index or a cell's header.
const CELL: u8 = 0;
const LIST: u8 = 1;
const MAP: u8 = 2;
const TEXT: u8 = 3;
const BYTES: u8 = 4;
const INTEGER: u8 = 5;
const DECIMAL: u8 = 6;
/// The remembered object of that index, again.
const RECALL: u8 = 7;

/// The flags above that byte.
const REMEMBER: u64 = 1 << 8;
const RAW_KEYS: u64 = 1 << 9;
const RAW_VALUES: u64 = 1 << 10;
const IS_SET: u64 = 1 << 11;
const OPERAND: u32 = 16;

/// A writer pauses after about this many bytes, which stay in the processor's cache.
const PIECE: usize = 16 << 10;

/// What a word of a large object takes to copy, and what a pointer does.
const WORD_NANOS: u64 = 4;
const POINTER_NANOS: u64 = 24;

/// The items of one list, for an image.
#[derive(Clone)]
pub struct Flat(Cow<'static, [u8]>);

impl Flat {
    /// `None` when an item holds a resource.
    pub fn of(items: Items<'_>) -> Option<Flat> {
        let mut bytes = Vec::new();
        Writer::default().write(items, &mut bytes, |_, _| true).then(|| Flat(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// # Safety
    /// They are the `bytes` of a `Flat` of this build.
    pub unsafe fn from_bytes(bytes: &'static [u8]) -> Flat {
        Flat(bytes.into())
    }

    /// # Safety
    /// For an image's bytes, the items are held for as long as they are used, and so never updated.
    pub unsafe fn rebuild(&self) -> List {
        let is_lasting = matches!(self.0, Cow::Borrowed(_));
        // SAFETY: one writer wrote the bytes, and finished.
        unsafe { Reader { is_lasting, ..Reader::default() }.finish(&self.0) }
    }
}

/// Writes lists, and an object that several of them share only once. It changes no count, and so
/// can read what another thread is using. What it has written must stay alive while it writes more.
#[derive(Default)]
pub struct Writer {
    remembered: HashMap<Word, u64>,
    pending: Vec<(Word, Header)>,
    room_for_slices: Option<Room>,
}

/// Copies of slices share nothing, so those that overlap take more than their buffers.
struct Room {
    spare_bytes: usize,
    buffers: HashSet<Extent>,
}

impl Room {
    /// Whether the value's copy fits.
    fn take(&mut self, value: Ref<'_>, header: Header) -> bool {
        let (bytes, buffer) = match header.tag {
            layout::LIST => (8 * value.items().len(), value.cast::<List>().extent()),
            layout::TEXT => (value.text().len(), value.text().extent()),
            layout::BYTES => (value.bytes().len(), Some(value.cast::<Bytes>().extent())),
            _ => return true,
        };
        let Some(buffer) = buffer.filter(|_| bytes > 256) else { return true };
        if self.buffers.insert(buffer) {
            self.spare_bytes += buffer.bytes;
        }
        self.spare_bytes.checked_sub(bytes).map(|left| self.spare_bytes = left).is_some()
    }
}

impl Writer {
    /// It stops when overlapping slices have taken so many bytes more than their buffers.
    pub fn with_room_for_slices(spare_bytes: usize) -> Writer {
        let room = Room { spare_bytes, buffers: HashSet::default() };
        Writer { room_for_slices: Some(room), ..Writer::default() }
    }

    /// Adds a list of the items to `out`. After each piece, and before a larger object, it asks
    /// `goes_on`, which may take the bytes so far and is told how long that object will take. When
    /// that says no, or at a resource, the writer is of no further use.
    pub fn write(
        &mut self,
        items: Items<'_>,
        out: &mut Vec<u8>,
        mut goes_on: impl FnMut(&mut Vec<u8>, Duration) -> bool,
    ) -> bool {
        self.list(0, items, out);
        let mut pause = out.len() + PIECE;
        while let Some((word, header)) = self.pending.pop() {
            // SAFETY: the items keep all their parts alive.
            let value = unsafe { Ref::new(word, false) };
            let effort = self.effort(value, header);
            if out.len() >= pause || effort.is_some() {
                if !goes_on(out, effort.unwrap_or_default()) {
                    return false;
                }
                pause = out.len() + PIECE;
            }
            if !self.object(value, header, out) {
                return false;
            }
        }
        true
    }

    /// About how long writing and reading the object takes, without its parts, if it is large.
    #[inline(always)]
    fn effort(&self, value: Ref<'_>, header: Header) -> Option<Duration> {
        let (words, has_pointers) = match header.tag {
            layout::TEXT => (value.text().len() / 8, false),
            layout::BYTES => (value.bytes().len() / 8, false),
            layout::MAP => (2 * value.entries().len(), true),
            layout::LIST => {
                (value.items().len(), value.items().get(0).is_some_and(|it| it.header().is_some()))
            }
            _ => return None,
        };
        let each = if has_pointers { POINTER_NANOS } else { WORD_NANOS };
        (8 * words > PIECE && !self.remembered.contains_key(&value.word()))
            .then(|| Duration::from_nanos(each * words as u64))
    }

    /// How many objects it knows by their address.
    pub fn remembered(&self) -> usize {
        self.remembered.len()
    }

    #[inline(always)]
    fn object(&mut self, value: Ref<'_>, header: Header, out: &mut Vec<u8>) -> bool {
        let flags = if header.count > 1 && !is_slight(value, header) { REMEMBER } else { 0 };
        if flags == REMEMBER {
            let index = self.remembered.len() as u64;
            match self.remembered.entry(value.word()) {
                Entry::Vacant(place) => _ = place.insert(index),
                Entry::Occupied(known) => {
                    put(out, u64::from(RECALL) | known.get() << OPERAND);
                    return true;
                }
            }
        }
        if header.tag >= layout::FIRST_KIND
            && self.room_for_slices.as_mut().is_some_and(|room| !room.take(value, header))
        {
            return false;
        }
        match header.tag {
            layout::TEXT => {
                put_leaf(out, TEXT, flags, value.text().as_bytes());
                put(out, value.text().characters() as u64);
            }
            layout::BYTES => put_leaf(out, BYTES, flags, value.bytes()),
            layout::INTEGER | layout::WIDE => {
                put_leaf(out, INTEGER, flags, &value.integer().big().to_signed_bytes_le())
            }
            layout::DECIMAL => put_leaf(out, DECIMAL, flags, &value.decimal().to_bytes()),
            layout::RESOURCE => return false,
            layout::LIST => self.list(flags, value.items(), out),
            layout::MAP => self.map(flags, value, out),
            tag => {
                let shape = layout::header(tag, header.size, header.counted) >> 32 << 32;
                put(out, u64::from(CELL) | flags | shape);
                self.parts(value.slots(), header.counted.into(), out);
            }
        }
        true
    }

    fn list(&mut self, flags: u64, items: Items<'_>, out: &mut Vec<u8>) {
        let flags = flags | (u64::from(items.is_raw()) * RAW_VALUES);
        put(out, u64::from(LIST) | flags | (items.len() as u64) << OPERAND);
        self.parts(items.words(), if items.is_raw() { 0 } else { items.len() }, out);
    }

    fn map(&mut self, flags: u64, map: Ref<'_>, out: &mut Vec<u8>) {
        let (entries, first) = (map.entries(), self.pending.len());
        let flags = flags
            | (u64::from(entries.has_raw_keys()) * RAW_KEYS)
            | (u64::from(entries.has_raw_values()) * RAW_VALUES)
            | (u64::from(entries.is_set()) * IS_SET);
        put(out, u64::from(MAP) | flags | (entries.len() as u64) << OPERAND);
        for (key, value) in entries.iter() {
            for part in [key, value].into_iter().take(if entries.is_set() { 1 } else { 2 }) {
                put(out, part.word().0);
                self.pending.extend(part.header().map(|header| (part.word(), header)));
            }
        }
        self.pending[first..].reverse();
    }

    /// Reading the headers of all the parts at once lets their cache misses overlap.
    #[inline(always)]
    fn parts(&mut self, words: &[Word], counted: usize, out: &mut Vec<u8>) {
        out.reserve(8 * words.len());
        for (place, word) in out.spare_capacity_mut().as_chunks_mut::<8>().0.iter_mut().zip(words) {
            *place = word.0.to_le_bytes().map(MaybeUninit::new);
        }
        // SAFETY: that many bytes have just been written.
        unsafe { out.set_len(out.len() + 8 * words.len()) };
        for &word in words[..counted].iter().rev().filter(|word| word.is_pointer()) {
            // SAFETY: a counted pointer's object is alive, and starts with a header.
            self.pending.push((word, unsafe { word.address::<Header>().read_volatile() }));
        }
    }
}

/// Whether writing the object again costs less than remembering it.
#[inline]
fn is_slight(value: Ref<'_>, header: Header) -> bool {
    header.tag < layout::FIRST_KIND
        && header.size <= 2
        && !value.slots().iter().any(|it| it.is_pointer())
}

#[inline]
fn put(out: &mut Vec<u8>, word: u64) {
    out.extend_from_slice(&word.to_le_bytes());
}

#[inline]
fn put_leaf(out: &mut Vec<u8>, kind: u8, flags: u64, content: &[u8]) {
    put(out, u64::from(kind) | flags | (content.len() as u64) << OPERAND);
    out.extend_from_slice(content);
}

/// Makes the lists that one writer writes.
#[derive(Default)]
pub struct Reader {
    remembered: Vec<Value>,
    /// The list under way. The places in it that wait for an object hold 0, the next one last.
    list: Option<Value>,
    holes: Vec<*mut Word>,
    /// Maps get their index when their keys are whole.
    maps: Vec<Word>,
    /// Whether a text may stay where it lies in the bytes.
    is_lasting: bool,
}

impl Reader {
    /// Takes a piece of a list.
    ///
    /// # Safety
    /// The reader gets all the bytes of one writer, in order, cut only where that paused.
    pub unsafe fn read(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (head, hole) = (take_word(&mut bytes), self.holes.pop());
            // SAFETY: the writer wrote an object for each hole, and the list keeps those alive.
            unsafe {
                let word = self.object(head, &mut bytes);
                if head & REMEMBER != 0 {
                    self.remembered.push(Value::new(word.retain(), false));
                }
                match hole {
                    Some(hole) => hole.write(word),
                    None => self.list = Some(Value::new(word, false)),
                }
            }
        }
    }

    /// Takes the last piece of a list.
    ///
    /// # Safety
    /// As for `read`.
    pub unsafe fn finish(&mut self, bytes: &[u8]) -> List {
        unsafe {
            self.read(bytes);
            self.maps.drain(..).for_each(|map| Map::index(map));
        }
        self.list.take().expect("the writer has finished").cast()
    }

    #[inline(always)]
    unsafe fn object(&mut self, head: u64, bytes: &mut &[u8]) -> Word {
        let (length, has) = ((head >> OPERAND) as usize, |flag| head & flag != 0);
        // SAFETY: each new object has a place for each word that was written, with the same flags.
        unsafe {
            match head as u8 {
                CELL => {
                    let [.., low, high, size, counted] = head.to_le_bytes();
                    let cell = Word::new_cell(u16::from_le_bytes([low, high]), size, counted);
                    self.fill(cell.slots(), size.into(), bytes, |slot| slot < counted.into());
                    cell
                }
                LIST => {
                    let (list, items) = List::unwritten(length, has(RAW_VALUES));
                    self.fill(items, length, bytes, |_| !has(RAW_VALUES));
                    list
                }
                MAP => {
                    let (is_raw, shift) =
                        ([has(RAW_KEYS), has(RAW_VALUES)], u8::from(!has(IS_SET)));
                    let (map, words) = Map::unwritten(length, shift, is_raw);
                    self.fill(words, length << shift, bytes, |at| !is_raw[at & usize::from(shift)]);
                    self.maps.push(map);
                    map
                }
                TEXT => {
                    let text = str::from_utf8_unchecked(take(bytes, length));
                    let characters = take_word(bytes) as usize;
                    match self.is_lasting {
                        true => Text::lasting(text, characters).into_word(),
                        false => Text::long(text, characters, 0).into_word(),
                    }
                }
                BYTES => Bytes::from(take(bytes, length).to_vec()).into_word(),
                INTEGER => {
                    Integer::from(BigInt::from_signed_bytes_le(take(bytes, length))).into_word()
                }
                DECIMAL => Value::from(Decimal::from_bytes(take(bytes, length))).into_word(),
                _ => self.remembered[length].clone().into_word(),
            }
        }
    }

    #[inline(always)]
    unsafe fn fill(
        &mut self,
        places: *mut Word,
        length: usize,
        bytes: &mut &[u8],
        is_counted: impl Fn(usize) -> bool,
    ) {
        for (index, word) in take(bytes, 8 * length).as_chunks().0.iter().enumerate().rev() {
            // SAFETY: the caller has that many places.
            let (place, mut word) = (unsafe { places.add(index) }, Word(u64::from_le_bytes(*word)));
            if word.is_pointer() && is_counted(index) {
                self.holes.push(place);
                word = Word(0);
            }
            // SAFETY: the same.
            unsafe { place.write(word) };
        }
    }
}

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8], length: usize) -> &'a [u8] {
    bytes.split_off(..length).expect("an object is written whole")
}

#[inline(always)]
fn take_word(bytes: &mut &[u8]) -> u64 {
    u64::from_le_bytes(take(bytes, 8).as_chunks().0[0])
}
