//! What both engines stand on: the machine's slots, the stack, and the Rust functions that give
//! operations their meaning.

pub mod helpers;
pub mod parallel;
pub mod routines;
pub mod slots;
pub mod stack;
