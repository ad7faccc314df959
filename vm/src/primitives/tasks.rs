//! `run concurrently`, the concurrent query, and the end of a test that does not hold.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Answer, Call, Group, clock};
use crate::bytecode::{FunctionId, Shape};
use crate::effects::{tasks, waits};
use crate::machine::{Machine, Origins, Outcome, Stop};
use crate::runtime::parallel::{self, DECIDED, ENDED, pacing, pacing::Progress};
use crate::runtime::slots;
use crate::value::{Crash, Items, List, Ref, Value, Word};

pub static GROUP: Group = primitives! {
    "std.runtime.";
    layout "Chunk" is "Open(List<O>) | Decided(List<O>)";
    "reject" "(Text)" => reject,
    "concurrently" "(fn(S, A) O !, S, List<A>, Duration?) List<O> ! TimedOut" => concurrently,
    "is_pure" "(fn(S, A) O !) Boolean" => is_pure,
    // The loader answers this wherever it knows the task.
    "is_slight" "(fn(S, A) O !, Integer) Boolean" => |_: Ref, _: Ref| false,
    "beat" "() Integer" => |call: Call| slot(&call, slots::BEAT),
    "stamp" "(fn(S, A) O !) Integer" => stamp,
    "appetite" "(fn(S, A) O !, Boolean, Integer, Integer, Integer) Integer" => appetite,
    "spread" "(fn(S, List<A>) Chunk !, S, List<A>) Pair<Integer, List<O>>" => spread,
};

/// No further task starts while this many requests and child processes are under way.
const THREAD_LIMIT: usize = 256;

fn reject(call: Call, reason: &str) -> Answer<Value> {
    Err(call.machine.stop(Stop::Rejected(reason.to_owned())).into())
}

fn function_of(task: Ref) -> FunctionId {
    task.variant() as FunctionId
}

fn is_pure(call: Call, task: Ref) -> bool {
    call.program().functions[function_of(task)].is_pure
}

fn slot(call: &Call, slot: usize) -> i64 {
    Word(call.machine.slots.get(slot)).as_small()
}

fn stamp(call: Call, task: Ref) -> i64 {
    slot(&call, call.machine.engine.unit.plan.stamp(function_of(task)))
}

fn appetite(call: Call, task: Ref, is_outer: bool, stamp: i64, reported: i64, begun: i64) -> i64 {
    let progress = Progress { is_outer, stamp, reported, begun };
    pacing::appetite(call.machine, function_of(task), &progress) as i64
}

fn spread(call: Call, task: Ref, shared: Ref, rows: Items) -> Outcome<Value> {
    let types = call.types();
    let listed = types.shape(call.result()).layouts()[0].fields[1].holds;
    let &Shape::List(output) = types.shape(listed) else {
        unreachable!("the signature has a list")
    };
    let outputs = List::with_capacity(0, types[output].is_raw);
    let (done, outputs) =
        parallel::run_chunks(call.machine, function_of(task), shared, rows, outputs)?;
    Ok(Value::record([(done as i64).into(), outputs.into()]))
}

/// What the tasks of one block share.
struct Block {
    task: FunctionId,
    shared: Value,
    origins: Origins,
    results: RefCell<Results>,
}

struct Results {
    /// In source order.
    outcomes: List,
    /// Whether a task has decided its query, so that no further one starts.
    is_decided: bool,
    /// The outcome of a task that left the block, and its origins. The others hold their own.
    way_out: Option<Value>,
    origins: u64,
}

fn concurrently(call: Call, task: Ref, shared: Ref, items: Items, within: Ref) -> Answer<Value> {
    let is_sum = |id| matches!(call.types().shape(id), Shape::Sum(_));
    if !matches!(call.types().shape(call.result()), Shape::List(outcome) if is_sum(*outcome)) {
        return Err(Crash("the outcome of a task must be a sum type").into());
    }
    let machine = call.machine;
    let outcomes = List::new();
    let block = Rc::new(Block {
        task: function_of(task),
        shared: shared.owned(),
        origins: Origins::passing(machine.origins.of_argument(1) | machine.origins.of_argument(2)),
        results: RefCell::new(Results { outcomes, is_decided: false, way_out: None, origins: 0 }),
    });
    let limit_origins = machine.origins.of_argument(3);
    let work = |machine: &mut Machine| run_all(machine, &block, items);
    let finished = match within.present() {
        None => work(machine).map(Some)?,
        Some(limit) => {
            let level = machine.effects.tasks.current.level + 1;
            waits::within(machine, clock::length(limit.integer().saturated()), level, work)?
        }
    };
    let mut results = block.results.borrow_mut();
    machine.origins.result = finished.map_or(limit_origins, |()| results.origins);
    match (finished, results.way_out.take()) {
        (None, _) => Err(super::Fault::Failure(Value::record([within.owned()]))),
        (_, Some(way_out)) => Ok(List::from_iter([way_out]).into()),
        (_, None) => Ok(std::mem::take(&mut results.outcomes).into()),
    }
}

/// Tasks start in source order, as long as there is room.
fn run_all(machine: &mut Machine, block: &Rc<Block>, items: Items) -> Outcome<()> {
    tasks::Group::scope(machine, |machine, group| {
        let mut next = 0;
        while block.results.borrow().way_out.is_none() {
            let are_all_started = next == items.len() || block.results.borrow().is_decided;
            if are_all_started && group.is_empty() {
                break;
            }
            let is_busy = machine.effects.tasks.threads >= THREAD_LIMIT && !group.is_empty();
            if are_all_started || is_busy || !group.has_room(machine) {
                group.advance(machine, waits::Until::Woken)?;
                continue;
            }
            let (block, item, index) = (block.clone(), items.at(next).owned(), next);
            next += 1;
            block.results.borrow_mut().outcomes.push(Value::NOTHING);
            group.start(machine, move |machine| block.run(machine, index, item))?;
        }
        Ok(())
    })
}

impl Block {
    fn run(&self, machine: &mut Machine, index: usize, item: Value) -> Outcome<()> {
        waits::interrupted(machine)?;
        machine.origins = self.origins;
        let outcome = machine.call_back(self.task, [self.shared.view(), item.view()])?;
        waits::interrupted(machine)?;
        let mut results = self.results.borrow_mut();
        results.is_decided |= outcome.view().variant() == DECIDED;
        match outcome.view().variant() {
            ENDED | DECIDED => results.outcomes.set(index, outcome),
            _ => (results.way_out, results.origins) = (Some(outcome), machine.origins.result),
        }
        Ok(())
    }
}
