//! The form of a function between the loader and the engines: blocks of instructions over
//! registers, with types reduced to what storage and counting need.
//!
//! A test never writes a register, so everything an instruction defines holds on all its ways out.

mod graph;
mod liveness;
mod op;

use serde::{Deserialize, Serialize};

pub use graph::meet;
pub use liveness::{LiveSet, Liveness, Mask, slot_mask, use_mask};
pub use op::{Cell, Fast, Op, Order, Test};

use crate::bytecode::{FunctionId, Layout, Shape, TypeId, Types};
use crate::value::Word;

pub type Reg = u32;
pub type BlockId = u32;

/// A register, or an entry of the body's constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operand(u32);

impl Operand {
    const CONSTANT: u32 = 1 << 31;

    pub fn reg(self) -> Option<Reg> {
        (self.0 & Self::CONSTANT == 0).then_some(self.0)
    }

    pub fn is_constant(self) -> bool {
        self.reg().is_none()
    }

    /// Its index among the registers or among the constants.
    pub fn index(self) -> usize {
        (self.0 & !Self::CONSTANT) as usize
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Operand(reg)
    }
}

/// How a word is kept and counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Class {
    /// Counted only when it is big, which machine code may rule out.
    Integer,
    Float,
    /// Never a pointer.
    Plain,
    /// Always a pointer.
    Pointer,
    /// A pointer or not.
    Mixed,
}

impl Class {
    pub fn is_counted(self) -> bool {
        !matches!(self, Class::Float | Class::Plain)
    }
}

/// What is known of every value in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Register {
    /// `UNTYPED` for what the VM adds itself.
    pub ty: TypeId,
    pub class: Class,
    /// Whether it may be `nothing`, or the mark of a failed call.
    pub is_optional: bool,
}

impl Register {
    pub const UNTYPED: TypeId = TypeId::MAX;
    pub const PLAIN: Register = Register::untyped(Class::Plain);
    pub const INTEGER: Register = Register::untyped(Class::Integer);
    pub const POINTER: Register = Register::untyped(Class::Pointer);
    pub const MIXED: Register = Register::untyped(Class::Mixed);

    const fn untyped(class: Class) -> Register {
        Register { ty: Self::UNTYPED, class, is_optional: false }
    }

    pub fn of(types: &Types, ty: TypeId) -> Register {
        let class = match types.shape(types.core(ty)) {
            Shape::Integer => Class::Integer,
            Shape::Float => Class::Float,
            Shape::Boolean | Shape::Function(_) => Class::Plain,
            Shape::List(_) | Shape::Failure => Class::Pointer,
            shape @ (Shape::Record(_) | Shape::Sum(_)) => {
                match shape.layouts().iter().filter(|layout| !layout.fields.is_empty()).count() {
                    0 => Class::Plain,
                    cells if cells == shape.layouts().len() => Class::Pointer,
                    _ => Class::Mixed,
                }
            }
            _ => Class::Mixed,
        };
        let register = Register { ty, class, is_optional: false };
        if matches!(types.shape(ty), Shape::Maybe(_)) { register.optional() } else { register }
    }

    pub fn optional(self) -> Register {
        let class = if self.class.is_counted() { Class::Mixed } else { Class::Plain };
        Register { class, is_optional: true, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constant {
    /// A word that needs no heap.
    Word(u64),
    /// One of the program's literals, which the machine holds for the whole run.
    Literal(u32),
}

/// A source line, and the site of the call that was inlined to bring it here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub function: FunctionId,
    pub line: u32,
    pub caller: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instr {
    pub op: Op,
    pub into: Option<Reg>,
    pub args: Vec<Operand>,
    pub site: u32,
    /// After the ownership pass: the arguments that Integer arithmetic or an Integer test is to
    /// release, a bit for each. That costs nothing while they are small.
    pub dying: u8,
    /// After the ownership pass: the `Held` that lists what to release if this stops the run.
    pub held: Option<u32>,
}

impl Instr {
    pub fn new(op: Op, into: Option<Reg>, args: Vec<Operand>, site: u32) -> Instr {
        Instr { op, into, args, site, dying: 0, held: None }
    }

    pub fn copy(into: Reg, source: Operand, site: u32) -> Instr {
        Instr::new(Op::Move, Some(into), vec![source], site)
    }

    pub fn jump(site: u32) -> Instr {
        Instr::new(Op::Jump, None, Vec::new(), site)
    }

    /// The registers it reads.
    pub fn reads(&self) -> impl Iterator<Item = Reg> + '_ {
        self.args.iter().filter_map(|arg| arg.reg())
    }
}

/// Instructions, of which the last one leaves for one of `targets`, or leaves the function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub instrs: Vec<Instr>,
    pub targets: Vec<BlockId>,
}

impl Block {
    pub fn end(&self) -> &Instr {
        self.instrs.last().expect("a block has an end")
    }

    /// Adds instructions just before the end.
    pub fn append(&mut self, instrs: impl IntoIterator<Item = Instr>) {
        let end = self.instrs.len() - 1;
        self.instrs.splice(end..end, instrs);
    }
}

/// A link in a list of owned registers. The lists of one body share their tails.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Held {
    pub reg: Reg,
    pub next: Option<u32>,
}

