//! The methods of Map and Set.

use super::{Call, Group, Item, Key, list};
use crate::value::{Entries, List, Map, Ref, Value};

pub(super) static MAP: Group = primitives! {
    "std.prelude.Map.";
    "length" "(Map<K, V>) Integer" => Entries::len,
    "is_empty" "(Map<K, V>) Boolean" => Entries::is_empty,
    "get" "(Map<K, V>, K) V?" => get,
    "contains_key" "(Map<K, V>, K) Boolean" => contains,
    "set" "(Map<K, V>, K, V) Map<K, V>" => set,
    "without" "(Map<K, V>, K) Map<K, V>" => without,
    "keys" "(Map<K, V>) List<K>" => keys,
    "values" "(Map<K, V>) List<V>" => values,
    "entries" "(Map<K, V>) List<Pair<K, V>>" => entries,
    "to_list" "(Map<K, V>) List<Pair<K, V>>" => entries,
    "merged" "(Map<K, V>, Map<K, V>) Map<K, V>" => merged,
};

pub(super) static SET: Group = primitives! {
    "std.prelude.Set.";
    "length" "(Set<A>) Integer" => Entries::len,
    "is_empty" "(Set<A>) Boolean" => Entries::is_empty,
    "contains" "(Set<A>, A) Boolean" => contains,
    "add" "(Set<A>, A) Set<A>" => add,
    "without" "(Set<A>, A) Set<A>" => without,
    "union" "(Set<A>, Set<A>) Set<A>" => union,
    "intersection" "(Set<A>, Set<A>) Set<A>" => intersection,
    "difference" "(Set<A>, Set<A>) Set<A>" => difference,
    "is_subset_of" "(Set<A>, Set<A>) Boolean" => is_subset_of,
    "sorted" "(Set<A>) List<A>" => |call: Call, set: &Entries| list::sorted(call, keys(set)),
    "to_list" "(Set<A>) List<A>" => keys,
};

#[inline(always)]
fn get<'a>(map: &'a Entries, key: Key<'_>) -> Option<Ref<'a>> {
    map.get(key.0)
}

#[inline(always)]
fn contains(entries: &Entries, key: Key<'_>) -> bool {
    entries.contains(key.0)
}

#[inline(always)]
fn set(mut map: Map, key: Key<'_>, value: Item) -> Map {
    map.set(key.0, value.0);
    map
}

#[inline(always)]
fn add(mut set: Map, item: Key<'_>) -> Map {
    set.add(item.0);
    set
}

fn without(mut map: Map, key: Key<'_>) -> Map {
    map.remove(key.0);
    map
}

fn keys(entries: &Entries) -> List {
    List::of(entries.keys(), entries.has_raw_keys())
}

fn values(map: &Entries) -> List {
    List::of(map.iter().map(|(_, value)| value), map.has_raw_values())
}

fn entries(map: &Entries) -> List {
    map.iter().map(|(key, value)| Value::record([key.owned(), value.owned()])).collect()
}

fn merged(mut map: Map, other: &Entries) -> Map {
    other.iter().for_each(|(key, value)| map.set(key, value.owned()));
    map
}

fn union(mut set: Map, other: &Entries) -> Map {
    other.keys().for_each(|item| _ = set.add(item));
    set
}

fn filtered(set: &Entries, is_kept: impl Fn(Ref<'_>) -> bool) -> Map {
    let mut kept = Map::new_set(set.has_raw_keys());
    set.keys().filter(|&item| is_kept(item)).for_each(|item| _ = kept.add(item));
    kept
}

/// Walks `other` when that is far smaller, so that asking a large set about a few items is cheap.
fn intersection(set: &Entries, other: &Entries) -> Map {
    if set.len() / 4 < other.len() {
        return filtered(set, |item| other.contains(item));
    }
    let mut cursors: Vec<_> = other.keys().filter_map(|item| set.cursor_of(item)).collect();
    cursors.sort_unstable();
    let mut common = Map::new_set(set.has_raw_keys());
    let entries = cursors.iter_mut().filter_map(|cursor| set.next(cursor));
    entries.for_each(|(item, _)| _ = common.add(item));
    common
}

/// Walks the smaller of the two, so that taking a few items from a large set is cheap.
fn difference(mut set: Map, other: &Entries) -> Map {
    if set.len() < other.len() {
        return filtered(&set, |item| !other.contains(item));
    }
    other.keys().for_each(|item| set.remove(item));
    set
}

fn is_subset_of(set: &Entries, other: &Entries) -> bool {
    set.len() <= other.len() && set.keys().all(|item| other.contains(item))
}
