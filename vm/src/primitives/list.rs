//! The methods of List.

use std::cmp::Ordering;

use super::{Answer, Call, Group, Item, Key, Saturated};
use crate::bytecode::{Shape, Type, TypeId};
use crate::machine::Outcome;
use crate::operations::arithmetic::finite;
use crate::operations::{self, sorted_by};
use crate::value::{Crash, Decimal, Entries, Integer, Items, List, Map, Ref, Value};
use crate::value::{Handle, Text, Word, check_size, is_same};

pub(super) static LIST: Group = primitives! {
    "std.prelude.List.";
    "length" "(List<A>) Integer" => Items::len,
    "is_empty" "(List<A>) Boolean" => Items::is_empty,
    "at" "(List<A>, Integer) A?" => at,
    "first" "(List<A>) A?" => |items| at(items, Saturated(0)),
    "last" "(List<A>) A?" => last,
    "rest" "(List<A>) List<A>" => |list| slice(list, Saturated(1), Saturated(i64::MAX)),
    "without_last" "(List<A>) List<A>" => without_last,
    "without_index" "(List<A>, Integer) List<A>" => without_index,
    "with_at" "(List<A>, Integer, A) List<A>" => with_at,
    "take" "(List<A>, Integer) List<A>" => |list, length| slice(list, Saturated(0), length),
    "drop" "(List<A>, Integer) List<A>" => |list, length| slice(list, length, Saturated(i64::MAX)),
    "slice" "(List<A>, Integer, Integer) List<A>" => slice,
    "append" "(List<A>, A) List<A>" => append,
    "append_all" "(List<A>, List<A>) List<A>" => append_all,
    "reversed" "(List<A>) List<A>" => reversed,
    "contains" "(List<A>, A) Boolean" => |items, item| index_of(items, item).is_some(),
    "index_of" "(List<A>, A) Integer?" => index_of,
    "with_index" "(List<A>) List<Pair<A, Integer>>" => with_index,
    "sorted" "(List<A>) List<A>" => sorted,
    "largest" "(List<A>) A?" => |call, items| extreme(call, items, Ordering::Greater),
    "smallest" "(List<A>) A?" => |call, items| extreme(call, items, Ordering::Less),
    "distinct" "(List<A>) List<A>" => distinct,
    "to_set" "(List<A>) Set<A>" => to_set,
    "to_list" "(List<A>) List<A>" => |list: List| list,
    "run_of" "(List<A>, Set<A>, Integer, Integer) Integer" => run::<true>,
    "run_until" "(List<A>, Set<A>, Integer, Integer) Integer" => run::<false>,
    "flattened" "(List<List<A>>) List<A>" => flattened,
    "join" "(List<Text>, Text) Text" => Text::separated,
    "slice_text" "(List<Text>, Integer, Integer) Text" => slice_text,
    "sum" "(List<Integer>) Integer" => sum_integers,
    "sum" "(List<Decimal>) Decimal" => sum_decimals,
    "sum" "(List<Float>) Float" => sum_floats,
};

