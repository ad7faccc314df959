//! Loading and declaring: what a file may import, and what checking many files at once may share.

use crate::support::Folder;

fn module(name: &str, rest: &str) -> String {
    format!("module {name}\n  purpose: A module under test.\n\n{rest}\n")
}

#[test]
fn each_mistake_in_a_declaration_gives_one_message() {
    for (source, code, fix) in [
        ("import json", "unknown-module", "write `import std.json`"),
        ("import std.filesystem exposing NotFound", "unknown-name", "expose `FileError`"),
        ("import absent exposing Shape\n\nlet dot: Shape be Dot", "unknown-module", "absent.ry"),
        ("type Name is String", "unknown-type", "write `Text`"),
        ("type Day is Date", "unknown-type", "import std.time exposing Date"),
        ("type Ring is maybe Ring", "unknown-type", "does not lead back"),
        ("type Box\n  has size: Text\n  has size: Text\nend", "duplicate-name", "rename"),
        ("type Box\n  can Iterable\nend", "missing-method", "ability Iterable for Box"),
        ("ability Maker\n  function make() returns Self\nend", "method-signature", "`self`"),
        ("ability ToJson for maybe Text\nend", "type-mismatch", "for a record"),
        ("test \"reads\" needs read\n  check true\nend", "unknown-capability", "filesystem.read"),
    ] {
        let folder = Folder::with(&[("app.ry", &module("app", source))]);
        let run =
            folder.renyi(&["check", "app.ry"]).exits(1).shows(&format!("[{code}]")).shows(fix);
        assert_eq!(run.stdout.lines().count(), 2, "{}", run.stdout);
    }
}

#[test]
fn a_record_has_at_most_255_fields() {
    for (fields, status) in [(255, 0), (256, 1)] {
        let lines = (0..fields).map(|field| format!("  has size_{field}: Integer\n"));
        let source = format!("type Wide\n{}end", lines.collect::<Vec<_>>().concat());
        Folder::with(&[("app.ry", &module("app", &source))])
            .renyi(&["check", "app.ry"])
            .exits(status);
    }
}

#[test]
fn a_subtype_may_hold_itself() {
    let source = "type Tree is List of Tree\n\nlet seen: Set of Tree be [Tree([])].to_set()";
    Folder::with(&[("app.ry", &module("app", source))]).renyi(&["check", "app.ry"]).exits(0);
}

#[test]
fn an_implementation_serves_only_the_programs_that_import_it() {
    let giver = "ability ToText for Range\n  function to_text(self) returns Text\n    return \"range\"\n  end\nend";
    let taker = "let shown: Text be \"{from 1 to 2}\"";
    let folder = Folder::with(&[
        ("giver.ry", &module("giver", giver)),
        ("second.ry", &module("second", giver)),
        ("taker.ry", &module("taker", taker)),
    ]);
    folder.renyi(&["check", "giver.ry", "second.ry"]).exits(0);
    folder.renyi(&["check", "giver.ry", "taker.ry"]).exits(1).shows("[missing-ability]");
}

#[test]
fn a_directory_without_a_manifest_is_one_program() {
    let folder = Folder::with(&[
        ("app.ry", &module("app", "import stock.prices")),
        ("stock/items.renyi", &module("stock.items", "")),
        ("stock/prices.ry", &module("stock.prices", "import stock.items")),
    ]);
    folder.renyi(&["check", "."]).exits(0);
}

#[test]
fn an_import_carries_the_name_that_it_is_imported_by() {
    let folder = Folder::with(&[
        ("app.ry", &module("app", "import stock.items")),
        ("stock/items.ry", &module("items", "")),
    ]);
    folder.renyi(&["check", "stock/items.ry"]).exits(0);
    folder.renyi(&["check", "app.ry"]).exits(1).shows("write `module stock.items`");
}

#[test]
fn a_program_cannot_pose_as_the_library() {
    let source = module("std.clock", "function main()\n  return\nend");
    let folder = Folder::with(&[("std/clock.ry", &source)]);
    folder.renyi(&["run", "std/clock.ry"]).exits(1).shows("[module-name]");
}
