//! `std.random`.

use super::{Answer, Group};
use crate::effects::Gate;
use crate::effects::capability::{Kinds, Touch};
use crate::value::{Crash, Decimal, Items, List, Ref, Value};

pub static GROUP: Group = primitives! {
    "std.random.";
    "integer" "(Integer, Integer) Integer" needs "random" => integer,
    "decimal" "() Decimal" needs "random" => decimal,
    "choice" "(List<A>) A?" needs "random" => choice,
    "shuffled" "(List<A>) List<A>" needs "random" => shuffled,
};

const RANDOM: Touch = Touch::of(Kinds::RANDOM);

thread_local! {
    /// fastrand seeds itself from the monotonic clock, which processes started together can share.
    static SEEDED: () = fastrand::seed(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0));
}

fn drawing<T: Into<Value>>(
    mut gate: Gate,
    draw: impl FnOnce() -> Result<T, Crash>,
) -> Answer<Value> {
    gate.pass(&[RANDOM], |_| Ok(SEEDED.with(|()| draw())?))
}

fn integer(gate: Gate, lowest: i64, highest: i64) -> Answer<Value> {
    drawing(gate, || {
        let drawn = (lowest <= highest).then(|| fastrand::i64(lowest..=highest));
        drawn.ok_or(Crash("`random.integer` was given a `lowest` above its `highest`"))
    })
}

fn decimal(gate: Gate) -> Answer<Value> {
    drawing(gate, || Decimal::new(fastrand::i128(0..1_000_000_000), 9))
}

fn choice(gate: Gate, items: Items) -> Answer<Value> {
    let pick = || items.at(fastrand::usize(..items.len())).owned();
    drawing(gate, || Ok(if items.is_empty() { Value::absent(items.is_raw()) } else { pick() }))
}

fn shuffled(gate: Gate, items: Items) -> Answer<Value> {
    drawing(gate, || {
        let mut order: Vec<Ref> = items.iter().collect();
        fastrand::shuffle(&mut order);
        Ok(List::of(order, items.is_raw()))
    })
}
