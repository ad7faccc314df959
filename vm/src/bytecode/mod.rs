//! The bytecode of `compiler/bytecode.ry`: its format, the loader and the verifier.

mod program;
mod table;
mod types;

pub use program::{Allowance, Function, FunctionId, Kind, Need, Needer, Permission, Program, Test};
pub use table::Table;
pub use types::{Field, Layout, Shape, Signature, Type, TypeId, Types};
