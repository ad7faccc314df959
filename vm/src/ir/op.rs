//! The instructions, each declared once with its operands and its meaning.

use serde::{Deserialize, Serialize};

use super::{Class, Register};
use crate::bytecode::{FunctionId, Layout, Types};
use crate::value::layout;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// (source). Further operands only pass on their guards.
    Move,
    /// (left, right): the Boolean.
    Test(Test),
    /// (Boolean)
    Not,
    /// (left, right): the union of two masks of origins.
    Union,
    /// That word of the machine's `Origins`.
    ReadOrigin(u8),
    /// (mask)
    WriteOrigin(u8),
    /// The machine's beat, which another thread moves on, and the stamp of that task.
    Beat,
    Stamp(FunctionId),
    /// (false): that, except in machine code that expects no big Integer.
    IsNarrow,
    /// (arguments...): the result, or `FAILED` when the function can fail.
    Call(FunctionId),
    /// A `Call` of a primitive whose common case machine code does inline.
    Fast(Fast, FunctionId),
    /// (arguments..., function): a `Call` that consumes every argument.
    CallValue,
    /// The value of the function, which the machine keeps as its constant of that index.
    Constant(FunctionId, u32),
    /// (field): consumes it, as that slot of the record that the function is about to return.
    WriteResult(u8),
    /// That slot of the record that a call has just returned.
    ReadResult(u8),
    /// The failure of the call that has just returned `FAILED`.
    Catch,
    /// (fields in slot order...): a new cell, which consumes them.
    Build(Cell),
    /// (items...): a new list, which consumes them. `literal` is an equal one, if the program has it.
    BuildList {
        is_raw: bool,
        literal: Option<u32>,
    },
    /// (cell): the word in a slot, borrowed from the cell.
    Field(Cell, u8),
    /// (cell, value): consumes both, and gives the cell with the value in that slot.
    Update(Cell, u8),
    /// (list): the number of items.
    Length,
    /// (length or index): that much more, which cannot overflow.
    Step(i8),
    /// (list, index that passed `InRange`): the item, borrowed from the list.
    Item,

    /// (value): adds a count.
    Retain,
    /// (value): gives up a count.
    Release,
    /// (cell, the word read from that slot): makes the word owned. A cell that is held once gives
    /// up its count and keeps 0 in the slot; any other is left alone.
    Take(u8),
    /// (cell, the words read from the slots in the mask...): releases the cell, and makes the
    /// words owned.
    Unpack(Cell, u64),
    /// Starts a function that calls others: checks the stack.
    Enter,
    /// Starts each pass of a loop: where machine code can be entered, and a run interrupted.
    Loop,

    Jump,
    /// (left, right): to the first target when the test holds, else to the second.
    Branch(Test),
    /// (value of a sum type): to the target at the position of its variant, else to the last.
    /// A variant comes with whether it has fields; the type has `cells` that do, and `bare` others.
    Switch {
        variants: Vec<(u16, bool)>,
        cells: u16,
        bare: u16,
    },
    /// (result): consumes it.
    Return,
    /// (failure): consumes it, and returns `FAILED`.
    Fail,
    /// (message)
    Crash,
}

impl Op {
    /// Whether it may be dropped when nothing reads its result.
    pub fn is_pure(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Move | Test(_) | Not | Union | Build(_) | BuildList { .. } | Field(..) | Update(..)
        ) || matches!(self, Length | Step(_) | Item | ReadOrigin(_))
    }

    pub fn can_stop(&self) -> bool {
        use Op::*;
        matches!(self, Call(_) | Fast(..) | CallValue | Constant(..) | Enter | Loop | Crash)
    }

    pub fn callee(&self) -> Option<FunctionId> {
        match self {
            Op::Call(callee) | Op::Fast(_, callee) => Some(*callee),
            _ => None,
        }
    }

    /// Whether it honours `Instr::dying`.
    pub fn releases_integers(&self) -> bool {
        use Test::*;
        match self {
            Op::Fast(fast, _) => fast.is_integer_arithmetic(),
            Op::Test(test) | Op::Branch(test) => {
                matches!(
                    test,
                    Equal(Order::Integer) | Less(Order::Integer) | AtMost(Order::Integer)
                )
            }
            _ => false,
        }
    }
}

/// A question about two words. None can crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    /// The same bits.
    Same,
    Equal(Order),
    Less(Order),
    AtMost(Order),
    /// (list, index)
    InRange,
}

/// How two words compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Integer,
    Float,
    Decimal,
    Text,
    /// Equality only: of two `maybe Float`s.
    MaybeFloat,
    /// Equality only: of values that equal nothing else when they fit the word.
    Structure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fast {
    Add,
    Subtract,
    Multiply,
    Quotient,
    Remainder,
    Absolute,
    Larger,
    Smaller,
    ToFloat,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatAbsolute,
    FloatLarger,
    FloatSmaller,
    SquareRoot,
    Truncate,
    DecimalAdd,
    DecimalSubtract,
    DecimalMultiply,
    ToDecimal,
    TableLength,
    Append,
    /// `without_last`, of a list whose items may be pointers or not.
    Shorten {
        is_counted: bool,
    },
    Replace,
    /// `Routine::Vacate`, of a list.
    Vacate,
    TextLength,
    /// (text, cursor): `Routine::Advance` and `Routine::Key`.
    PastCharacter,
    Character,
}

impl Fast {
    pub fn is_integer_arithmetic(self) -> bool {
        use Fast::*;
        matches!(self, Add | Subtract | Multiply | Quotient | Remainder)
    }
}

/// The layout of a record or a variant that has fields.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub tag: u16,
    pub size: u8,
    pub counted: u8,
    /// Of the first 64 slots, those that may hold a pointer.
    pub pointers: u64,
}

impl Cell {
    pub fn of(types: &Types, layout: &Layout, tag: u16) -> Cell {
        let may_point = |class: Class| u64::from(class.is_counted());
        let pointers = layout.fields.iter().fold(0, |mask, field| {
            let bit = may_point(Register::of(types, field.holds).class);
            mask | bit.unbounded_shl(field.slot.into())
        });
        Cell { tag, size: layout.fields.len() as u8, counted: layout.counted, pointers }
    }

    /// A failure: where it began, the error's type, and the error.
    pub fn failure(is_raw: bool) -> Cell {
        let counted = u8::from(!is_raw);
        Cell {
            tag: layout::FAILURE,
            size: 3,
            counted: 2 + counted,
            pointers: u64::from(counted) << 2,
        }
    }

    pub fn may_point(self, slot: u8) -> bool {
        slot < self.counted && (slot >= 64 || self.pointers >> slot & 1 == 1)
    }

    /// The slots that may hold a pointer, but for those in the mask.
    pub fn others(self, taken: u64) -> impl Iterator<Item = u8> {
        (0..self.counted).filter(move |&slot| self.may_point(slot) && taken >> slot & 1 == 0)
    }

    /// The first word of a new cell, held once.
    pub fn header(self) -> u64 {
        layout::header(self.tag, self.size, self.counted)
    }
}

impl std::fmt::Debug for Cell {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "#{}/{}", self.tag, self.size)
    }
}
