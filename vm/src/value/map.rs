//! Maps and sets: one insertion-ordered hash table.
//!
//! Entries lie in a vector in the order they came, and a removed one leaves a tombstone until the
//! next rebuild. Beyond a few entries, an open-addressed index leads from a hash to its entry. A
//! slot of the index holds the entry's number in its low bits and the rest of the hash above them,
//! so a probe seldom reads an entry that is not the one it wants.

use std::cell::Cell;
use std::ops::Deref;

use super::equality::{
    draw_table_seed, equal, equal_to_plain, is_plain, plain_parts, table_hash, table_hash_of_plain,
    table_hash_of_word,
};
use super::handle::{Counted, confused};
use super::object::{self, layout};
use super::{Handle, Heap, Ref, Value, Word, is_same};

/// No key has these bits, counted or raw.
const TOMBSTONE: Word = Word::FAILED;
const EMPTY: u32 = 0;
/// Its low bits are beyond every entry's number.
const VACATED: u32 = u32::MAX;
/// Up to this many entries are searched one by one.
const UNINDEXED: usize = 8;

/// The borrowed content of a map or a set.
#[repr(C)]
pub struct Entries {
    /// First, where machine code reads it.
    live: usize,
    /// Keys, each followed by its value in a map.
    words: Vec<Word>,
    /// Empty, or a power of two long and at most half full.
    index: Box<[u32]>,
    /// The entries before this one are tombstones.
    oldest: u32,
    /// The entry that `get` last found for a key that is slow to hash, where a `set` often follows;
    /// or 0.
    recent: Cell<u32>,
    /// Whether there are values: an entry is `1 << shift` words.
    shift: u8,
    raw_keys: bool,
    raw_values: bool,
}

/// Where a key is, or would go.
struct Probe {
    entry: Option<usize>,
    slot: usize,
    hash: u32,
}

impl Entries {
    #[inline]
    pub fn len(&self) -> usize {
        self.live
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.shift == 0
    }

    #[inline]
    pub fn has_raw_keys(&self) -> bool {
        self.raw_keys
    }

    #[inline]
    pub fn has_raw_values(&self) -> bool {
        self.raw_values
    }

    /// How many entries there are, tombstones included.
    #[inline]
    fn used(&self) -> usize {
        self.words.len() >> self.shift
    }

