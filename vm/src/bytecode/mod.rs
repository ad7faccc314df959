//! The bytecode of `compiler/bytecode.ry`: its format, the loader and the verifier.

mod first_entry;
mod format;
mod link;
mod load;
mod lower;
mod lower_calls;
mod lower_data;
mod lower_fixed;
mod program;
mod table;
mod type_table;
mod types;

pub(crate) use load::{Verified, verify};
pub use program::{
    Allowance, Function, FunctionId, Kind, Need, Needer, Permission, Program, Routine, Test,
};
pub use table::Table;
pub use types::{Field, Layout, Shape, Signature, Type, TypeId, Types};
