//! Stable sorting by the type table.
//!
//! Each key is first given a *rank*: 64 bits that never contradict its order. Sorting those is a
//! tight loop over numbers. Many keys of one rank are ranked again, by their next field or their next
//! bytes, and only what is left after that is compared in full.

use std::cmp::Ordering;

use super::compare_values;
use super::order::ordering_fields;
use crate::bytecode::{Shape, Type, TypeId, Types};
use crate::machine::{Machine, Outcome};
use crate::value::{Items, List, Ref};

const SIGN: u64 = 1 << 63;
/// How many times keys are ranked, and how far into records a rank looks.
const MAX_PASSES: usize = 8;
/// Fewer keys than this are compared at once.
const WORTH_RANKING: usize = 6;
const FEW: usize = 16;

/// The items in the order of their keys, which are of type `id` and as many.
pub fn sorted_by(
    machine: &mut Machine,
    items: Items<'_>,
    keys: Items<'_>,
    id: TypeId,
    is_descending: bool,
) -> Outcome<List> {
    if let Some(sorted) = few_sorted(&machine.types()[id], items, keys, is_descending) {
        return Ok(sorted);
    }
    let mut parts = Vec::new();
    if keys.len() >= WORTH_RANKING {
        list_parts(machine.types(), id, &[], &mut parts);
    }
    let index_bits = keys.len().next_power_of_two().trailing_zeros();
    let mut entries: Vec<u64> = (0..keys.len() as u64).collect();
    let (ranks, spare) = Default::default();
    let mut sorter = Sorter { machine, keys, id, is_descending, index_bits, ranks, spare };
    sorter.sort(&mut entries, &parts, if parts.is_empty() { 0 } else { MAX_PASSES })?;
    drop(sorter);
    Ok(List::of(entries.iter().map(|&entry| items.at(index(entry, index_bits))), items.is_raw()))
}

/// Sorts on the stack, when the keys are few and their ranks say all.
fn few_sorted(
    entry: &Type,
    items: Items<'_>,
    keys: Items<'_>,
    is_descending: bool,
) -> Option<List> {
    let mut entries = [(0, 0); FEW];
    let entries = entries.get_mut(..keys.len()).filter(|_| entry.compare.is_none())?;
    let (part, flip) = (
        Part { path: Vec::new(), shape: Some(&entry.shape) },
        u64::from(is_descending).wrapping_neg(),
    );
    for (index, key) in keys.iter().enumerate() {
        let (rank, is_exact) = part.rank(key, 0);
        entries[index] = is_exact.then_some((rank ^ flip, index))?;
    }
    entries.sort_unstable();
    Some(List::of(entries.iter().map(|entry| items.at(entry.1)), items.is_raw()))
}

/// The index of the first key that no other lies beyond.
pub fn extreme(
    machine: &mut Machine,
    keys: Items<'_>,
    id: TypeId,
    beyond: Ordering,
) -> Outcome<Option<usize>> {
    let entry = &machine.types()[id];
    let Some(mut best) = keys.get(0).map(|key| (0, key)) else { return Ok(None) };
    for (index, key) in keys.iter().enumerate().skip(1) {
        let ordering = match entry.shape {
            Shape::Float if entry.compare.is_none() => {
                rank_float(key.float()).cmp(&rank_float(best.1.float()))
            }
            Shape::Integer if entry.compare.is_none() => key.integer().cmp(&best.1.integer()),
            _ => compare_values(machine, id, key, best.1)?,
        };
        if ordering == beyond {
            best = (index, key);
        }
    }
    Ok(Some(best.0))
}

/// An entry is an item's index, below a rank. That makes any sort of entries stable.
#[inline]
fn index(entry: u64, index_bits: u32) -> usize {
    (entry & ((1 << index_bits) - 1)) as usize
}

/// Something inside a key that takes part in its order.
struct Part<'a> {
    /// The slots that lead to it.
    path: Vec<usize>,
    /// None when it cannot be ranked.
    shape: Option<&'a Shape>,
}

/// Adds the parts of a type, the most significant first, up to one that cannot be ranked.
fn list_parts<'a>(types: &'a Types, mut id: TypeId, path: &[usize], parts: &mut Vec<Part<'a>>) {
    while let (Shape::Subtype(base), None) = (&types[id].shape, types[id].compare) {
        id = *base;
    }
    let entry = &types[id];
    let is_derived = entry.compare.is_none() && path.len().max(parts.len()) < MAX_PASSES;
    match &entry.shape {
        Shape::Record(layout)
            if is_derived && !layout.fields.is_empty() && entry.name != "std.prelude.Range" =>
        {
            for field in ordering_fields(entry, layout) {
                if parts.last().is_none_or(|part| part.shape.is_some()) {
                    list_parts(types, field.holds, &[path, &[field.slot.into()]].concat(), parts);
                }
            }
        }
        shape => parts.push(Part { path: path.to_vec(), shape: is_derived.then_some(shape) }),
    }
}