    #[inline]
    fn key_at(&self, entry: usize) -> Ref<'_> {
        self.view_key(self.words[entry << self.shift])
    }

    /// The word is one of the table's keys, or a tombstone.
    #[inline]
    fn view_key(&self, word: Word) -> Ref<'_> {
        // SAFETY: the table keeps its keys alive.
        unsafe { Ref::new(word, self.raw_keys) }
    }

    /// In a set, the key again.
    #[inline]
    fn value_at(&self, entry: usize) -> Ref<'_> {
        let word = self.words[(entry << self.shift) + usize::from(self.shift)];
        // SAFETY: the table keeps its values alive.
        unsafe { Ref::new(word, self.raw_values) }
    }

    /// The value of a key; in a set, the item as it was first spelled.
    #[inline(always)]
    pub fn get(&self, key: Ref<'_>) -> Option<Ref<'_>> {
        let entry = self.probe(key).entry?;
        if !is_plain(key) {
            self.recent.set(entry as u32);
        }
        Some(self.value_at(entry))
    }

    #[inline(always)]
    pub fn contains(&self, key: Ref<'_>) -> bool {
        self.probe(key).entry.is_some()
    }

    /// The cursor from which `next` gives that key's entry. Cursors are in the order of entries.
    pub fn cursor_of(&self, key: Ref<'_>) -> Option<usize> {
        self.probe(key).entry
    }

    /// The first entry from the cursor on, which moves past it. A cursor starts at 0, and any
    /// other is safe.
    #[inline(always)]
    pub fn next(&self, cursor: &mut usize) -> Option<(Ref<'_>, Ref<'_>)> {
        let mut start = (*cursor).max(self.oldest as usize).min(self.used()) << self.shift;
        while *self.words.get(start)? == TOMBSTONE {
            start += 1 << self.shift;
        }
        let entry = start >> self.shift;
        *cursor = entry + 1;
        Some((self.key_at(entry), self.value_at(entry)))
    }

    /// Keys and values in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Ref<'_>, Ref<'_>)> {
        let (mut cursor, has_gaps) = (0, self.live < self.used());
        (0..self.live).map(move |entry| match has_gaps {
            true => self.next(&mut cursor).expect("`live` counts the entries"),
            false => (self.key_at(entry), self.value_at(entry)),
        })
    }

    #[inline]
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Ref<'_>> {
        self.iter().map(|(key, _)| key)
    }

    /// A table of the same kind, with only the first entry.
    pub fn first_alone(&self) -> Map {
        let mut alone = Map::empty(self.shift, self.raw_keys, self.raw_values);
        match self.next(&mut 0) {
            Some((item, _)) if self.is_set() => _ = alone.add(item),
            Some((key, value)) => alone.set(key, value.owned()),
            None => {}
        }
        alone
    }

    /// Visits each word that the table may hold a count of.
    #[inline]
    pub(super) fn each_counted(&self, mut visit: impl FnMut(Word)) {
        let is_raw = [self.raw_keys, self.raw_values];
        for (position, &word) in self.words.iter().enumerate() {
            if word.is_pointer() && !is_raw[position & usize::from(self.shift)] {
                visit(word);
            }
        }
    }

    #[inline(always)]
    fn probe(&self, key: Ref<'_>) -> Probe {
        if is_plain(key) {
            self.probe_with(|| table_hash_of_word(key.word()), |other| other == key.word())
        } else if key.has_tag(layout::TEXT) {
            self.probe_for_text(key)
        } else {
            self.probe_by_structure(key)
        }
    }

    #[inline(always)]
    fn probe_recent(&self, key: Ref<'_>) -> Option<Probe> {
        let entry = (!is_plain(key)).then(|| self.recent.take() as usize).filter(|&it| it != 0)?;
        let other = *self.words.get(entry << self.shift).filter(|&&word| word != TOMBSTONE)?;
        equal(key, self.view_key(other)).then_some(Probe { entry: Some(entry), slot: 0, hash: 0 })
    }

    #[inline(never)]
    fn probe_for_text(&self, key: Ref<'_>) -> Probe {
        let text = key.text();
        self.probe_with(
            #[inline(always)]
            || table_hash(key),
            #[inline(always)]
            |word| {
                let other = self.view_key(word);
                word == key.word()
                    || other.has_tag(layout::TEXT)
                        && is_same(text.as_bytes(), other.text().as_bytes())
            },
        )
    }

    #[inline(never)]
    fn probe_by_structure(&self, key: Ref<'_>) -> Probe {
        let Some(plain) = plain_parts(key) else {
            let is_key = |other| other != TOMBSTONE && equal(key, self.view_key(other));
            return self.probe_with(|| table_hash(key), is_key);
        };
        self.probe_with(
            || table_hash_of_plain(key, plain),
            #[inline(always)]
            |other| equal_to_plain(key, plain, self.view_key(other)),
        )
    }

    #[inline(always)]
    fn probe_with(&self, hash: impl Fn() -> u32, is_key: impl Fn(Word) -> bool) -> Probe {
        if self.index.is_empty() {
            let entry = (0..self.used()).find(|&entry| is_key(self.words[entry << self.shift]));
            return Probe { entry, slot: 0, hash: 0 };
        }
        let hash = hash();
        let mask = self.index.len() - 1;
        let mut slot = hash as usize & mask;
        loop {
            let held = self.index[slot];
            if held == EMPTY {
                return Probe { entry: None, slot, hash };
            }
            // With the rest of the hash alike, only the entry's number is left.
            let entry = ((held ^ (hash & !(mask as u32))) as usize).wrapping_sub(1);
            if self.words.get(entry << self.shift).is_some_and(|&other| is_key(other)) {
                return Probe { entry: Some(entry), slot, hash };
            }
            slot = (slot + 1) & mask;
        }
    }

    /// Leads the hash to the entry, from the first slot that is free. Reusing a vacated slot keeps
    /// a key that comes and goes from lengthening its chain.
    #[inline]
    fn link(&mut self, hash: u32, entry: usize) {
        let mask = self.index.len() - 1;
        let mut slot = hash as usize & mask;
        while self.index[slot] != EMPTY && self.index[slot] != VACATED {
            slot = (slot + 1) & mask;
        }
        self.index[slot] = (hash & !(mask as u32)) | (entry as u32 + 1);
    }

    /// Adds a key that `probe` did not find.
    #[inline]
    fn push(&mut self, mut hash: u32, key: Ref<'_>, value: Word) {
        if self.used() >= UNINDEXED.max(self.index.len() / 2) {
            self.rebuild(self.live + self.live / 2 + 1);
            hash = table_hash(key);
        }
        if !self.index.is_empty() {
            self.link(hash, self.used());
        }
        self.words.push(key.owned().into_item(self.raw_keys));
        if !self.is_set() {
            self.words.push(value);
        }
        self.live += 1;
    }

    /// Drops the tombstones, and makes an index for at least `capacity` entries.
    #[inline(never)]
    fn rebuild(&mut self, capacity: usize) {
        if self.live < self.used() {
            let width = 1 << self.shift;
            let mut kept = 0;
            for start in (0..self.words.len()).step_by(width) {
                if self.words[start] != TOMBSTONE {
                    self.words.copy_within(start..start + width, kept);
                    kept += width;
                }
            }
            self.words.truncate(kept);
            self.words.shrink_to(capacity.next_power_of_two() * width);
        }
        self.oldest = 0;
        self.index = Box::default();
        if capacity > UNINDEXED {
            draw_table_seed();
            let slots = u32::try_from(capacity.next_power_of_two() * 2);
            self.index =
                vec![EMPTY; slots.unwrap_or_else(|_| super::out_of_memory()) as usize].into();
            for entry in 0..self.live {
                self.link(table_hash(self.key_at(entry)), entry);
            }
        }
    }

    /// Swaps a map's value for another.
    #[inline]
    fn replace(&mut self, entry: usize, value: Word) -> Value {
        let old = std::mem::replace(&mut self.words[entry * 2 + 1], value);
        // SAFETY: the table's count of the old value moves out.
        unsafe { Value::new(old, self.raw_values) }
    }

    fn bury(&mut self, entry: usize, slot: usize) {
        if let Some(held) = self.index.get_mut(slot) {
            *held = VACATED;
        }
        if !self.is_set() {
            self.replace(entry, Word::NOTHING);
        }
        let key = std::mem::replace(&mut self.words[entry << self.shift], TOMBSTONE);
        // SAFETY: the table's count of the key moves out.
        drop(unsafe { Value::new(key, self.raw_keys) });
        self.live -= 1;
        if self.used() > 4 * self.live + UNINDEXED {
            self.rebuild(self.live * 2);
        }
        while self.words.get((self.oldest as usize) << self.shift) == Some(&TOMBSTONE) {
            self.oldest += 1;
        }
    }
}

