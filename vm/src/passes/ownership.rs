//! Adds the counting of references to a function: a last use moves, and what is only read is
//! borrowed. `holds` has the rules for one value; this walks the blocks and joins their states.

use std::mem::take;

use super::consumes;
use super::holds::{Hold, Holds, State};
use crate::bytecode::Program;
use crate::ir::{
    Block, Body, Cell, Constant, Held, Instr, LiveSet, Liveness, Mask, Op, Operand, Reg, Test,
    use_mask,
};

/// `consumed` says which parameters the function owns.
pub fn count_references(body: &mut Body, program: &Program, consumed: &[bool]) {
    body.split_edges();
    let liveness = Liveness::of(body);
    let is_tracked = tracked(body, consumed);
    let (predecessors, is_head) = (body.predecessors(), body.loop_heads());
    let mut blocks = take(&mut body.blocks);
    let parameters = (0..body.parameters).filter(|&reg| is_tracked[reg as usize]);
    let state =
        parameters.map(|it| (it, if consumed[it as usize] { Hold::Owned } else { Hold::Lent }));
    let holds =
        Holds { body, state: state.collect(), live: LiveSet::new(body), out: Vec::new(), site: 0 };
    let mut pass = Pass { holds, program, is_tracked, held: Vec::new(), chain: Vec::new() };

    let mut ends: Vec<State> = vec![Vec::new(); blocks.len()];
    for index in 0..blocks.len() {
        let after = masks_after(&blocks[index], &liveness, &mut pass.holds.live);
        pass.holds.live.reset(&liveness.0[index]);
        pass.holds.site = blocks[index].instrs[0].site;
        match predecessors[index][..] {
            [] => {}
            [only] => pass.enter(&ends[only], &blocks[only], index),
            ref several => {
                let earlier: Vec<_> = several.iter().copied().filter(|&it| it < index).collect();
                pass.agree_on_links(&earlier, is_head[index], &mut ends, &mut blocks);
                let joined = join(earlier.iter().map(|&it| &ends[it]), is_head[index]);
                for from in earlier {
                    blocks[from].append(pass.conform(take(&mut ends[from]), &joined));
                }
                pass.holds.state = joined;
            }
        }
        pass.holds.drop_dead();
        take(&mut blocks[index].instrs).into_iter().zip(after).for_each(|(instr, after)| {
            pass.step(instr, &after);
        });
        blocks[index].instrs = take(&mut pass.holds.out);
        ends[index] = take(&mut pass.holds.state);
        if blocks[index].targets.iter().any(|&target| target as usize <= index) {
            pass.agree_on_links(&[index], true, &mut ends, &mut blocks);
            let owned = join([&ends[index]].into_iter(), true);
            blocks[index].append(pass.conform(take(&mut ends[index]), &owned));
        }
    }
    body.held = pass.held;
    body.blocks = blocks;
    body.skip_empty_blocks();
}

/// The counted registers, but for those that only ever borrow from what outlives the call.
fn tracked(body: &Body, consumed: &[bool]) -> Vec<bool> {
    let mut is_tracked = vec![false; body.registers.len()];
    let mut borrowers = vec![Vec::new(); body.registers.len()];
    let mut pending: Vec<Reg> = (0..body.parameters).filter(|&it| consumed[it as usize]).collect();
    for instr in body.instrs() {
        match instr.op {
            Op::Constant(..) => {}
            Op::Move | Op::Field(..) | Op::Item => {
                instr.args[0]
                    .reg()
                    .into_iter()
                    .for_each(|it| borrowers[it as usize].extend(instr.into));
            }
            _ => pending.extend(instr.into),
        }
    }
    while let Some(reg) = pending.pop() {
        if body.registers[reg as usize].class.is_counted() {
            is_tracked[reg as usize] = true;
            pending.append(&mut borrowers[reg as usize]);
        }
    }
    is_tracked
}

/// What is live after an instruction, of its result and of each argument.
struct After {
    result: Mask,
    args: Vec<Mask>,
}

fn masks_after(block: &Block, liveness: &Liveness, live: &mut LiveSet) -> Vec<After> {
    liveness.at_end(block, live);
    let backwards = block.instrs.iter().rev().map(|instr| {
        let mask = |reg: Option<Reg>| reg.map_or(0, |reg| live.mask(reg));
        let args = instr.args.iter().map(|arg| mask(arg.reg())).collect();
        let after = After { result: mask(instr.into), args };
        live.step_back(instr);
        after
    });
    let mut masks: Vec<_> = backwards.collect();
    masks.reverse();
    masks
}