impl Part<'_> {
    #[inline]
    fn of<'key>(&self, key: Ref<'key>) -> Ref<'key> {
        self.path.iter().fold(key, |record, &slot| record.field(slot))
    }

    /// How many leading bytes the keys share, if this part is a Text.
    fn common_length<'key>(&self, mut keys: impl Iterator<Item = Ref<'key>>) -> usize {
        let (Some(Shape::Text), Some(first)) = (self.shape, keys.next()) else { return 0 };
        let first = self.of(first).text();
        keys.fold(first.len(), |common, key| {
            let text = self.of(key).text();
            first.bytes().zip(text.bytes()).take(common).take_while(|(a, b)| a == b).count()
        })
    }

    /// The rank, and whether only equal parts have it.
    #[inline]
    fn rank(&self, key: Ref<'_>, common: usize) -> (u64, bool) {
        let part = self.of(key);
        match self.shape {
            Some(Shape::Integer | Shape::Boolean | Shape::Opaque) if part.resource().is_none() => {
                (part.integer().saturated() as u64 ^ SIGN, part.word().is_small())
            }
            Some(Shape::Float) => (rank_float(part.float()), true),
            Some(Shape::Decimal) => {
                let decimal = part.decimal();
                let beyond = if decimal.is_negative() { f64::MIN } else { f64::MAX };
                (rank_float(decimal.to_float().unwrap_or(beyond)), false)
            }
            Some(Shape::Text) => rank_bytes(&part.text().as_bytes()[common..]),
            Some(Shape::Sum(_)) => (part.variant() as u64, part.word().is_small()),
            _ => (0, false),
        }
    }
}

struct Sorter<'a> {
    machine: &'a mut Machine,
    keys: Items<'a>,
    id: TypeId,
    is_descending: bool,
    index_bits: u32,
    ranks: Vec<u64>,
    spare: Vec<u64>,
}

impl Sorter<'_> {
    /// Sorts entries whose keys differ only in these parts.
    fn sort(&mut self, entries: &mut [u64], parts: &[Part<'_>], passes: usize) -> Outcome<()> {
        if passes == 0 || entries.len() < WORTH_RANKING {
            return self.compare_in_full(entries);
        }
        let Some((part, later)) = parts.split_first() else { return Ok(()) };
        let is_exact = self.rank(entries, part);
        entries.sort_unstable();
        if is_exact && later.is_empty() {
            return Ok(());
        }
        let (index_bits, length) = (self.index_bits, entries.len());
        for ties in entries.chunk_by_mut(|left, right| (left ^ right) >> index_bits == 0) {
            match ties.len() {
                1 => {}
                _ if is_exact => self.sort(ties, later, passes - 1)?,
                fewer if fewer < length => self.sort(ties, parts, passes - 1)?,
                _ => self.compare_in_full(ties)?,
            }
        }
        Ok(())
    }

    /// Gives each entry as much of its rank as fits, and says whether equal ones mean equal parts.
    fn rank(&mut self, entries: &mut [u64], part: &Part<'_>) -> bool {
        let (all, index_bits) = (self.keys, self.index_bits);
        let keys = entries.iter().map(|&entry| all.at(index(entry, index_bits)));
        let common = part.common_length(keys.clone());
        let (flip, mut is_exact) = (if self.is_descending { u64::MAX } else { 0 }, true);
        self.ranks.clear();
        self.ranks.extend(keys.map(|key| {
            let (rank, says_all) = part.rank(key, common);
            is_exact &= says_all;
            rank ^ flip
        }));
        let lowest = self.ranks.iter().copied().min().unwrap_or(0);
        let used = self.ranks.iter().fold(0, |bits, rank| bits | (rank - lowest));
        let dropped = index_bits.saturating_sub(used.leading_zeros());
        for (entry, rank) in entries.iter_mut().zip(&self.ranks) {
            *entry = (rank - lowest) >> dropped << index_bits | index(*entry, index_bits) as u64;
        }
        is_exact && dropped <= used.trailing_zeros()
    }

    fn compare_in_full(&mut self, entries: &mut [u64]) -> Outcome<()> {
        merge_sort(entries, &mut self.spare, &mut |left, right| {
            let [left, right] = [left, right].map(|it| self.keys.at(index(it, self.index_bits)));
            let ordering = compare_values(self.machine, self.id, left, right)?;
            Ok(if self.is_descending { ordering.reverse() } else { ordering })
        })
    }
}

#[inline]
fn rank_float(float: f64) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    let bits = (float + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// The first eight bytes, which say all about a text that is no longer and does not end in a NUL.
#[inline]
fn rank_bytes(bytes: &[u8]) -> (u64, bool) {
    let placed = bytes.iter().take(8).enumerate();
    let rank = placed.fold(0, |rank, (index, &byte)| rank | u64::from(byte) << (56 - 8 * index));
    (rank, bytes.len() <= 8 && bytes.last() != Some(&0))
}

/// Unlike the standard library's, this sort lets a comparison stop it, or be inconsistent.
fn merge_sort(
    items: &mut [u64],
    spare: &mut Vec<u64>,
    compare: &mut impl FnMut(u64, u64) -> Outcome<Ordering>,
) -> Outcome<()> {
    if items.len() < 2 {
        return Ok(());
    }
    let middle = items.len() / 2;
    merge_sort(&mut items[..middle], spare, compare)?;
    merge_sort(&mut items[middle..], spare, compare)?;
    if items.len() > 8 && compare(items[middle - 1], items[middle])?.is_le() {
        return Ok(());
    }
    spare.clear();
    spare.extend_from_slice(&items[..middle]);
    let (mut left, mut right) = (0, middle);
    while left < middle && right < items.len() {
        let takes_right = compare(spare[left], items[right])?.is_gt();
        items[left + right - middle] = if takes_right { items[right] } else { spare[left] };
        right += usize::from(takes_right);
        left += usize::from(!takes_right);
    }
    items[left + right - middle..right].copy_from_slice(&spare[left..]);
    Ok(())
}
