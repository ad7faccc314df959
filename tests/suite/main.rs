//! Every test that drives the `renyi` binary, in one crate so that it is linked once.

mod bootstrap;
mod cache;
mod cases;
mod commands;
mod diagnostics;
mod examples;
mod format;
mod index;
mod modules;
mod packages;
mod running;
mod effects;
mod http;
mod server;
mod support;
mod syntax;
mod watch;
