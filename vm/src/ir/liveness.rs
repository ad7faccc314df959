//! Which registers will still be read, and of a cell, which slots.

use super::{Block, Body, Instr, Op, Reg, Test};

/// The parts of a register's value that will be read: a bit for each of the first 63 slots, and
/// the top bit for the word itself. 0 when it is dead.
pub type Mask = u64;

const WORD: Mask = 1 << 63;

pub fn slot_mask(slot: u8) -> Mask {
    if slot < 63 { 1 << slot } else { Mask::MAX }
}

/// The parts of its argument at `position` that an instruction needs, given those of its result.
pub fn use_mask(instr: &Instr, position: usize, result: Mask) -> Mask {
    match instr.op {
        Op::Move => result | WORD,
        Op::Field(_, slot) => slot_mask(slot) | WORD,
        Op::Update(_, slot @ ..63) if position == 0 => (result & !slot_mask(slot)) | WORD,
        Op::Switch { .. } | Op::Branch(Test::Same) | Op::Test(Test::Same) => WORD,
        _ => Mask::MAX,
    }
}

/// The live registers at one point.
pub struct LiveSet {
    masks: Vec<Mask>,
    /// Every register with a mask, and perhaps some that had one.
    members: Vec<Reg>,
}

impl LiveSet {
    pub fn new(body: &Body) -> LiveSet {
        LiveSet { masks: vec![0; body.registers.len()], members: Vec::new() }
    }

    pub fn mask(&self, reg: Reg) -> Mask {
        self.masks[reg as usize]
    }

    pub fn set(&mut self, reg: Reg, mask: Mask) {
        if std::mem::replace(&mut self.masks[reg as usize], mask) == 0 && mask != 0 {
            self.members.push(reg);
        }
    }

    pub fn add(&mut self, reg: Reg, mask: Mask) {
        self.set(reg, self.mask(reg) | mask);
    }

    /// Becomes the union of some sets.
    pub fn reset<'a>(&mut self, entries: impl IntoIterator<Item = &'a (Reg, Mask)>) {
        self.members.drain(..).for_each(|reg| self.masks[reg as usize] = 0);
        entries.into_iter().for_each(|&(reg, mask)| self.add(reg, mask));
    }

    /// Moves from after an instruction to before it.
    pub fn step_back(&mut self, instr: &Instr) {
        let result = instr.into.map_or(0, |into| std::mem::take(&mut self.masks[into as usize]));
        for (position, arg) in instr.args.iter().enumerate() {
            if let Some(reg) = arg.reg() {
                self.add(reg, use_mask(instr, position, result));
            }
        }
    }

    /// The live registers, in order.
    pub fn entries(&mut self) -> Vec<(Reg, Mask)> {
        self.members.retain(|&reg| self.masks[reg as usize] != 0);
        self.members.sort_unstable();
        self.members.dedup();
        self.members.iter().map(|&reg| (reg, self.mask(reg))).collect()
    }
}

/// The live registers at the start of each block, in order.
pub struct Liveness(pub Vec<Vec<(Reg, Mask)>>);

impl Liveness {
    pub fn of(body: &Body) -> Liveness {
        Liveness::within(body, usize::MAX).expect("there is no limit")
    }

    /// Gives up after about `budget` steps.
    pub fn within(body: &Body, mut budget: usize) -> Option<Liveness> {
        let mut liveness = Liveness(vec![Vec::new(); body.blocks.len()]);
        let is_head = body.loop_heads();
        let mut live = LiveSet::new(body);
        loop {
            let mut is_settled = true;
            for (index, block) in body.blocks.iter().enumerate().rev() {
                liveness.at_end(block, &mut live);
                block.instrs.iter().rev().for_each(|instr| live.step_back(instr));
                let entries = live.entries();
                budget = budget.checked_sub(entries.len() + block.instrs.len())?;
                is_settled &= !is_head[index] || entries == liveness.0[index];
                liveness.0[index] = entries;
            }
            if is_settled {
                return Some(liveness);
            }
        }
    }

    /// Sets `live` to what is live after a block.
    pub fn at_end(&self, block: &Block, live: &mut LiveSet) {
        live.reset(block.targets.iter().flat_map(|&target| &self.0[target as usize]));
    }
}
