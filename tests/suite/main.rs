//! Every test that drives the `renyi` binary, in one crate so that it is linked once.

mod cases;
mod support;