/// A state that each of several, over the same registers, can be brought to. A loop's start owns
/// everything, since the states at its other ends are not yet known.
fn join<'a>(states: impl Iterator<Item = &'a State> + Clone, is_loop: bool) -> State {
    let hold_in = |state: &State, reg| state.iter().find(|it| it.0 == reg).map(|it| it.1);
    let holds_of = |reg| states.clone().filter_map(move |state| hold_in(state, reg));
    let is_always_owned = |reg| holds_of(reg).all(|hold| hold == Hold::Owned);
    let merge = |left: Hold, right: Hold| match (left, right) {
        _ if left == right => left,
        (Hold::Free, Hold::Lent) | (Hold::Lent, Hold::Free) => Hold::Lent,
        (Hold::Free | Hold::Lent, other) | (other, Hold::Free | Hold::Lent) => {
            other.lender().filter(|&it| is_always_owned(it)).map_or(Hold::Owned, Hold::Inside)
        }
        _ if left.lender() == right.lender() => left.lender().map_or(Hold::Owned, Hold::Inside),
        _ => Hold::Owned,
    };
    let first = states.clone().next().expect("a sorted block has an earlier predecessor");
    let joined = |reg| holds_of(reg).reduce(merge).filter(|_| !is_loop).unwrap_or(Hold::Owned);
    let mut state: State = first.iter().map(|&(reg, _)| (reg, joined(reg))).collect();
    // Taking a value out of a cell changes how the cell, and its other borrowers, are held.
    loop {
        let mut disturbed = Vec::new();
        for &(reg, _) in state.iter().filter(|entry| entry.1 == Hold::Owned) {
            let slots = holds_of(reg).filter(|hold| matches!(hold, Hold::Slot(..)));
            disturbed.extend(slots.filter_map(Hold::lender));
        }
        let is_disturbed = |&(reg, hold): &(Reg, Hold)| match hold {
            Hold::Owned => false,
            _ => {
                disturbed.contains(&reg) || hold.lender().is_some_and(|it| disturbed.contains(&it))
            }
        };
        if !state.iter().any(is_disturbed) {
            return state;
        }
        state.iter_mut().filter(|entry| is_disturbed(entry)).for_each(|it| it.1 = Hold::Owned);
    }
}

struct Pass<'a> {
    holds: Holds<'a>,
    program: &'a Program,
    is_tracked: Vec<bool>,
    held: Vec<Held>,
    /// The links of the last list of owned registers, tail first.
    chain: Vec<u32>,
}

