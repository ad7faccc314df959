//! The standard library: its examples, and its agreement with the table of primitives.

use std::collections::BTreeSet;

use regex::{Captures, Regex};
use renyi_vm::primitives;

use crate::support::{Folder, files_below, finish, renyi, repository};

#[test]
fn every_example_of_the_library_holds() {
    for engine in [&[][..], &["--interpret"]] {
        let arguments = [&["test"], engine, &["library/std"]].concat();
        finish(&mut renyi(&repository(""), &arguments), "").exits(0).shows(" passed, 0 failed");
    }
}

/// A signature without what the two sides spell differently: spaces, the names of type parameters,
/// subtypes, and the names of layouts, which binding checks.
fn outline(signature: &str) -> String {
    const SPELLED_ALIKE: &str =
        "Integer Decimal Float Boolean Text Bytes Duration Instant List Set Map Pair fn";
    let mut variables = Vec::new();
    let words = Regex::new(r"[$\w.]+| ").unwrap();
    let outline = words.replace_all(signature, |word: &Captures| match &word[0] {
        " " => String::new(),
        "Path" | "Url" | "Pattern" | "Zone" => "Text".into(),
        "Port" => "Integer".into(),
        name if name.len() == 1 || name.starts_with('$') => {
            variables.push(name.to_owned());
            variables.iter().position(|first| first == name).unwrap().to_string()
        }
        name if SPELLED_ALIKE.split(' ').any(|known| known == name) => name.into(),
        _ => "_".into(),
    });
    outline.into_owned()
}

#[test]
fn the_table_of_primitives_is_what_the_library_declares() {
    let folder = Folder::copy_of(&repository("compiler"));
    folder.write("declared.ry", include_str!("library/declared.ry"));
    let files = files_below(&repository("library/std"), "ry");
    let files = files.iter().map(|file| file.to_str().unwrap());
    let run = folder.renyi(&["run", "declared.ry"].into_iter().chain(files).collect::<Vec<_>>());
    let declared: BTreeSet<_> = (run.exits(0).stdout.lines())
        .map(|line| {
            let [name, signature, capability] = line.split('|').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            format!("{name} {} {capability}", outline(signature))
        })
        .collect();
    let table: BTreeSet<_> = primitives::all()
        .filter(|primitive| !primitive.name.starts_with("std.runtime."))
        .map(|it| format!("{} {} {}", it.name, outline(it.signature), it.capability.unwrap_or("")))
        .collect();
    let undeclared: Vec<_> = table.difference(&declared).collect();
    let missing: Vec<_> = declared.difference(&table).collect();
    assert!(undeclared.is_empty() && missing.is_empty(), "{undeclared:#?} against {missing:#?}");
    assert!(table.len() > 200);
}

/// Bytecode may say anything about a primitive's types, or about the library's.
#[test]
fn a_primitive_is_not_bound_at_types_that_it_does_not_have() {
    let body = "console.print(time.now().date().plus_days(1).to_text().trim())";
    let folder = Folder::with(&[("app.ry", &crate::support::program("needs console, time", body))]);
    folder.renyi(&["compile", "--to", "app.ryc", "app.ry"]).exits(0);
    let bytecode = folder.read("app.ryc");
    let forgeries = [
        ("std.prelude.Text.trim", "std.prelude.List.rest"),
        ("std.prelude.Text.trim", "std.prelude.Text.lines"),
        ("std.prelude.Text.trim", "std.prelude.Text.to_integer"),
        ("std.time.Date.plus_days", "std.time.Instant.plus"),
        ("\"std.time.Instant\"", "\"std.sqlite.Connection\""),
    ];
    for (truth, lie) in forgeries {
        assert!(bytecode.contains(truth));
        folder.write("forged.ryc", bytecode.replace(truth, lie));
        folder.renyi(&["run", "forged.ryc"]).exits(1).says("has the signature");
    }
}
