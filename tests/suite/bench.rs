//! `tools/bench.ry`, with settings so small that only the tables' shape and the checks are tested.

use crate::support::{Folder, HELLO, Run, finish, renyi, repository};

const BINARY: &str = env!("CARGO_BIN_EXE_renyi");

fn bench(words: &[&str]) -> Run {
    let quick = ["run", "tools/bench.ry", "--runs", "1", "--sample", "1"];
    finish(&mut renyi(&repository(""), &[&quick, words].concat()), "")
}

#[test]
fn compares_programs_and_checks_their_output() {
    let folder = Folder::with(&[("hello.ry", HELLO), ("hello.out", "Hello, world!\n")]);
    let against = |peer| bench(&["--folder", folder.path().to_str().unwrap(), "--peer", peer]);
    against(BINARY).exits(0).shows("| peer / Renyi |").shows("x |\n| **Geometric mean** |");
    against("false").exits(0).shows(" ms | fails |");
    folder.write("hello.out", "Goodbye\n");
    against(BINARY).exits(1).says("the output is wrong");
}

#[test]
fn times_the_toolchain_on_a_generated_project() {
    let rows = ["--only", "`check`", "--only", "`compile`", "--only", "format", "--only", "hello"];
    let run = bench(&[&["toolchain", "--modules", "4"], &rows[..]].concat()).exits(0);
    assert_eq!(run.stdout.matches(" ms |").count(), 5, "{}", run.stdout);
    run.shows("370 lines in 4 modules");
}

/// The tool fails when its table lacks a function.
#[test]
fn every_function_of_the_library_is_timed() {
    bench(&["functions", "--size", "20"]).exits(0).shows("| prelude.Bytes.slice | update |");
}

#[test]
fn every_idiom_gives_its_result() {
    bench(&["growth", "--size", "20"]).exits(0).shows("| n = 200 |").shows("| CSV, ");
}