fn at(items: Items<'_>, index: Saturated) -> Option<Ref<'_>> {
    items.get(index.0 as usize)
}

fn last(items: Items<'_>) -> Option<Ref<'_>> {
    items.iter().next_back()
}

/// The range from `start` to `stop`, brought within a length.
#[inline]
pub(super) fn bounds(start: Saturated, stop: Saturated, length: usize) -> std::ops::Range<usize> {
    let start = start.clamped(length);
    start..stop.clamped(length).max(start)
}

#[inline]
fn slice(list: List, start: Saturated, stop: Saturated) -> List {
    let range = bounds(start, stop, list.len());
    list.slice(range)
}

fn without_last(list: List) -> List {
    let stop = list.len().saturating_sub(1);
    list.slice(0..stop)
}

fn without_index(list: List, index: i64) -> List {
    if (index as usize) < list.len() { list.remove(index as usize) } else { list }
}

fn with_at(mut list: List, index: i64, item: Item) -> List {
    if (index as usize) < list.len() {
        list.set(index as usize, item.0);
    }
    list
}

pub(super) fn may_nest(call: Call<'_>, item: TypeId) -> bool {
    let types = call.types();
    call.machine.memo.may_nest(types, item)
}

fn items_may_nest(call: Call<'_>) -> bool {
    let item = call.item_of(0);
    may_nest(call, item)
}

fn append(call: Call<'_>, mut list: List, item: Item) -> Result<List, Crash> {
    list.append_one(item.0, || items_may_nest(call))?;
    Ok(list)
}

fn append_all(call: Call<'_>, mut list: List, others: List) -> Result<List, Crash> {
    if list.is_empty() {
        return Ok(others);
    }
    list.append(others.items(), || items_may_nest(call))?;
    Ok(list)
}

fn reversed(mut list: List) -> List {
    list.reverse();
    list
}

fn index_of(items: Items<'_>, Key(wanted): Key<'_>) -> Option<usize> {
    if !wanted.is_plain() && Text::accepts(wanted) {
        let text = wanted.text();
        let is_wanted =
            |item: Ref<'_>| Text::accepts(item) && is_same(item.text().as_bytes(), text.as_bytes());
        return items.iter().position(is_wanted);
    }
    if !wanted.is_plain() {
        return wanted.position_in(items);
    }
    // A test without an early exit compiles to a vector loop.
    let is_wanted = |word: &Word| *word == wanted.word();
    let holds_it = |chunk: &[Word]| chunk.iter().fold(false, |found, word| found | is_wanted(word));
    let skipped = items.words().chunks(16).position(holds_it)? * 16;
    items.words()[skipped..].iter().position(is_wanted).map(|index| skipped + index)
}

fn with_index(items: Items<'_>) -> List {
    items
        .iter()
        .enumerate()
        .map(|(index, item)| Value::record([item.owned(), index.into()]))
        .collect()
}

/// If the items are ordered as their words are once some bits are flipped, those bits.
fn order_of_words(entry: &Type, items: Items<'_>) -> Option<u64> {
    let marks = items.words().iter().fold(0, |bits, word| bits | word.0);
    match entry.shape {
        _ if entry.compare.is_some() => None,
        Shape::Integer if Word(marks).is_small() => Some(1 << 63),
        Shape::Text if items.iter().all(Ref::is_plain) => Some(0),
        _ => None,
    }
}

/// Sorts the items of the first parameter's type.
pub(super) fn sorted(call: Call<'_>, mut list: List) -> Outcome<List> {
    let id = call.item_of(0);
    let Some(flip) = order_of_words(&call.types()[id], list.items()) else {
        return sorted_by(call.machine, list.items(), list.items(), id, false);
    };
    list.sort_by_bits(flip);
    Ok(list)
}

/// The first item that no other lies beyond.
fn extreme(call: Call<'_>, items: Items<'_>, beyond: Ordering) -> Outcome<Option<Value>> {
    let id = call.item_of(0);
    if let Some(flip) = order_of_words(&call.types()[id], items) {
        let flip = if beyond.is_gt() { !flip } else { flip };
        let best = items.words().iter().map(|word| word.0 ^ flip).min();
        return Ok(best.and_then(|bits| Value::plain(Word(bits ^ flip))));
    }
    Ok(operations::extreme(call.machine, items, id, beyond)?.map(|index| items.at(index).owned()))
}

fn to_set(items: Items<'_>) -> Map {
    set_of(items, 64)
}

/// The set is dropped at once, so spare room in it costs nothing.
fn distinct(items: Items<'_>) -> List {
    if items.len() <= 16 && items.iter().all(Ref::is_plain) {
        let (words, mut kept) = (items.words(), List::with_capacity(items.len(), items.is_raw()));
        let firsts = (0..words.len()).filter(|&index| !words[..index].contains(&words[index]));
        firsts.for_each(|index| kept.push(items.at(index)));
        return kept;
    }
    List::of(set_of(items, 1 << 14).keys(), items.is_raw())
}

/// A set that starts with room for at most so many of the items.
fn set_of(items: Items<'_>, room: usize) -> Map {
    /// If this many first items all differ, the rest probably do too.
    const SAMPLE: usize = 1024;
    let mut set = Map::new_set(items.is_raw());
    set.reserve(items.len().min(room));
    for (index, item) in items.iter().enumerate() {
        if index == SAMPLE && set.len() == SAMPLE {
            set.reserve(items.len() - SAMPLE);
        }
        set.add(item);
    }
    set
}

/// The first index from `start` whose item's membership is not `INSIDE`, else `stop`.
fn run<const INSIDE: bool>(
    items: Items<'_>,
    set: &Entries,
    start: Saturated,
    stop: Saturated,
) -> usize {
    let range = bounds(start, stop, items.len());
    range.start + items.part(range).iter().take_while(|&item| set.contains(item) == INSIDE).count()
}

fn flattened(call: Call<'_>, lists: Items<'_>) -> Answer<List> {
    let Shape::List(item) = *call.types().shape(call.result()) else { unreachable!() };
    let length: usize = lists.iter().map(|list| list.items().len()).sum();
    let mut all = List::with_capacity(check_size(length * 8)? / 8, call.types()[item].is_raw);
    lists.iter().try_for_each(|list| all.append(list.items(), || true))?;
    Ok(all)
}

fn slice_text(texts: Items<'_>, start: Saturated, stop: Saturated) -> Result<Text, Crash> {
    Text::concatenated(texts.part(bounds(start, stop, texts.len())))
}

fn sum_integers(items: Items<'_>) -> Integer {
    // Summing the halves apart cannot overflow, so it needs no test and becomes a vector loop.
    let add = |(bits, high, low), word: &Word| {
        (bits | word.0, high + (word.0 as i64 >> 32), low + (word.0 & 0xFFFF_FFFF))
    };
    let (bits, high, low) = items.words().iter().fold((0, 0i64, 0u64), add);
    if Word(bits).is_small() {
        return (((i128::from(high) << 32) + i128::from(low)) >> 1).into();
    }
    items.iter().fold(0i64.into(), |sum: Integer, item| sum.plus(&item.integer()))
}

fn sum_decimals(items: Items<'_>) -> Result<Decimal, Crash> {
    items.iter().try_fold(Decimal::ZERO, |sum, item| sum.plus(item.decimal()))
}

fn sum_floats(items: Items<'_>) -> Result<f64, Crash> {
    finite(items.iter().fold(0.0, |sum, item| sum + item.float()))
}
