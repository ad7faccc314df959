//! Equality and hashing by structure. Objects describe themselves, so neither needs a type, and
//! both keep their own stack, so depth costs no native stack.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::FixedState;
use num_bigint::BigInt;

use super::object::{Header, layout};
use super::wide::Wide;
use super::{Entries, Items, Ref, Word, is_same};

/// Whether a value equals exactly the values with the same bits.
#[inline]
pub(super) fn is_plain(value: Ref<'_>) -> bool {
    !value.is_raw() && (value.word().is_small() || value.word().is_short_text())
}

/// The fields of a cell or the items of a list, if they are all plain, as those of most keys are.
#[inline(always)]
pub(super) fn plain_parts(value: Ref<'_>) -> Option<&[Word]> {
    parts(value).filter(|parts| parts.iter().all(|word| word.is_small() || word.is_short_text()))
}

/// The fields of a cell or the items of a list, unless one is raw.
#[inline(always)]
fn parts(value: Ref<'_>) -> Option<&[Word]> {
    Some(match value.header()? {
        Header { tag: layout::LIST, .. } if !value.items().is_raw() => value.items().words(),
        Header { tag, counted, size, .. } if tag < layout::FAILURE && counted == size => {
            value.slots()
        }
        _ => return None,
    })
}

/// Whether `other` equals a value with these plain parts.
#[inline(always)]
pub(super) fn equal_to_plain(value: Ref<'_>, plain: &[Word], other: Ref<'_>) -> bool {
    other.has_tag(value.variant() as u16)
        && parts(other).is_some_and(|others| {
            others.len() == plain.len() && shared_length(plain, others) == plain.len()
        })
}

/// How many leading words two slices share. Whole blocks are compared by a vector loop.
#[inline(always)]
fn shared_length(left: &[Word], right: &[Word]) -> usize {
    let blocks = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
    let is_alike = |(left, right): &(&[Word; 8], &[Word; 8])| {
        left.iter().zip(*right).fold(0, |bits, (left, right)| bits | (left.0 ^ right.0)) == 0
    };
    let skipped = 8 * blocks.take_while(is_alike).count();
    skipped + left[skipped..].iter().zip(&right[skipped..]).take_while(|(a, b)| a == b).count()
}

