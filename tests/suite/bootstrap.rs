//! The seed, and the tools that compare stages and engines.

use std::fs;

use crate::support::{Folder, Run, finish, renyi, repository};

fn in_checkout(arguments: &[&str]) -> Run {
    finish(&mut renyi(&repository(""), arguments), "")
}

fn seed_reproduces_itself(engine: &[&str]) {
    let folder = Folder::with(&[]);
    let target = folder.path().join("stage1.ryc");
    let job = ["bootstrap/stage0.ryc", "--to", target.to_str().unwrap(), "compiler/compile.ry"];
    in_checkout(&[&["run"], engine, &job].concat()).exits(0);
    assert!(
        fs::read(target).unwrap() == fs::read(repository("bootstrap/stage0.ryc")).unwrap(),
        "the seed is older than the compiler: `renyi run tools/bootstrap.ry --update`"
    );
}

#[test]
fn the_seed_reproduces_itself_as_machine_code() {
    seed_reproduces_itself(&[]);
}

#[test]
fn the_seed_reproduces_itself_in_the_interpreter() {
    seed_reproduces_itself(&["--interpret"]);
}

#[test]
fn the_bootstrap_tool_names_a_changed_function_and_refreshes_the_seed() {
    let folder = Folder::with(&[]);
    for part in ["compiler", "library", "bootstrap"] {
        let copy = Folder::copy_of(&repository(part));
        fs::rename(copy.path(), folder.path().join(part)).unwrap();
    }
    let tool = repository("tools/bootstrap.ry");
    let tool = tool.to_str().unwrap();
    folder.renyi(&["run", tool, "--update"]).exits(0);
    let source = folder.read("compiler/compile.ry");
    folder.write("compiler/compile.ry", source.replace("cannot write", "could not write"));
    folder.renyi(&["run", tool]).exits(0).shows(", compile.compiled\n").shows("the seed is older");
    folder.renyi(&["run", tool, "--update"]).exits(0).shows("wrote stage 2");
    let other = env!("CARGO_BIN_EXE_renyi");
    let audit = folder.renyi(&["run", tool, "--host", other]).exits(0);
    audit.shows("builds the same bytes").shows("the seed is current");
}

fn differential(arguments: &[&str]) -> Run {
    let scratch = Folder::with(&[]);
    let tool = ["run", "tools/differential.ry", "--scratch", scratch.path().to_str().unwrap()];
    in_checkout(&[&tool, arguments].concat())
}

#[test]
fn the_engines_agree_on_generated_programs() {
    differential(&["--generate", "25"]).exits(0).shows("25 generated programs");
}

#[test]
fn the_binary_agrees_with_the_compilers_sources() {
    let file = "tests/cases/language/queries/grouping.ry";
    let sides = ["--left", "native", "--right", env!("CARGO_BIN_EXE_renyi"), file];
    differential(&sides).exits(0).shows("agree on 1 files");
}

#[test]
fn damaged_bytecode_is_refused_or_runs_safely() {
    let files =
        ["tests/cases/language/errors/error_unions.ry", "tests/cases/language/queries/grouping.ry"];
    differential(&[&["--damage", "60"], &files[..]].concat()).exits(0).shows("120 damaged copies");
}

#[test]
fn a_difference_is_shown_on_a_shrunk_program() {
    // This toolchain is wrong wherever a program prints `é`, which only generated statements do.
    let liar = format!("#!/bin/sh\n'{}' \"$@\" | sed 's/é/e/'\n", env!("CARGO_BIN_EXE_renyi"));
    let folder = Folder::with(&[("liar", &liar)]);
    let path = folder.path().join("liar");
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let scratch = folder.path().to_str().unwrap();
    let arguments = ["--right", path.to_str().unwrap(), "--generate", "9", "--scratch", scratch];
    differential(&arguments).exits(1).shows("shrinking").says("the run differs at line");
    let statements = folder.read("generated.ry").matches("\nchange ").count();
    assert!(statements <= 3, "{statements} statements are left");
}
