//! The Renyi virtual machine.

pub mod bytecode;