/// A function's code. The parameters are its first registers; nothing jumps to its first block.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Body {
    pub parameters: u32,
    pub registers: Vec<Register>,
    pub constants: Vec<(Constant, Register)>,
    pub blocks: Vec<Block>,
    pub sites: Vec<Site>,
    pub held: Vec<Held>,
}

impl Body {
    pub fn add_register(&mut self, register: Register) -> Reg {
        self.registers.push(register);
        self.registers.len() as Reg - 1
    }

    /// Adds a register for each slot of a cell, and gives the first.
    pub fn add_fields(&mut self, types: &Types, layout: &Layout) -> Reg {
        let first = self.registers.len();
        self.registers.resize(first + layout.fields.len(), Register::PLAIN);
        for field in &layout.fields {
            self.registers[first + usize::from(field.slot)] = Register::of(types, field.holds);
        }
        first as Reg
    }

    pub fn add_constant(&mut self, constant: Constant, register: Register) -> Operand {
        self.constants.push((constant, register));
        Operand((self.constants.len() as u32 - 1) | Operand::CONSTANT)
    }

    pub fn add_word(&mut self, word: Word, register: Register) -> Operand {
        self.add_constant(Constant::Word(word.0), register)
    }

    /// A Boolean, a variant without fields or a function.
    pub fn add_index(&mut self, index: u32) -> Operand {
        self.add_word(Word(u64::from(index) << 1), Register::PLAIN)
    }

    pub fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        self.blocks.len() as BlockId - 1
    }

    pub fn register(&self, operand: Operand) -> Register {
        match operand.reg() {
            Some(reg) => self.registers[reg as usize],
            None => self.constants[operand.index()].1,
        }
    }

    pub fn constant(&self, operand: Operand) -> Option<Constant> {
        operand.is_constant().then(|| self.constants[operand.index()].0)
    }

    /// The word of a constant that needs no heap.
    pub fn word(&self, operand: Operand) -> Option<Word> {
        match self.constant(operand) {
            Some(Constant::Word(bits)) => Some(Word(bits)),
            _ => None,
        }
    }

    /// Whether the block ends by asking if the call just before has failed.
    pub fn tests_failure(&self, block: &Block) -> bool {
        let end = block.end();
        end.op == Op::Branch(Test::Same) && self.word(end.args[1]) == Some(Word::FAILED)
    }

    pub fn instrs(&self) -> impl Iterator<Item = &Instr> {
        self.blocks.iter().flat_map(|block| &block.instrs)
    }

    pub fn instrs_mut(&mut self) -> impl Iterator<Item = &mut Instr> {
        self.blocks.iter_mut().flat_map(|block| &mut block.instrs)
    }

    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.instrs.len()).sum()
    }

    /// The position of each block's first instruction, counting through all the blocks.
    pub fn block_starts(&self) -> Vec<u32> {
        let lengths = self.blocks.iter().map(|block| block.instrs.len() as u32);
        lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect()
    }

    pub fn has_big_literal(&self) -> bool {
        self.instrs().flat_map(|instr| &instr.args).any(|&arg| {
            self.register(arg).class == Class::Integer
                && matches!(self.constant(arg), Some(Constant::Literal(_)))
        })
    }

    /// How often each register is written; a parameter is written on entry.
    pub fn write_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.registers.len()];
        let written = self.instrs().filter_map(|instr| instr.into);
        (0..self.parameters).chain(written).for_each(|reg| counts[reg as usize] += 1);
        counts
    }

    pub fn read_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.registers.len()];
        self.instrs().flat_map(Instr::reads).for_each(|reg| counts[reg as usize] += 1);
        counts
    }

    /// The registers of the list that starts at `head`.
    pub fn held_from(&self, head: Option<u32>) -> impl Iterator<Item = Reg> + '_ {
        let link = |index: Option<u32>| index.map(|index| self.held[index as usize]);
        std::iter::successors(link(head), move |held| link(held.next)).map(|held| held.reg)
    }

    /// A site, then the calls that it was inlined through.
    pub fn sites_from(&self, site: u32) -> impl Iterator<Item = Site> + '_ {
        let at = |index: u32| self.sites[index as usize];
        std::iter::successors(Some(at(site)), move |site| site.caller.map(at))
    }
}

impl std::fmt::Display for Body {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let operand = |arg: &Operand| match self.constant(*arg) {
            Some(Constant::Word(bits)) => format!("{:#x}", bits),
            Some(Constant::Literal(index)) => format!("literal{index}"),
            None => format!("r{}", arg.index()),
        };
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(out, "  block {index} -> {:?}", block.targets)?;
            for instr in &block.instrs {
                let into = instr.into.map(|reg| format!("r{reg} = ")).unwrap_or_default();
                let args: Vec<_> = instr.args.iter().map(operand).collect();
                writeln!(out, "    {into}{:?} {}", instr.op, args.join(" "))?;
            }
        }
        Ok(())
    }
}