impl<'a> Ref<'a> {
    /// The content of a map or a set.
    #[inline]
    pub fn entries(self) -> &'a Entries {
        self.content(layout::MAP).unwrap_or_else(|| confused())
    }
}

/// An owned map or set. Changing one that is shared changes a copy.
#[derive(Clone)]
pub struct Map(Counted);

impl Handle for Map {
    #[inline]
    fn accepts(value: Ref<'_>) -> bool {
        value.has_tag(layout::MAP)
    }

    #[inline]
    unsafe fn from_word(word: Word) -> Map {
        Map(unsafe { Counted::new(word) })
    }

    #[inline]
    fn view(&self) -> Ref<'_> {
        self.0.view()
    }
}

impl Deref for Map {
    type Target = Entries;

    #[inline]
    fn deref(&self) -> &Entries {
        // SAFETY: the map is alive, and changes only through a mutable borrow.
        unsafe { &*object::content(self.0.word()) }
    }
}

impl Map {
    /// An empty map, whose keys and whose values may be Floats.
    pub fn new(raw_keys: bool, raw_values: bool) -> Map {
        Map::empty(1, raw_keys, raw_values)
    }

    /// An empty set.
    pub fn new_set(is_raw: bool) -> Map {
        Map::empty(0, is_raw, is_raw)
    }

    fn empty(shift: u8, raw_keys: bool, raw_values: bool) -> Map {
        let (words, index) = Default::default();
        Map::holding(Entries {
            live: 0,
            words,
            index,
            oldest: 0,
            recent: Cell::new(0),
            shift,
            raw_keys,
            raw_values,
        })
    }

