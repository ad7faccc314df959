//! The pure primitives that the emitter binds itself, for queries, abilities and test reports,
//! and those of `std.collections`.

use std::cmp::Ordering;

use super::{Answer, Call, Group, Key, Saturated, list};
use crate::bytecode::TypeId;
use crate::machine::Outcome;
use crate::operations::{self, compare_values, sorted_by};
use crate::value::{Crash, Items, List, Map, Ref, Value, check_size};

pub(super) static RUNTIME: Group = primitives! {
    "std.runtime.";
    layout "Ordering" is "Less | Same | Greater";
    "show" "(A) Text" => show,
    "compare" "(A, A) Ordering" => compare,
    "hash" "(A) Integer" => |value: Ref| (value.stable_hash() >> 2) as i64,
    "sort_by" "(List<A>, List<K>, Boolean) List<A>" => sort_by,
    "first_by" "(List<A>, List<K>, Boolean) List<A>" => first_by,
    "group" "(Map<K, List<A>>, K, A) Map<K, List<A>>" => group,
    "origins" "(A) Integer" => |call: Call, _: Ref| call.machine.origins.arguments as i64,
    "with_origins" "(A, Integer) A" => with_origins,
};

pub(super) static COLLECTIONS: Group = primitives! {
    "std.collections.";
    "show" "(A) Text" => show,
    "filled" "(A, Integer) List<A>" => filled,
    "item_at" "(List<A>, Integer) A" => item_at,
};

fn filled(item: Ref<'_>, length: Saturated) -> Result<List, Crash> {
    let length = check_size(length.clamped(usize::MAX / 8) * 8)? / 8;
    Ok(List::of(std::iter::repeat_n(item, length), item.is_raw()))
}

fn item_at(items: Items<'_>, index: Saturated) -> Result<Ref<'_>, Crash> {
    items.get(index.0 as usize).ok_or(Crash("the list has no such item"))
}

/// The guards pass gives the result these origins in place of its arguments'.
fn with_origins(call: Call<'_>, value: Value, origins: Saturated) -> Value {
    call.machine.origins.result = origins.0 as u64;
    value
}

fn show(call: Call<'_>, value: Ref<'_>) -> Outcome<String> {
    let id = call.parameter(0);
    operations::show(call.machine, id, value)
}

fn compare(call: Call<'_>, left: Ref<'_>, right: Ref<'_>) -> Outcome<Value> {
    let id = call.parameter(0);
    Ok(Value::bare((compare_values(call.machine, id, left, right)? as isize + 1) as usize))
}

fn sort_by(call: Call<'_>, items: Items<'_>, keys: Items<'_>, is_descending: bool) -> Answer<List> {
    let id = key_type(&call, items, keys)?;
    Ok(sorted_by(call.machine, items, keys, id, is_descending)?)
}

/// What `sort_by` gives, without all but the first item.
fn first_by(
    call: Call<'_>,
    items: Items<'_>,
    keys: Items<'_>,
    is_descending: bool,
) -> Answer<List> {
    let id = key_type(&call, items, keys)?;
    let beyond = if is_descending { Ordering::Greater } else { Ordering::Less };
    let first = operations::extreme(call.machine, keys, id, beyond)?;
    Ok(List::of(first.map(|index| items.at(index)), items.is_raw()))
}

fn key_type(call: &Call<'_>, items: Items<'_>, keys: Items<'_>) -> Result<TypeId, Crash> {
    let is_paired = items.len() == keys.len();
    is_paired.then(|| call.item_of(1)).ok_or(Crash("sorting needs one key for each item"))
}

fn group(call: Call<'_>, mut groups: Map, key: Key<'_>, item: Value) -> Result<Map, Crash> {
    let mut appended = Ok(());
    groups.update(key.0, |members| {
        let mut members =
            members.map_or_else(|| List::with_capacity(0, item.view().is_raw()), Value::cast);
        appended = members.append_one(item, || {
            let id = call.parameter(2);
            list::may_nest(call, id)
        });
        members.into()
    });
    appended.map(|()| groups)
}
