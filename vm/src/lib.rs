//! The Renyi virtual machine.

pub mod bytecode;
pub mod machine;
pub mod operations;
pub mod primitives;
pub mod value;
