//! Moves an update down to the first use of its result, when the old collection is still needed
//! where it stands and would have to be copied:
//!
//! ```text
//! items.with_at(index: left, item: other).with_at(index: right, item: items.at(left) otherwise 0)
//! ```
//!
//! What is built of the result moves with it. Nothing moves past an effect or into a loop, and a
//! call of the program's own code moves only past what can neither crash nor leave.

use super::consumes;
use super::motion::{Point, Ways, is_update, method, points};
use crate::bytecode::{Kind, Program};
use crate::ir::{Body, Fast, Instr, LiveSet, Liveness, Mask, Op, Reg, slot_mask};

/// How many values an update is followed back through.
const MOST_HOLDERS: usize = 12;

/// A register that holds an old collection, and in which of its parts.
type Holder = (Reg, Mask);

/// `moves_calls` is false when the calls' origins are tracked.
pub fn sink(body: &mut Body, program: &Program, moves_calls: bool) {
    let candidates = hindered(body, updates(body, program, moves_calls));
    let Some(ways) = candidates.first().and_then(|_| Ways::of(body)) else { return };
    let mut readers = vec![Vec::new(); body.registers.len()];
    for ((block, _), instr) in points(body) {
        instr.reads().for_each(|reg| readers[reg as usize].push(block));
    }
    let has_moved = vec![false; body.registers.len()];
    let mut sinker = Sinker { body, program, ways, readers, has_moved };
    // The last comes first, which leaves the places of the others as they are.
    candidates.into_iter().for_each(|from| sinker.sink(from));
}

fn calls_pure_code(program: &Program, instr: &Instr) -> bool {
    let callee = instr.op.callee().map(|it| &program.functions[it]);
    callee.is_some_and(|it| matches!(it.kind, Kind::Code) && it.needs.is_empty() && !it.can_fail)
}

/// The updates and what is built of them, in order, each with the holders of what it changes.
fn updates(body: &Body, program: &Program, moves_calls: bool) -> Vec<(Point, Vec<Holder>)> {
    let writes = body.write_counts();
    let mut lenders: Vec<Option<Holder>> = vec![None; body.registers.len()];
    let mut numbers: Vec<Option<usize>> = vec![None; body.registers.len()];
    let mut found: Vec<(Point, Vec<Holder>)> = Vec::new();
    for (point, instr) in points(body) {
        let Some(into) = instr.into else { continue };
        let part = match instr.op {
            Op::Field(_, slot) => Some(slot_mask(slot)),
            Op::Move | Op::Item => Some(Mask::MAX),
            _ => (method(program, instr) == Some(("Map", "get"))).then_some(Mask::MAX),
        };
        if let Some(lender) = part.and_then(|part| Some((instr.args[0].reg()?, part))) {
            lenders[into as usize] = Some(lender);
        }
        let changed = match instr.op {
            _ if writes[into as usize] != 1 => continue,
            Op::Build(_) | Op::Update(..) => 0,
            _ if is_update(program, instr) => 1,
            _ if moves_calls && calls_pure_code(program, instr) => instr.args.len(),
            _ => continue,
        };
        let taken = (0..changed).filter(|&position| consumes(program, &instr.op, position));
        let own = taken.filter_map(|position| instr.args[position].reg()).flat_map(|reg| {
            std::iter::successors(Some((reg, Mask::MAX)), |it| lenders[it.0 as usize])
        });
        let earlier = instr.reads().filter_map(|reg| numbers[reg as usize]);
        let inherited = earlier.flat_map(|number| found[number].1.iter().copied());
        let holders: Vec<_> = own.chain(inherited).take(MOST_HOLDERS).collect();
        if !holders.is_empty() {
            numbers[into as usize] = Some(found.len());
            found.push((point, holders));
        }
    }
    found
}

