//! How each live value is held at one point of a function, and the instructions that change that.
//!
//! Reading a field counts nothing: the result is borrowed from its cell. It becomes owned only when
//! it must, because it is consumed or because the cell is. If by then nothing else will read that
//! slot, it is taken out of the cell instead of counted again, and so is still held once.

use crate::ir::{Body, Cell, Class, Instr, LiveSet, Op, Operand, Reg, slot_mask};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// The register has a count of its own.
    Owned,
    /// Not a pointer on this path, so as good as owned or as borrowed.
    Free,
    /// Borrowed from something that outlives the call.
    Lent,
    /// Borrowed from that slot of the cell in another register.
    Slot(Reg, Cell, u8),
    /// Borrowed from somewhere in another register's value, or from all of it.
    Inside(Reg),
}

impl Hold {
    pub fn lender(self) -> Option<Reg> {
        match self {
            Hold::Slot(lender, ..) | Hold::Inside(lender) => Some(lender),
            _ => None,
        }
    }
}

/// The counted registers that are live or lend to one, in the order in which they were written.
pub type State = Vec<(Reg, Hold)>;

pub struct Holds<'a> {
    pub body: &'a Body,
    pub state: State,
    pub live: LiveSet,
    pub out: Vec<Instr>,
    pub site: u32,
}

impl Holds<'_> {
    pub fn get(&self, reg: Reg) -> Option<Hold> {
        self.state.iter().rev().find(|entry| entry.0 == reg).map(|entry| entry.1)
    }

    pub fn set(&mut self, reg: Reg, hold: Hold) {
        match self.state.iter_mut().rev().find(|entry| entry.0 == reg) {
            Some(entry) => entry.1 = hold,
            None => self.state.push((reg, hold)),
        }
    }

    pub fn forget(&mut self, reg: Reg) {
        self.state.retain(|entry| entry.0 != reg);
    }

    pub fn borrowers(&self, lender: Reg) -> State {
        self.state.iter().filter(|entry| entry.1.lender() == Some(lender)).copied().collect()
    }

    pub fn emit(&mut self, op: Op, args: Vec<Operand>) {
        self.out.push(Instr::new(op, None, args, self.site));
    }

    fn retain(&mut self, reg: Reg) {
        self.emit(Op::Retain, vec![reg.into()]);
        self.set(reg, Hold::Owned);
    }

    /// Hands one register's hold, and its borrowers, to another.
    pub fn rename(&mut self, old: Reg, new: Reg) {
        for (reg, hold) in &mut self.state {
            if *reg == old {
                *reg = new;
            } else if let Hold::Slot(lender, ..) | Hold::Inside(lender) = hold
                && *lender == old
            {
                *lender = new;
            }
        }
    }

    /// Whether a value can leave its slot: nothing will read the slot, and the cell can be owned.
    /// An Integer is seldom a pointer, and not worth taking.
    fn can_take(&self, reg: Reg) -> bool {
        let Some(Hold::Slot(cell, _, slot)) = self.get(reg) else { return false };
        self.live.mask(cell) & slot_mask(slot) == 0
            && self.body.registers[reg as usize].class != Class::Integer
            && (self.get(cell) == Some(Hold::Owned) || self.can_take(cell))
    }

    /// Gives a register a count of its own.
    pub fn own(&mut self, reg: Reg) {
        match self.get(reg) {
            None | Some(Hold::Owned) => {}
            Some(Hold::Free) => self.set(reg, Hold::Owned),
            Some(Hold::Slot(cell, _, slot)) if self.can_take(reg) => {
                self.own(cell);
                for (other, hold) in self.borrowers(cell) {
                    match hold {
                        Hold::Slot(_, _, at) if at != slot || other == reg => {}
                        Hold::Slot(..) => self.set(other, Hold::Inside(reg)),
                        _ => self.retain(other),
                    }
                }
                self.emit(Op::Take(slot), vec![cell.into(), reg.into()]);
                self.set(reg, Hold::Owned);
            }
            Some(_) => self.retain(reg),
        }
    }

    /// Lets go of a register that nothing will read, and provides for its borrowers.
    pub fn drop(&mut self, reg: Reg) {
        for (borrower, _) in self.borrowers(reg) {
            if self.live.mask(borrower) == 0 {
                self.drop(borrower);
            }
        }
        if self.can_take(reg) && self.lends_a_slot(reg) {
            self.own(reg);
        }
        match self.get(reg) {
            None => return,
            Some(Hold::Owned) => self.release(reg),
            Some(hold) => {
                let inherited = hold.lender().map_or(Hold::Lent, Hold::Inside);
                self.borrowers(reg).into_iter().for_each(|(other, _)| self.set(other, inherited));
            }
        }
        self.forget(reg);
    }

    /// Whether something that is worth taking is borrowed from one of a register's slots.
    fn lends_a_slot(&self, reg: Reg) -> bool {
        self.state.iter().any(|&(borrower, hold)| {
            matches!(hold, Hold::Slot(lender, ..) if lender == reg)
                && self.body.registers[borrower as usize].class != Class::Integer
        })
    }

    /// Drops every register that is no longer live, but for the links in a path of fields: the
    /// field at its end may yet be taken, once the outer record is done with.
    pub fn drop_dead(&mut self) {
        let is_due = |holds: &Self, &(reg, hold): &(Reg, Hold)| {
            holds.live.mask(reg) == 0
                && !(matches!(hold, Hold::Slot(..))
                    && holds.lends_a_slot(reg)
                    && !holds.can_take(reg))
        };
        while let Some(&(reg, _)) = self.state.iter().find(|entry| is_due(self, entry)) {
            self.drop(reg);
        }
    }

    /// Drops those links too, unless they are to be kept. Says whether there were any.
    pub fn drop_links(&mut self, is_kept: impl Fn(Reg) -> bool) -> bool {
        let before = self.state.len();
        while let Some(&(reg, _)) =
            self.state.iter().find(|it| self.live.mask(it.0) == 0 && !is_kept(it.0))
        {
            self.drop(reg);
        }
        self.state.len() < before
    }

    fn release(&mut self, reg: Reg) {
        let mut fields = Vec::new();
        let mut unpacked: Option<(Cell, u64)> = None;
        for (borrower, hold) in self.borrowers(reg) {
            match (hold, unpacked.map_or(0, |(_, slots)| slots)) {
                (Hold::Slot(_, cell, slot), slots) if slots & slot_mask(slot) == 0 => {
                    unpacked = Some((cell, slots | slot_mask(slot)));
                    fields.push((slot, borrower));
                    self.set(borrower, Hold::Owned);
                }
                _ => self.retain(borrower),
            }
        }
        fields.sort_unstable();
        let args = std::iter::once(reg).chain(fields.into_iter().map(|(_, field)| field));
        let op = unpacked.map_or(Op::Release, |(cell, slots)| Op::Unpack(cell, slots));
        self.emit(op, args.map(Operand::from).collect());
    }
}
