//! A prepared function as the interpreter reads it: one step for each instruction, in one list,
//! with the common cases told apart and their operands at hand.

use std::cell::Cell;

use crate::bytecode::{FunctionId, Program};
use crate::engine::Prepared;
use crate::ir::{Constant, Fast, Instr, Op, Operand, Order, Test};
use crate::runtime::slots::{BEAT, Plan, RESULTS, Slots};
use crate::value::Word;

#[derive(Clone, Copy)]
pub enum Kind {
    Move,
    Add,
    Subtract,
    Multiply,
    Quotient,
    Remainder,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    Field,
    Update,
    Build,
    Length,
    Step,
    Item,
    Retain,
    Release,
    Take,
    Unpack,
    Constant,
    WriteResult,
    ReadSlot,
    CallCode,
    CallPrimitive,
    Enter,
    Loop,
    Jump,
    IfSame,
    IfEqual,
    IfLess,
    IfAtMost,
    IfInRange,
    If,
    Switch,
    Return,
    /// Everything else, read from the instruction itself.
    Other,
}

/// A register by its index, or a constant by its distance back from the end of the pool.
pub type Place = i32;

pub struct Step {
    pub kind: Kind,
    pub into: u32,
    pub left: Place,
    pub right: Place,
    /// A slot, a function, an entry, or a step to go to; a fork's other way is in `into`.
    pub detail: u32,
    /// Where its arguments start in `places`; a switch's targets follow them.
    pub list: u32,
    pub instr: *const Instr,
}

pub struct Code {
    pub function: FunctionId,
    pub prepared: *const Prepared,
    pub steps: Box<[Step]>,
    pub places: Box<[Place]>,
    pub pool: Box<[Word]>,
    pub registers: usize,
    /// Calls and passes through loops, until machine code is asked for.
    pub heat: Cell<u32>,
    pub is_requested: Box<[Cell<bool>]>,
    /// How often its machine code has met an Integer that it was not made for.
    pub surprises: Cell<u32>,
}

impl Code {
    pub fn new(
        function: FunctionId,
        prepared: &Prepared,
        program: &Program,
        slots: &Slots,
        plan: Plan,
    ) -> Code {
        let body = &prepared.body;
        let pool = body.constants.iter().rev().map(|&(constant, _)| match constant {
            Constant::Word(bits) => Word(bits),
            Constant::Literal(index) => Word(slots.get(plan.literals + index as usize)),
        });
        let starts = body.block_starts();
        let (mut steps, mut places, mut loops) = (Vec::new(), Vec::new(), 0);
        for block in &body.blocks {
            let targets: Vec<_> = block.targets.iter().map(|&it| starts[it as usize]).collect();
            for instr in &block.instrs {
                let (kind, detail) = classify(&instr.op, program, plan);
                let arg = |position: usize| instr.args.get(position).map_or(0, |&it| place(it));
                let (left, right, list) = (arg(0), arg(1), places.len() as u32);
                let into = instr.into.unwrap_or(0);
                let mut step = Step { kind, into, left, right, detail, list, instr };
                places.extend(instr.args.iter().map(|&arg| place(arg)));
                match instr.op {
                    Op::Jump => step.detail = targets[0],
                    Op::Branch(_) => (step.detail, step.into) = (targets[0], targets[1]),
                    Op::Switch { .. } => places.extend(targets.iter().map(|&it| it as Place)),
                    Op::Loop => {
                        loops += 1;
                        step.detail = loops;
                    }
                    _ => {}
                }
                steps.push(step);
            }
        }
        Code {
            function,
            prepared,
            steps: steps.into(),
            places: places.into(),
            pool: pool.collect(),
            registers: body.registers.len(),
            heat: Cell::new(0),
            is_requested: prepared.entries.iter().map(|_| Cell::new(false)).collect(),
            surprises: Cell::new(0),
        }
    }

    #[inline]
    pub fn prepared(&self) -> &Prepared {
        // SAFETY: the machine that holds this code holds the engine too.
        unsafe { &*self.prepared }
    }
}

impl Step {
    #[inline]
    pub fn instr(&self) -> &Instr {
        // SAFETY: the machine that holds this step holds the engine too.
        unsafe { &*self.instr }
    }
}

fn place(operand: Operand) -> Place {
    if operand.is_constant() { !(operand.index() as Place) } else { operand.index() as Place }
}

fn classify(op: &Op, program: &Program, plan: Plan) -> (Kind, u32) {
    let kind = match *op {
        Op::Fast(Fast::Add, _) => Kind::Add,
        Op::Fast(Fast::Subtract, _) => Kind::Subtract,
        Op::Fast(Fast::Multiply, _) => Kind::Multiply,
        Op::Fast(Fast::Quotient, _) => Kind::Quotient,
        Op::Fast(Fast::Remainder, _) => Kind::Remainder,
        Op::Fast(Fast::FloatAdd, _) => Kind::FloatAdd,
        Op::Fast(Fast::FloatSubtract, _) => Kind::FloatSubtract,
        Op::Fast(Fast::FloatMultiply, _) => Kind::FloatMultiply,
        Op::Call(callee) if program.functions[callee].kind.is_code() => Kind::CallCode,
        Op::Call(_) | Op::Fast(..) => Kind::CallPrimitive,
        Op::Field(_, slot) => return (Kind::Field, slot.into()),
        Op::Take(slot) => return (Kind::Take, slot.into()),
        Op::Step(by) => return (Kind::Step, by as u32),
        Op::Constant(_, index) => return (Kind::Constant, plan.constants as u32 + index),
        Op::WriteResult(slot) => return (Kind::WriteResult, RESULTS as u32 + u32::from(slot)),
        Op::ReadResult(slot) => return (Kind::ReadSlot, RESULTS as u32 + u32::from(slot)),
        Op::Beat => return (Kind::ReadSlot, BEAT as u32),
        Op::Stamp(task) => return (Kind::ReadSlot, plan.stamp(task) as u32),
        Op::Move | Op::IsNarrow => Kind::Move,
        Op::Update(..) => Kind::Update,
        Op::Build(_) => Kind::Build,
        Op::Length => Kind::Length,
        Op::Item => Kind::Item,
        Op::Retain => Kind::Retain,
        Op::Release => Kind::Release,
        Op::Unpack(..) => Kind::Unpack,
        Op::Enter => Kind::Enter,
        Op::Loop => Kind::Loop,
        Op::Jump => Kind::Jump,
        Op::Branch(Test::Same) => Kind::IfSame,
        Op::Branch(Test::Equal(Order::Integer)) => Kind::IfEqual,
        Op::Branch(Test::Less(Order::Integer)) => Kind::IfLess,
        Op::Branch(Test::AtMost(Order::Integer)) => Kind::IfAtMost,
        Op::Branch(Test::InRange) => Kind::IfInRange,
        Op::Branch(_) => Kind::If,
        Op::Switch { .. } => Kind::Switch,
        Op::Return => Kind::Return,
        _ => Kind::Other,
    };
    (kind, op.callee().unwrap_or(0))
}
