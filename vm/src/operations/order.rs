//! The order of values, by the type table.

use std::cmp::Ordering;

use crate::bytecode::{Field, Layout, Shape, Type, TypeId};
use crate::machine::{Machine, Outcome};
use crate::value::{Items, Ref};

#[inline]
pub(super) fn texts(left: Ref<'_>, right: Ref<'_>) -> Ordering {
    if left.word().is_short_text() && right.word().is_short_text() {
        return left.word().0.cmp(&right.word().0);
    }
    let (left, right) = (left.text(), right.text());
    // Most texts differ at once, which needs no call.
    left.bytes().next().cmp(&right.bytes().next()).then_with(|| str::cmp(&left, &right))
}

/// The fields that order a record or a variant, the most significant first.
#[inline]
pub(super) fn ordering_fields<'a>(
    entry: &'a Type,
    layout: &'a Layout,
) -> impl Iterator<Item = &'a Field> {
    let chosen = if matches!(entry.shape, Shape::Record(_)) { &entry.order[..] } else { &[] };
    let length = if chosen.is_empty() { layout.fields.len() } else { chosen.len() };
    (0..length).map(move |index| &layout.fields[chosen.get(index).map_or(index, |&it| it as usize)])
}

/// Orders two values by their type's order, declared or derived.
pub fn compare_values(
    machine: &mut Machine,
    mut id: TypeId,
    left: Ref<'_>,
    right: Ref<'_>,
) -> Outcome<Ordering> {
    let types = machine.types();
    loop {
        let entry = &types[id];
        if let Some(function) = entry.compare {
            return Ok(machine.call_back(function, [left, right])?.view().variant().cmp(&1));
        }
        return Ok(match &entry.shape {
            Shape::Maybe(_) if left.is_nothing() || right.is_nothing() => {
                right.is_nothing().cmp(&left.is_nothing())
            }
            Shape::Maybe(inner) | Shape::Subtype(inner) => {
                id = *inner;
                continue;
            }
            Shape::Integer | Shape::Boolean => left.integer().cmp(&right.integer()),
            Shape::Decimal => left.decimal().cmp(&right.decimal()),
            Shape::Float => left.float().partial_cmp(&right.float()).unwrap_or(Ordering::Equal),
            Shape::Text => texts(left, right),
            Shape::List(item) => return lists(machine, *item, left.items(), right.items()),
            Shape::Sum(_) if left.variant() != right.variant() => {
                left.variant().cmp(&right.variant())
            }
            Shape::Record(_) | Shape::Sum(_) if entry.name != "std.prelude.Range" => {
                return fields(machine, entry, left, right);
            }
            // The opaque types that are not resources count milliseconds.
            Shape::Opaque if left.resource().is_none() => left.integer().cmp(&right.integer()),
            _ => return Err(machine.crash("maps, sets, ranges, bytes and functions have no order")),
        });
    }
}

fn lists(
    machine: &mut Machine,
    item: TypeId,
    left: Items<'_>,
    right: Items<'_>,
) -> Outcome<Ordering> {
    machine.check_stack()?;
    for (left, right) in left.iter().zip(right.iter()) {
        let ordering = compare_values(machine, item, left, right)?;
        if ordering.is_ne() {
            return Ok(ordering);
        }
    }
    Ok(left.len().cmp(&right.len()))
}

fn fields(machine: &mut Machine, entry: &Type, left: Ref<'_>, right: Ref<'_>) -> Outcome<Ordering> {
    machine.check_stack()?;
    for field in ordering_fields(entry, &entry.shape.layouts()[left.variant()]) {
        let slot = usize::from(field.slot);
        let ordering = compare_values(machine, field.holds, left.field(slot), right.field(slot))?;
        if ordering.is_ne() {
            return Ok(ordering);
        }
    }
    Ok(Ordering::Equal)
}
