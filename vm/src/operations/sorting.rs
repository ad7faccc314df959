//! Stable sorting by the type table.
//!
//! Each key is first given a *rank*: 64 bits that never contradict its order. Sorting those is a
//! tight loop over numbers, and only keys of equal rank are then compared in full.

use std::cmp::Ordering;

use super::compare_values;
use super::order::ordering_fields;
use crate::bytecode::{Shape, TypeId, Types};
use crate::machine::{Machine, Outcome};
use crate::value::{Items, List, Ref};

const SIGN: u64 = 1 << 63;
/// How far into records a rank looks, since a type may begin with itself.
const MAX_DESCENT: usize = 8;

/// The items in the order of their keys, which are of type `id` and as many.
pub fn sorted_by(
    machine: &mut Machine,
    items: Items<'_>,
    keys: Items<'_>,
    id: TypeId,
    is_descending: bool,
) -> Outcome<List> {
    let mut ranker = Ranker::new(machine.types(), id, keys);
    let flip = if is_descending { u64::MAX } else { 0 };
    let mut ranks: Vec<u64> = keys.iter().map(|key| ranker.rank(key) ^ flip).collect();
    let index_bits = ranks.len().next_power_of_two().trailing_zeros();
    let is_exact = pack_with_indices(&mut ranks, index_bits) && ranker.is_exact;
    ranks.sort_unstable();
    let index = |packed: u64| (packed & ((1 << index_bits) - 1)) as usize;
    if !is_exact {
        let mut compare = |left, right| {
            let ordering =
                compare_values(machine, id, keys.at(index(left)), keys.at(index(right)))?;
            Ok(if is_descending { ordering.reverse() } else { ordering })
        };
        let mut spare = Vec::new();
        for ties in ranks.chunk_by_mut(|left, right| (left ^ right) >> index_bits == 0) {
            merge_sort(ties, &mut spare, &mut compare)?;
        }
    }
    Ok(List::of(ranks.iter().map(|&packed| items.at(index(packed))), items.is_raw()))
}

/// Puts each rank's index in its low bits, which makes any sort stable. Says whether all that tells
/// the ranks apart was kept.
fn pack_with_indices(ranks: &mut [u64], index_bits: u32) -> bool {
    let lowest = ranks.iter().copied().min().unwrap_or(0);
    let used = ranks.iter().fold(0, |bits, rank| bits | (rank - lowest));
    let dropped = index_bits.saturating_sub(used.leading_zeros());
    for (index, rank) in ranks.iter_mut().enumerate() {
        *rank = (*rank - lowest) >> dropped << index_bits | index as u64;
    }
    dropped <= used.trailing_zeros()
}

struct Ranker<'a> {
    /// The slots that lead from a key to its most significant part.
    path: Vec<usize>,
    /// That part's shape; none under a declared order.
    shape: Option<&'a Shape>,
    /// How many leading bytes all the texts share.
    common: usize,
    /// Whether, so far, equal ranks mean equal keys.
    is_exact: bool,
}

impl<'a> Ranker<'a> {
    fn new(types: &'a Types, mut id: TypeId, keys: Items<'_>) -> Self {
        let mut ranker = Ranker { path: Vec::new(), shape: None, common: 0, is_exact: true };
        while types[id].compare.is_none() && ranker.path.len() < MAX_DESCENT {
            let entry = &types[id];
            match &entry.shape {
                Shape::Subtype(base) => id = *base,
                Shape::Record(layout) if entry.name != "std.prelude.Range" => {
                    let Some(field) = ordering_fields(entry, layout).next() else { break };
                    ranker.path.push(field.slot.into());
                    ranker.is_exact &= ordering_fields(entry, layout).count() == 1;
                    id = field.holds;
                }
                shape => {
                    ranker.shape = Some(shape);
                    break;
                }
            }
        }
        if let (Some(Shape::Text), Some(first)) = (ranker.shape, keys.get(0)) {
            let first = ranker.part(first).text();
            ranker.common = keys.iter().fold(first.len(), |common, key| {
                let text = ranker.part(key).text();
                first.bytes().zip(text.bytes()).take(common).take_while(|(a, b)| a == b).count()
            });
        }
        ranker
    }

    #[inline]
    fn part<'key>(&self, key: Ref<'key>) -> Ref<'key> {
        self.path.iter().fold(key, |record, &slot| record.field(slot))
    }

    #[inline]
    fn rank(&mut self, key: Ref<'_>) -> u64 {
        let part = self.part(key);
        let (rank, is_exact) = match self.shape {
            Some(Shape::Integer | Shape::Boolean | Shape::Opaque) if part.resource().is_none() => {
                (part.integer().saturated() as u64 ^ SIGN, part.word().is_small())
            }
            Some(Shape::Float) => (rank_float(part.float()), true),
            Some(Shape::Decimal) => {
                let decimal = part.decimal();
                let beyond = if decimal.is_negative() { f64::MIN } else { f64::MAX };
                (rank_float(decimal.to_float().unwrap_or(beyond)), false)
            }
            Some(Shape::Text) => rank_bytes(&part.text().as_bytes()[self.common..]),
            Some(Shape::Sum(_)) => (part.variant() as u64, part.word().is_small()),
            _ => (0, false),
        };
        self.is_exact &= is_exact;
        rank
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