/// Those after which a holder is still live, the last first.
fn hindered(body: &Body, mut updates: Vec<(Point, Vec<Holder>)>) -> Vec<Point> {
    let mut found = Vec::new();
    if updates.is_empty() {
        return found;
    }
    let (liveness, mut live) = (Liveness::of(body), LiveSet::new(body));
    while let Some(&((index, _), _)) = updates.last() {
        liveness.at_end(&body.blocks[index], &mut live);
        for (position, instr) in body.blocks[index].instrs.iter().enumerate().rev() {
            if let Some((point, holders)) = updates.pop_if(|it| it.0 == (index, position))
                && holders.iter().any(|&(reg, part)| live.mask(reg) & part != 0)
            {
                found.push(point);
            }
            live.step_back(instr);
        }
    }
    found
}

struct Sinker<'a> {
    body: &'a mut Body,
    program: &'a Program,
    ways: Ways,
    /// A block for each read of each register.
    readers: Vec<Vec<usize>>,
    has_moved: Vec<bool>,
}

impl Sinker<'_> {
    fn sink(&mut self, from: Point) {
        let instr = &self.body.blocks[from.0].instrs[from.1];
        let into = instr.into.expect("a candidate has a result");
        let last = self.ways.above(self.readers[into as usize].iter().copied());
        let blocks =
            std::iter::successors(last, |&it| (it > from.0).then(|| self.ways.dominators[it]));
        let mut targets =
            blocks.take(MOST_HOLDERS).map(|block| (block, self.first_use(block, into)));
        let Some(to) = targets.find(|&to| self.may_move(instr, from, to)) else { return };
        let instr = self.body.blocks[from.0].instrs.remove(from.1);
        for reg in instr.reads() {
            let readers = &mut self.readers[reg as usize];
            readers.iter_mut().find(|it| **it == from.0).into_iter().for_each(|it| *it = to.0);
        }
        self.body.blocks[to.0].instrs.insert(to.1 - usize::from(to.0 == from.0), instr);
        self.has_moved[into as usize] = true;
    }

    /// Or else the block's end. What has moved there stood later, and stays so.
    fn first_use(&self, block: usize, reg: Reg) -> usize {
        let instrs = &self.body.blocks[block].instrs;
        // A call stays next to the test for its failure.
        let is_test = self.body.tests_failure(&self.body.blocks[block]);
        let open = &instrs[..instrs.len().saturating_sub(1 + usize::from(is_test))];
        let before =
            &open[..open.iter().take_while(|it| it.reads().all(|read| read != reg)).count()];
        let has_moved = |it: &&Instr| it.into.is_some_and(|into| self.has_moved[into as usize]);
        before.len() - before.iter().rev().take_while(has_moved).count()
    }

    fn may_move(&self, instr: &Instr, from: Point, to: Point) -> bool {
        let Some(passed) = self.ways.between(self.body, (from.0, from.1 + 1), to) else {
            return false;
        };
        let is_call = calls_pure_code(self.program, instr);
        let commutes = |other: &&Instr| {
            other.into.is_none_or(|into| !instr.args.contains(&into.into()))
                && if is_call { self.is_harmless(other) } else { !self.has_effects(other) }
        };
        passed.iter().all(commutes) && (!is_call || self.leads_straight(from.0, to.0))
    }

    fn has_effects(&self, instr: &Instr) -> bool {
        instr.op == Op::CallValue
            || instr.op.callee().is_some_and(|it| !self.program.functions[it].needs.is_empty())
    }

    fn is_harmless(&self, instr: &Instr) -> bool {
        let is_look = matches!(
            method(self.program, instr),
            Some(("Map" | "Set", "length" | "is_empty" | "get" | "contains_key" | "contains"))
        );
        is_look
            || instr.op.is_pure()
            || matches!(
                instr.op,
                Op::Jump | Op::Branch(_) | Op::Fast(Fast::Add | Fast::Subtract, _)
            )
    }

    /// Whether every way from one block leads on to the other.
    fn leads_straight(&self, from: usize, to: usize) -> bool {
        let inner = self.ways.blocks_between(from, to).unwrap_or_default();
        let stays = |&block: &usize| {
            let mut targets = self.body.blocks[block].targets.iter().map(|&it| it as usize);
            targets.all(|target| target > block && (target == to || inner.contains(&target)))
        };
        from == to || inner.iter().chain([&from]).all(stays)
    }
}
