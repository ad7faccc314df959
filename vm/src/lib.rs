//! The Renyi virtual machine: it verifies bytecode and runs it, with primitives behind one gate.
//! `design/architecture.md` has the map.

pub mod bytecode;
pub mod effects;
mod engine;
mod interpreter;
mod ir;
pub mod machine;
mod native;
pub mod operations;
mod passes;
pub mod primitives;
mod runtime;
pub mod value;

pub use engine::cache;
