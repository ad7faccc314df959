//! The wording of diagnostics, as snapshots that show each message under its source line.
//! After a deliberate change, `INSTA_UPDATE=always` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::support::{Folder, files_below, finish, renyi, repository};

const HEADER: &str = "module app\n  purpose: Show a mistake.\n\n";

/// An entry of `docs/diagnostics.md`: its code, and the files of its example.
struct Entry {
    code: String,
    files: Vec<(String, String)>,
}

fn entries() -> Vec<Entry> {
    let page = fs::read_to_string(repository("docs/diagnostics.md")).unwrap();
    let entry = |section: &str| Entry {
        code: section.split('`').next().unwrap().to_owned(),
        files: section.split("```").skip(1).step_by(2).map(file_of).collect(),
    };
    page.split("\n### `").skip(1).map(entry).collect()
}

/// The path and the content that a fenced block stands for.
fn file_of(block: &str) -> (String, String) {
    let (info, shown) = block.split_once('\n').unwrap();
    let shown = shown.replace("  # ... 60 more lines\n", &"\n".repeat(60));
    let text = shown.replace('␍', "\r").replace('⇥', "\t").replace('␠', " ");
    match info.split(' ').nth(1) {
        None => ("app.ry".into(), format!("{HEADER}{text}")),
        Some("statements") => ("app.ry".into(), format!("{HEADER}test \"example\"\n{text}end\n")),
        Some(path) => (path.into(), text),
    }
}

fn diagnostics(folder: &Folder, path: &str) -> Vec<Value> {
    serde_json::from_str(&folder.renyi(&["check", "--json", path]).stdout).unwrap()
}

/// The source with each diagnostic under its line; a line that has none only if `whole`.
fn annotated(source: &str, found: &[Value], whole: bool) -> String {
    let mut shown = String::new();
    for (line, number) in source.split('\n').zip(1..) {
        let here: Vec<_> = found.iter().filter(|problem| problem["line"] == number).collect();
        if whole || !here.is_empty() {
            writeln!(shown, "{}", line.trim_end()).unwrap();
        }
        for problem in here {
            let indent = " ".repeat(problem["column"].as_u64().unwrap() as usize - 1);
            let [severity, code, message, fix] =
                ["severity", "code", "message", "fix"].map(|key| problem[key].as_str().unwrap());
            writeln!(shown, "{indent}^ {severity} [{code}]: {message}\n{indent}  fix: {fix}")
                .unwrap();
        }
    }
    shown
}

#[test]
fn each_documented_example_gets_its_code_and_no_other() {
    let mut shown = String::new();
    for Entry { code, files } in entries() {
        let folder = Folder::with(&[]);
        files.iter().for_each(|(path, text)| folder.write(path, text));
        let found = diagnostics(&folder, "app.ry");
        let codes: Vec<_> = found.iter().map(|problem| &problem["code"]).collect();
        assert_eq!(codes, [code.as_str()], "{found:#?}");
        writeln!(shown, "{}", annotated(&files[0].1, &found, false)).unwrap();
    }
    insta::assert_snapshot!("documented", shown);
}

#[test]
fn every_code_of_the_compiler_is_documented() {
    let documented: BTreeSet<_> = entries().into_iter().map(|entry| entry.code).collect();
    let folders = ["syntax", "checking", "project"].map(|name| repository("compiler").join(name));
    for path in folders.iter().flat_map(|folder| files_below(folder, "ry")) {
        for rest in fs::read_to_string(&path).unwrap().split(" code: \"").skip(1) {
            let code = rest.split('"').next().unwrap();
            assert!(documented.contains(code), "{code} of {} has no entry", path.display());
        }
    }
}

#[test]
fn each_mistake_gets_one_message_in_the_program_s_own_names() {
    let folder = Folder::copy_of(&repository("tests/mistakes"));
    for path in files_below(folder.path(), "ry") {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let file = format!("{name}.ry");
        insta::assert_snapshot!(
            name,
            annotated(&folder.read(&file), &diagnostics(&folder, &file), true)
        );
    }
}

/// So many bodies are checked on every core, against a model without the other bodies.
#[test]
fn a_large_module_gets_the_messages_of_a_small_one() {
    let source = "type Even is Integer where is_even(value)\n\n\
        function is_even(number: Integer) returns Boolean\n  return number remainder 2 is 0\nend\n\n\
        function old() returns Even\n  deprecated: Use a literal.\n\n  return Even(2)\nend\n\n\
        function odd() returns List of Even\n  return [old(), Even(3), json.parse(\"\")]\nend\n";
    let filler =
        |number| format!("\nfunction number_{number}() returns Even\n  return Even(4)\nend\n");
    let [small, large] = [0, 1000].map(|count| {
        let padded = (0..count).map(filler).fold(format!("{HEADER}{source}"), |all, it| all + &it);
        Folder::with(&[("app.ry", &padded)]).renyi(&["check", "app.ry"]).exits(1)
    });
    assert_eq!(large.stdout, small.shows("[deprecated]").shows("[constraint-violation]").stdout);
}

#[test]
fn the_edits_mend_mechanical_mistakes() {
    let folder = Folder::copy_of(&repository("tests/mistakes"));
    folder.renyi(&["check", "--fix", "mechanical.ry"]).exits(0);
    folder.renyi(&["test", "mechanical.ry"]).exits(0);
    insta::assert_snapshot!("mended", folder.read("mechanical.ry"));
}

#[test]
fn the_checker_run_from_its_source_prints_what_check_prints() {
    let paths = files_below(&repository("tests/cases/diagnostics"), "ry");
    let files: Vec<&str> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    for options in [&[][..], &["--json"], &["--strict"], &["--json", "--strict"]] {
        let printed = |command: &[&str]| {
            let words = [command, options, &files[..]].concat();
            finish(&mut renyi(&repository(""), &words), "").exits(1).shows("error").stdout
        };
        assert_eq!(printed(&["run", "compiler/checker.ry"]), printed(&["check"]));
    }
}
