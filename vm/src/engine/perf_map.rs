//! With `RENYI_PERF_MAP` set, names machine code in the file where Linux's `perf` looks for it.

use std::fs::File;
use std::io::Write;

use super::Engine;
use crate::bytecode::FunctionId;

pub fn is_wanted() -> bool {
    std::env::var_os("RENYI_PERF_MAP").is_some()
}

/// Each piece is an address, a length and its function.
pub fn name(engine: &Engine, pieces: impl IntoIterator<Item = (usize, usize, FunctionId)>) {
    if !is_wanted() {
        return;
    }
    let line = |(address, length, function): (usize, usize, FunctionId)| {
        format!("{address:x} {length:x} {}\n", engine.program.functions[function].name)
    };
    let lines: String = pieces.into_iter().map(line).collect();
    let file = File::options()
        .create(true)
        .append(true)
        .open(format!("/tmp/perf-{}.map", std::process::id()));
    _ = file.and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// Names the functions of an image, each of which reaches to the next.
pub fn name_stored(engine: &Engine) {
    if is_wanted() {
        let mut starts: Vec<_> =
            engine.stored_entries().zip(0..).filter(|start| start.0 != 0).collect();
        starts.sort_unstable();
        name(engine, starts.windows(2).map(|pair| (pair[0].0, pair[1].0 - pair[0].0, pair[0].1)));
    }
}