/// The parts of a cell, a list, a map or a set that are still to be visited.
#[derive(Clone, Copy)]
enum Parts<'a> {
    Fields { cell: Ref<'a>, next: usize, size: usize },
    Items(Items<'a>),
    Entries { entries: &'a Entries, cursor: usize },
}

impl<'a> Parts<'a> {
    #[inline]
    fn of(value: Ref<'a>) -> Option<Parts<'a>> {
        let header = value.header()?;
        match header.tag {
            layout::LIST => Some(Parts::Items(value.items())),
            layout::MAP => Some(Parts::Entries { entries: value.entries(), cursor: 0 }),
            tag if tag >= layout::FIRST_KIND => None,
            tag => {
                let next = usize::from(tag == layout::FAILURE);
                Some(Parts::Fields { cell: value, next, size: usize::from(header.size) })
            }
        }
    }

    /// The next field or item, or the next value of a map with its key.
    #[inline(always)]
    fn next(&mut self) -> Option<(Option<Ref<'a>>, Ref<'a>)> {
        match self {
            Parts::Fields { cell, next, size } => {
                let field = (next < size).then(|| cell.field(*next))?;
                *next += 1;
                Some((None, field))
            }
            Parts::Items(items) => {
                let item = items.get(0)?;
                *items = items.part(1..items.len());
                Some((None, item))
            }
            Parts::Entries { entries, cursor } => {
                entries.next(cursor).map(|(key, value)| (Some(key), value))
            }
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        match self {
            Parts::Fields { next, size, .. } => next == size,
            Parts::Items(items) => items.is_empty(),
            Parts::Entries { .. } => false,
        }
    }
}

/// Whether two values are equal, or `None` when that depends on their parts.
#[inline(always)]
fn equal_outside(left: Ref<'_>, right: Ref<'_>) -> Option<bool> {
    if left.word() == right.word() {
        return Some(true);
    }
    if left.is_raw() || right.is_raw() {
        return Some(left.float() == right.float());
    }
    if is_plain(left) {
        return Some(false);
    }
    let (Some(header), Some(other)) = (left.header(), right.header()) else {
        return Some(equal_decimals(left, right));
    };
    match header.tag {
        tag if tag != other.tag => Some(false),
        ..layout::FIRST_KIND => Some(plain_parts(left)?.iter().eq(right.slots())),
        layout::TEXT => Some(is_same(left.text().as_bytes(), right.text().as_bytes())),
        layout::LIST => (left.items().len() != right.items().len()).then_some(false),
        layout::MAP => (left.entries().len() != right.entries().len()).then_some(false),
        layout::INTEGER | layout::WIDE => Some(left.integer().cmp(&right.integer()).is_eq()),
        layout::DECIMAL => Some(equal_decimals(left, right)),
        layout::BYTES => Some(left.bytes() == right.bytes()),
        _ => Some(false),
    }
}

fn equal_decimals(left: Ref<'_>, right: Ref<'_>) -> bool {
    left.try_decimal().is_some_and(|left| Some(left) == right.try_decimal())
}

#[inline]
pub(super) fn equal(left: Ref<'_>, right: Ref<'_>) -> bool {
    equal_outside(left, right).unwrap_or_else(|| equal_by_parts(left, right))
}

/// Most records are settled by their own fields, which needs no stack.
#[inline(never)]
fn equal_by_parts(left: Ref<'_>, right: Ref<'_>) -> bool {
    if left.variant() >= usize::from(layout::FAILURE) {
        return equal_inside(left, right);
    }
    for (slot, (own, other)) in left.slots().iter().zip(right.slots()).enumerate() {
        if own != other {
            match equal_outside(left.field(slot), right.field(slot)) {
                Some(true) => {}
                Some(false) => return false,
                None => return equal_inside(left, right),
            }
        }
    }
    true
}

/// Compares the parts of two objects of one shape and size.
#[inline(never)]
fn equal_inside(left: Ref<'_>, right: Ref<'_>) -> bool {
    let open = |left, right| Parts::of(left).zip(Parts::of(right));
    let mut outer = Vec::new();
    let mut current = open(left, right);
    while let Some((lefts, rights)) = &mut current {
        if let (Parts::Items(left), Parts::Items(right)) = (&mut *lefts, &mut *rights) {
            let rest = shared_length(left.words(), right.words())..left.len();
            (*left, *right) = (left.part(rest.clone()), right.part(rest));
        }
        let Some((key, left)) = lefts.next() else {
            current = outer.pop();
            continue;
        };
        let right = match (key, &mut *rights) {
            (Some(key), Parts::Entries { entries, .. }) if entries.is_set() => {
                entries.contains(key).then_some(left)
            }
            (Some(key), Parts::Entries { entries, .. }) => entries.get(key),
            _ => rights.next().map(|(_, right)| right),
        };
        let Some(right) = right else { return false };
        match equal_outside(left, right) {
            Some(true) => {}
            Some(false) => return false,
            None => {
                if !lefts.is_done() {
                    outer.push((*lefts, *rights));
                }
                current = open(left, right);
            }
        }
    }
    true
}

/// Folds the two halves of a product together, which mixes every bit into every other.
#[inline]
fn mix(state: u64, bits: u64) -> u64 {
    let product = u128::from(state ^ bits) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn hash_text(text: &str, seed: u64) -> u64 {
    let mut hasher = FixedState::with_seed(seed).build_hasher();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// The hash of a value without parts.
#[inline]
fn hash_outside(value: Ref<'_>, seed: u64) -> u64 {
    fn of(content: impl Hash, seed: u64) -> u64 {
        FixedState::with_seed(seed).hash_one(content)
    }
    let word = value.word();
    if value.is_raw() {
        return mix(seed, if word == Word::float(-0.0) { 0 } else { word.0 });
    }
    if is_plain(value) {
        return mix(seed, word.0);
    }
    if value.has_tag(layout::TEXT) {
        return hash_text(&value.text(), seed);
    }
    if let Some(decimal) = value.try_decimal() {
        return of(decimal.reduced(), seed);
    }
    match value.header().map(|header| header.tag) {
        Some(layout::INTEGER) => of(value.content::<BigInt>(layout::INTEGER), seed),
        Some(layout::WIDE) => of(value.content::<Wide>(layout::WIDE), seed),
        Some(layout::BYTES) => of(value.bytes(), seed),
        _ => mix(seed, word.0),
    }
}

fn hash(value: Ref<'_>, seed: u64) -> u64 {
    match Parts::of(value) {
        Some(parts) => hash_inside(value, parts, seed),
        None => hash_outside(value, seed),
    }
}

#[inline(never)]
fn hash_inside<'a>(value: Ref<'a>, mut parts: Parts<'a>, seed: u64) -> u64 {
    let opening = |value: Ref<'_>| mix(seed, value.variant() as u64).rotate_left(29);
    // Entries are summed, since their order does not count. A map's keys are left out, being
    // hashed already when they are looked up, unless they have no parts.
    let absorb = |state: u64, key: Option<Ref<'_>>, part: u64| match key {
        Some(key) if Parts::of(key).is_none() => {
            state.wrapping_add(mix(hash_outside(key, seed).rotate_left(17), part))
        }
        Some(_) => state.wrapping_add(mix(seed, part)),
        None => mix(state.rotate_left(5), part),
    };
    let mut outer = Vec::new();
    let mut state = opening(value);
    loop {
        match parts.next() {
            Some((key, part)) => match Parts::of(part) {
                Some(inner) => {
                    outer.push((parts, key, state));
                    (parts, state) = (inner, opening(part));
                }
                None => state = absorb(state, key, hash_outside(part, seed)),
            },
            None => {
                let Some((rest, key, before)) = outer.pop() else { return state };
                (parts, state) = (rest, absorb(before, key, state));
            }
        }
    }
}

/// The hash that tables use. Its seed is drawn anew for each process,
/// so that input cannot be prepared to collide. No order depends on it.
#[inline(always)]
pub(super) fn table_hash(key: Ref<'_>) -> u32 {
    if is_plain(key) {
        table_hash_of_word(key.word())
    } else if key.has_tag(layout::TEXT) {
        finished(hash_text(&key.text(), table_seed()))
    } else if let Some(plain) = plain_parts(key) {
        table_hash_of_plain(key, plain)
    } else {
        finished(hash(key, table_seed()))
    }
}

/// `table_hash` of a plain key.
#[inline(always)]
pub(super) fn table_hash_of_word(key: Word) -> u32 {
    finished(mix(table_seed(), key.0))
}

/// `table_hash` of a key with these plain parts.
#[inline(always)]
pub(super) fn table_hash_of_plain(key: Ref<'_>, plain: &[Word]) -> u32 {
    let opening = mix(table_seed(), key.variant() as u64);
    finished(plain.iter().fold(opening, |state, word| mix(state, word.0).rotate_left(5)))
}

static TABLE_SEED: AtomicU64 = AtomicU64::new(0);

/// Comes before any table gets an index.
pub(super) fn draw_table_seed() {
    static DRAWN: Once = Once::new();
    DRAWN.call_once(|| TABLE_SEED.store(RandomState::new().hash_one(()), Relaxed));
}

#[inline(always)]
fn table_seed() -> u64 {
    TABLE_SEED.load(Relaxed)
}

#[inline(always)]
fn finished(mixed: u64) -> u32 {
    (mixed.wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32) as u32
}

impl Ref<'_> {
    /// Whether two values of one type are equal by structure.
    #[inline]
    pub fn equals(self, other: Ref<'_>) -> bool {
        equal(self, other)
    }

    /// The index of the first equal item. Most records differ in a field that fits its word, and
    /// telling those apart follows no further pointer.
    pub fn position_in(self, items: Items<'_>) -> Option<usize> {
        let is_cell = self.header().is_some_and(|it| it.tag < layout::FAILURE);
        let slots = if is_cell { self.slots() } else { &[] };
        let plain = Vec::from_iter((0..slots.len()).filter(|&slot| is_plain(self.field(slot))));
        let may_be = |item: Ref<'_>| {
            plain.is_empty()
                || item.has_tag(self.variant() as u16)
                    && plain.iter().all(|&it| item.slots().get(it) == slots.get(it))
        };
        items.iter().position(|item| may_be(item) && equal(self, item))
    }

    /// Whether the value equals exactly the values with the same bits.
    #[inline]
    pub fn is_plain(self) -> bool {
        is_plain(self)
    }

    /// The same for equal values, and from run to run.
    pub fn stable_hash(self) -> u64 {
        hash(self, 0x2545_F491_4F6C_DD1D)
    }
}
