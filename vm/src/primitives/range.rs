//! The methods of Range, by arithmetic on its start, stop and step.

use super::Group;
use crate::value::{Crash, Integer, List, Ref, check_size};

pub(super) static RANGE: Group = primitives! {
    "std.prelude.Range.";
    layout "Range" is "(Integer, Integer, Integer)";
    "contains" "(Range, Integer) Boolean" => contains,
    "length" "(Range) Integer" => length,
    "to_list" "(Range) List<Integer>" => to_list,
};

/// The start, the stop and the step.
fn parts(range: Ref<'_>) -> Result<[Integer; 3], Crash> {
    let parts = [0, 1, 2].map(|slot| range.field(slot).integer().clone());
    if parts[2].small() == Some(0) { Err(Crash("the step of a range is zero")) } else { Ok(parts) }
}

fn is_before(left: &Integer, right: &Integer, step: &Integer) -> bool {
    if step.is_negative() { left > right } else { left < right }
}

fn contains(range: Ref<'_>, value: &Integer) -> Result<bool, Crash> {
    let [start, stop, step] = parts(range)?;
    if is_before(value, &start, &step) || is_before(&stop, value, &step) {
        return Ok(false);
    }
    Ok(start.minus(value).remainder(&step)?.small() == Some(0))
}

fn length(range: Ref<'_>) -> Result<Integer, Crash> {
    let [start, stop, step] = parts(range)?;
    if is_before(&stop, &start, &step) {
        return Ok(0i64.into());
    }
    Ok(stop.minus(&start).quotient(&step)?.plus(&1i64.into()))
}

fn to_list(range: Ref<'_>) -> Result<List, Crash> {
    let length = check_size((length(range)?.saturated() as usize).saturating_mul(8))? / 8;
    let [mut next, stop, step] = parts(range)?;
    if let (Some(start), Some(_), Some(step)) = (next.small(), stop.small(), step.small()) {
        return Ok((0..length).map(|index| start + index as i64 * step).collect());
    }
    let advance = |_| {
        let following = next.clone().plus(&step);
        std::mem::replace(&mut next, following)
    };
    Ok((0..length).map(advance).collect())
}
