//! A loaded program: what primitives and the gate may ask about it.

use serde::{Deserialize, Serialize};

use super::{Signature, Table, TypeId, Types};
use crate::operations::arithmetic::Operator;

pub type FunctionId = u32;

/// Everything about a verified program but its code. Every index in it is in range.
#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    /// The module of `main` or of the tests.
    pub name: String,
    pub files: Vec<String>,
    pub main: Option<FunctionId>,
    pub tests: Vec<Test>,
    /// `std.prelude.Guarded`, a record of two Texts, which the loader adds when it is missing.
    pub guarded: TypeId,
    #[serde(skip)]
    pub types: Types,
    #[serde(skip)]
    pub functions: Table<Function>,
    #[serde(skip)]
    pub needers: Table<Needer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: u32,
    pub line: u32,
    pub parameters: Vec<TypeId>,
    pub result: Option<TypeId>,
    pub can_fail: bool,
    /// The declared error types of a primitive, or of a Python function.
    pub failures: Vec<TypeId>,
    pub needs: Vec<Need>,
    /// Either empty or one for each parameter.
    pub parameter_names: Vec<String>,
    pub narration: Option<String>,
    pub kind: Kind,
    /// Which arguments a call consumes; it borrows the others.
    pub consumes: Vec<bool>,
    /// Whether it can reach no effect and never waits. Only known in a program that has tasks.
    pub is_pure: bool,
    /// Whether optimised code returns its record as fields. Rust never calls such a function.
    pub returns_fields: bool,
    /// For `with_at` and `set` of items that hold collections, their `Routine::Vacate`.
    pub vacater: Option<FunctionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    Code,
    /// Code that stands for another function as a value, and consumes every argument.
    Adapter,
    /// The code of a `Scoped` function, which consumes every argument.
    Narrowed,
    /// What an operation calls; the loader adds one for each list of operand types.
    Routine(Routine),
    /// The one of that `Primitive::number`.
    Primitive {
        number: u16,
    },
    /// Runs `inner`, which has the same signature, under the scopes of `needs`.
    Scoped {
        inner: FunctionId,
    },
    Foreign {
        libraries: Vec<String>,
        symbol: String,
    },
    Python {
        interpreter: Option<String>,
        root: String,
        package: String,
        symbol: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Routine {
    /// (left, right)
    Arithmetic(Operator),
    /// (left, right): the index of their `Ordering`.
    Compare,
    /// (left, right): the larger or the smaller of two Integers.
    Extreme { is_larger: bool },
    /// (parts...)
    Join,
    /// A `Join` that consumes its first part, a Text.
    Extend,
    /// (key, value, ...)
    BuildMap,
    /// (set, map or text, cursor): the cursor after the next item, or `nothing`.
    Advance,
    /// (set, map or text, cursor): the next item, or its key.
    Key,
    /// (map, cursor)
    Value,
    /// (list or map, index or key): consumes the collection and gives it back, with that place
    /// emptied if it is held once. Nothing may read the place before it is overwritten.
    Vacate,
    /// (map or set): one with only its first entry.
    FirstEntry,
    /// (failure): whether it belongs to this member of an error union.
    IsMember(TypeId),
}

impl Function {
    pub fn signature(&self) -> Signature {
        Signature {
            parameters: self.parameters.clone(),
            result: self.result,
            can_fail: self.can_fail,
        }
    }
}

impl Kind {
    /// Whether an engine runs it, rather than a Rust function.
    pub fn is_code(&self) -> bool {
        matches!(self, Kind::Code | Kind::Adapter | Kind::Narrowed)
    }
}

/// A test or an example: a function without parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    pub title: String,
    pub is_example: bool,
    pub callee: FunctionId,
    pub recording: Option<String>,
}

/// A function that has needs, whether or not anything reaches it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Needer {
    pub name: String,
    pub capabilities: Vec<Permission>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub path: String,
    pub scope: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    pub permission: Permission,
    pub budget: Option<Allowance>,
    /// Empty unless the need has a guard.
    pub sinks: Vec<Permission>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allowance {
    pub calls: u64,
    pub unit: String,
}