impl Pass<'_> {
    /// Starts a block that has one way in.
    fn enter(&mut self, state: &State, from: &Block, index: usize) {
        self.holds.state = state.clone();
        let end = from.end();
        if end.op == Op::Branch(Test::Same)
            && from.targets[0] as usize == index
            && self.holds.body.word(end.args[1]).is_some()
            && let Some(reg) = self.tracked(end.args[0]).filter(|&it| self.holds.get(it).is_some())
        {
            self.holds.set(reg, Hold::Free);
        }
    }

    /// Leaves the same registers in the states at the ends of some blocks: a dead link stays only
    /// if all have it, and never in a loop.
    fn agree_on_links(
        &mut self,
        from: &[usize],
        is_loop: bool,
        ends: &mut [State],
        blocks: &mut [Block],
    ) {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in from {
                self.holds.state = ends[block].clone();
                let is_shared =
                    |reg| from.iter().all(|&other| ends[other].iter().any(|it| it.0 == reg));
                has_changed |= self.holds.drop_links(|reg| !is_loop && is_shared(reg));
                ends[block] = take(&mut self.holds.state);
                blocks[block].append(take(&mut self.holds.out));
            }
        }
    }

    /// The instructions that bring a state to the one at a join.
    fn conform(&mut self, state: State, joined: &State) -> Vec<Instr> {
        self.holds.state = state;
        for &(reg, _) in joined.iter().filter(|entry| entry.1 == Hold::Owned) {
            self.holds.own(reg);
        }
        take(&mut self.holds.out)
    }

    fn tracked(&self, operand: Operand) -> Option<Reg> {
        operand.reg().filter(|&reg| self.is_tracked[reg as usize])
    }

    fn may_point(&self, operand: Operand) -> bool {
        let body = self.holds.body;
        body.register(operand).class.is_counted()
            && !matches!(body.constant(operand), Some(Constant::Word(_)))
            && operand.reg().is_none_or(|reg| self.holds.get(reg) != Some(Hold::Free))
    }

    fn step(&mut self, mut instr: Instr, after: &After) {
        self.holds.site = instr.site;
        if let Some(into) = instr.into.filter(|&into| self.holds.get(into).is_some()) {
            self.holds.drop(into);
        }
        let stored = self.hand_over(&instr, after);
        self.set_live(&instr, after);
        if instr.op.releases_integers() {
            instr.dying = self.dying_integers(&instr);
        }
        if instr.op.can_stop() {
            instr.held = self.owned_list();
        }
        if let Some(into) = instr.into {
            self.holds.live.set(into, after.result);
            if self.is_tracked[into as usize] {
                self.define(into, &instr);
            }
            stored
                .into_iter()
                .for_each(|(reg, cell, at)| self.holds.set(reg, slot(into, cell, at)));
        }
        let is_end = instr.into.is_none()
            && matches!(instr.op, Op::Branch(_) | Op::Switch { .. } | Op::Crash);
        self.holds.out.push(instr);
        if !is_end {
            self.holds.drop_dead();
        }
    }

    fn set_live(&mut self, instr: &Instr, after: &After) {
        for (arg, &mask) in instr.args.iter().zip(&after.args) {
            arg.reg().into_iter().for_each(|reg| self.holds.live.set(reg, mask));
        }
    }

    /// Provides a count for each argument that the instruction consumes. Returns the registers
    /// that stay in use and can be borrowed back from the cell that it makes.
    fn hand_over(&mut self, instr: &Instr, after: &After) -> Vec<(Reg, Cell, u8)> {
        let is_consumed = |position| consumes(self.program, &instr.op, position);
        let consumed: Vec<_> = (0..instr.args.len()).filter(|&it| is_consumed(it)).collect();
        if consumed.is_empty() {
            return Vec::new();
        }
        self.set_live(instr, after);
        for (position, arg) in instr.args.iter().enumerate() {
            let mask = use_mask(instr, position, after.result);
            arg.reg().into_iter().for_each(|reg| self.holds.live.add(reg, mask));
        }
        let (mut moved, mut stored) = (Vec::new(), Vec::new());
        for position in consumed {
            let arg = instr.args[position];
            let is_only_use = instr.args.iter().filter(|&&other| other == arg).count() == 1;
            let place = match instr.op {
                Op::Build(cell) => Some((cell, position as u8)),
                Op::Update(cell, at) if position == 1 => Some((cell, at)),
                _ => None,
            };
            match (self.tracked(arg).filter(|_| is_only_use), place) {
                (Some(reg), _) if after.args[position] == 0 => moved.push(reg),
                (Some(reg), Some((cell, at))) => stored.push((reg, cell, at)),
                _ if self.may_point(arg) => self.holds.emit(Op::Retain, vec![arg]),
                _ => {}
            }
        }
        moved.iter().chain(stored.iter().map(|it| &it.0)).for_each(|&reg| self.holds.own(reg));
        for &reg in &moved {
            for (borrower, hold) in self.holds.borrowers(reg) {
                match (hold, &instr.op) {
                    (Hold::Slot(_, _, at), &Op::Update(cell, updated))
                        if at != updated && instr.args[0] == reg.into() =>
                    {
                        stored.push((borrower, cell, at));
                    }
                    _ => self.holds.own(borrower),
                }
            }
        }
        // Taking one borrower may have given a count to another that was to stay in its slot.
        stored.retain(|it| {
            instr.args.contains(&it.0.into())
                || matches!(self.holds.get(it.0), Some(Hold::Slot(..)))
        });
        moved.into_iter().for_each(|reg| self.holds.forget(reg));
        stored
    }

    fn dying_integers(&mut self, instr: &Instr) -> u8 {
        let mut dying = 0;
        for (position, &arg) in instr.args.iter().enumerate() {
            if let Some(reg) = self.tracked(arg).filter(|_| instr.args[0] != instr.args[1])
                && self.holds.live.mask(reg) == 0
                && self.holds.get(reg) == Some(Hold::Owned)
                && self.holds.borrowers(reg).is_empty()
            {
                self.holds.forget(reg);
                dying |= 1 << position;
            }
        }
        dying
    }

    fn define(&mut self, into: Reg, instr: &Instr) {
        let source = instr.args.first().and_then(|&arg| self.tracked(arg));
        let hold = match (&instr.op, source) {
            (Op::Move, Some(source)) if self.holds.live.mask(source) == 0 => {
                return self.holds.rename(source, into);
            }
            (Op::Move, _) if !self.may_point(instr.args[0]) => Hold::Free,
            (&Op::Field(cell, at), Some(source)) => slot(source, cell, at),
            (Op::Move | Op::Item, Some(source)) => Hold::Inside(source),
            (Op::Move | Op::Item | Op::Field(..) | Op::Constant(..), _) => Hold::Lent,
            (Op::Length | Op::Step(_), _) => Hold::Free,
            _ => Hold::Owned,
        };
        self.holds.set(into, hold);
    }

    /// The list of the owned registers, sharing what it can with the one before.
    fn owned_list(&mut self) -> Option<u32> {
        let owned = self.holds.state.iter().filter(|entry| entry.1 == Hold::Owned);
        let mut length = 0;
        for &(reg, _) in owned {
            if self.chain.get(length).is_none_or(|&link| self.held[link as usize].reg != reg) {
                self.chain.truncate(length);
                self.held.push(Held { reg, next: self.chain.last().copied() });
                self.chain.push(self.held.len() as u32 - 1);
            }
            length += 1;
        }
        self.chain[..length].last().copied()
    }
}

/// Masks have a bit for each slot of a small cell only.
fn slot(lender: Reg, cell: Cell, at: u8) -> Hold {
    if cell.size < 63 { Hold::Slot(lender, cell, at) } else { Hold::Inside(lender) }
}