    /// A table of that length, and where its words must be written before anything reads it. It
    /// finds its keys only one by one until it gets its `index`.
    pub(super) fn unwritten(live: usize, shift: u8, is_raw: [bool; 2]) -> (Word, *mut Word) {
        let mut map = Map::empty(shift, is_raw[0], is_raw[1]);
        let entries = map.entries_mut();
        (entries.live, entries.words) = (live, vec![Word(0); live << shift]);
        let words = entries.words.as_mut_ptr();
        (map.into_word(), words)
    }

    /// # Safety
    /// The word is a table from `unwritten`, now whole, that nothing is reading.
    pub(super) unsafe fn index(table: Word) {
        let entries = unsafe { &mut *object::content::<Entries>(table) };
        entries.rebuild(entries.live);
    }

    fn holding(entries: Entries) -> Map {
        // SAFETY: the object is new.
        unsafe { Map::from_word(object::boxed(layout::MAP, entries)) }
    }

    /// The content of a map that is then held once. A copy keeps every entry and slot in place.
    #[inline]
    fn entries_mut(&mut self) -> &mut Entries {
        if !self.0.is_unique() {
            *self = self.copy_shared_map();
        }
        // SAFETY: `self` is the only holder.
        unsafe { &mut *object::content(self.0.word()) }
    }

    #[cold]
    #[inline(never)]
    fn copy_shared_map(&self) -> Map {
        Heap::count_copy(self.live);
        // SAFETY: the words are alive, and the copy takes the new counts.
        self.each_counted(|word| _ = unsafe { word.retain() });
        let mut words = Vec::with_capacity(self.words.len() + (1 << self.shift));
        words.extend_from_slice(&self.words);
        Map::holding(Entries { words, index: self.index.clone(), recent: Cell::new(0), ..**self })
    }

    /// Makes room for `extra` more entries.
    pub fn reserve(&mut self, extra: usize) {
        let entries = self.entries_mut();
        if entries.used() + extra > UNINDEXED.max(entries.index.len() / 2) {
            entries.rebuild(entries.live + extra);
        }
        entries.words.reserve(extra << entries.shift);
    }

    /// Adds to a map, or replaces a value; a key that is there keeps its place and spelling.
    #[inline(always)]
    pub fn set(&mut self, key: Ref<'_>, value: Value) {
        assert!(!self.is_set());
        let value = value.into_item(self.raw_values);
        let entries = self.entries_mut();
        match entries.probe_recent(key).unwrap_or_else(|| entries.probe(key)) {
            Probe { entry: Some(entry), .. } => drop(entries.replace(entry, value)),
            Probe { hash, .. } => entries.push(hash, key, value),
        }
    }

    /// Gives the value of a key in a map to `change`, as its only holder if the map was, and
    /// stores what comes back.
    #[inline]
    pub fn update(&mut self, key: Ref<'_>, change: impl FnOnce(Option<Value>) -> Value) {
        assert!(!self.is_set());
        let entries = self.entries_mut();
        let Probe { entry, hash, .. } = entries.probe(key);
        let old = entry.map(|entry| entries.replace(entry, Word::NOTHING));
        let value = change(old).into_item(entries.raw_values);
        match entry {
            Some(entry) => drop(entries.replace(entry, value)),
            None => entries.push(hash, key, value),
        }
    }

    /// Adds to a set, and says whether the item is new.
    #[inline(always)]
    pub fn add(&mut self, item: Ref<'_>) -> bool {
        let Probe { entry, hash, .. } = self.probe(item);
        if entry.is_none() {
            self.entries_mut().push(hash, item, Word::NOTHING);
        }
        entry.is_none()
    }

    /// In constant time, keeping the order of the others.
    #[inline]
    pub fn remove(&mut self, key: Ref<'_>) {
        if let Probe { entry: Some(entry), slot, .. } = self.probe(key) {
            self.entries_mut().bury(entry, slot);
        }
    }
}

/// A map whose keys and values are counted.
impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Map {
        let mut map = Map::new(false, false);
        for (key, value) in entries {
            map.set(key.into().view(), value.into());
        }
        map
    }
}
