//! The world outside a run, as plain Rust data. Nothing here knows of values or checks a grant;
//! the primitives call it once the gate has let them through.

pub mod child;
pub mod connections;
pub mod files;
pub mod http;
pub mod listener;
pub mod python;
