//! Every test that drives the `renyi` binary, in one crate so that it is linked once.

mod bench;
mod bind;
mod bootstrap;
mod cache;
mod cases;
mod commands;
mod diagnostics;
mod effects;
mod endpoint;
mod examples;
mod format;
mod http;
mod index;
mod library;
mod loopback;
mod lsp;
mod mcp;
mod modules;
mod packages;
mod rebis;
mod running;
mod server;
mod support;
mod syntax;
mod values;
mod watch;
