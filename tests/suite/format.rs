//! `renyi format`. Each `NAME.ry` in `tests/syntax/layout` must become its `NAME.formatted`.

use std::fs;

use crate::support::{Folder, HELLO, files_below, repository};

#[test]
fn sources_get_their_canonical_layout_and_keep_it() {
    let directory = repository("tests/syntax/layout");
    let folder = Folder::copy_of(&directory);
    folder.renyi(&["format", "."]).exits(0).shows("blocks.ry: formatted");
    for expected in files_below(&directory, "formatted") {
        let name = format!("{}.ry", expected.file_stem().unwrap().to_str().unwrap());
        assert_eq!(folder.read(&name), fs::read_to_string(&expected).unwrap(), "{name}");
    }
    assert_eq!(folder.renyi(&["format", "--check", "."]).exits(0).stdout, "");
}

#[test]
fn check_names_a_file_and_leaves_it() {
    let loose = HELLO.replace("  ", "    ");
    let folder = Folder::with(&[("hello.ry", &loose)]);
    let run = folder.renyi(&["format", "--check", "hello.ry"]).exits(1);
    assert_eq!(run.stdout, "hello.ry: not in canonical layout\n");
    assert_eq!(folder.read("hello.ry"), loose);
}

#[test]
fn line_ends_tabs_and_a_byte_order_mark_are_repaired() {
    let clean =
        "module app\n\nfunction poem() returns Text\n  return \"\"\"\n    a\tb\n    \"\"\"\nend\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("  ", "\t"));
    let folder = Folder::with(&[("app.ry", &saved)]);
    folder.renyi(&["format", "app.ry"]).exits(0);
    assert_eq!(folder.read("app.ry"), clean);
}

#[test]
fn a_file_with_a_syntax_error_is_left_and_the_others_are_formatted() {
    let broken = "module broken\n\nlet   limit: Integer = 3\n";
    let folder = Folder::with(&[("broken.ry", broken), ("hello.ry", &format!("\n{HELLO}"))]);
    folder.renyi(&["format", "."]).exits(1).shows("broken.ry:3:22: error [equals-sign]");
    assert_eq!(
        (folder.read("broken.ry").as_str(), folder.read("hello.ry").as_str()),
        (broken, HELLO)
    );
}

#[test]
fn carriage_returns_alone_are_one_error_and_are_repaired() {
    let folder = Folder::with(&[("hello.ry", &HELLO.replace('\n', "\r"))]);
    let run = folder.renyi(&["check", "hello.ry"]).exits(1).shows("[crlf]");
    assert_eq!(run.stdout.lines().count(), 2);
    folder.renyi(&["format", "hello.ry"]).exits(0);
    assert_eq!(folder.read("hello.ry"), HELLO);
}
