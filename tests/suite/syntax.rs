//! The lexer, the parser and the grammar: syntax errors, their fixes, limits and fuzzing.

use std::fmt::Write;
use std::fs;

use crate::support::{Folder, files_below, finish, renyi, repository};

const HEADER: &str = "module app\n  purpose: A program under test.\n\n";

fn in_function(body: &str) -> String {
    format!("{HEADER}function work(size: Integer)\n  {}\n  go()\nend\n", body.replace('\n', "\n  "))
}

/// Each snippet of a file under `tests/syntax`, with what `check` says about it.
fn messages(file: &str, wrap: impl Fn(&str) -> String) -> String {
    let snippets = fs::read_to_string(repository("tests/syntax").join(file)).unwrap();
    let folder = Folder::with(&[]);
    let mut report = String::new();
    for snippet in snippets.trim_end().split("\n---\n") {
        folder.write("app.ry", wrap(snippet));
        let run = folder.renyi(&["check", "app.ry"]).exits(1);
        writeln!(report, "{snippet}\n{}", run.stdout).unwrap();
    }
    report
}

#[test]
fn mistakes_in_statements() {
    insta::assert_snapshot!(messages("statements.txt", in_function));
}

#[test]
fn mistakes_in_definitions() {
    insta::assert_snapshot!(messages("definitions.txt", |text| format!("{HEADER}{text}\n")));
}

#[test]
fn mechanical_fixes_repair_another_language_s_habits() {
    let broken = "\
function half(wholeSize: Integer) returns Text
\t// rounds down
  let mut parts = [wholeSize, 1_,];
  if wholeSize>=2 && wholeSize % 2 != 1
    change parts = parts.slice(start=0, stop=1)
  else
    return 'odd'
  end
  for each index in from 1 to 2
    change parts to parts.append(index)
  end
  return f\"{parts.length()}\"
end
";
    let repaired = "\
function half(whole_size: Integer) returns Text
  # rounds down
  let mutable parts be [whole_size, 1]
  if whole_size is at least 2 and whole_size remainder 2 is not 1 then
    change parts to parts.slice(start: 0, stop: 1)
  otherwise
    return \"odd\"
  end
  for each index from 1 to 2
    change parts to parts.append(index)
  end
  return \"{parts.length()}\"
end
";
    let folder = Folder::with(&[("app.ry", &format!("{HEADER}{broken}"))]);
    folder.renyi(&["check", "--fix", "app.ry"]).exits(0);
    assert_eq!(folder.read("app.ry"), format!("{HEADER}{repaired}"));
}

#[test]
fn nesting_past_the_limit_is_one_diagnostic() {
    let deep = |unit: &str| unit.repeat(100_000);
    for body in [
        format!("return {}1{}", deep("("), deep(")")),
        format!("return {}", deep("[")),
        format!("return {}true", deep("not ")),
        format!("return {}1", deep("1 + ")),
        format!("return size{}", deep(".absolute()")),
        format!("return size{}", deep(" otherwise 1")),
        format!("let found: {}Text be nothing", deep("maybe ")),
        format!("match size\nwhen {}", deep("some(")),
        format!("{}{}", deep("if true then\n"), deep("end\n")).trim_end().to_owned(),
    ] {
        let folder = Folder::with(&[("app.ry", &in_function(&body))]);
        for command in ["check", "format"] {
            let run = folder.renyi(&[command, "app.ry"]).exits(1).shows("[nesting-depth]");
            assert_eq!(run.stdout.matches(": error [").count(), 1, "{}", &body[..20]);
        }
    }
}

#[test]
fn a_file_saved_for_windows_gets_one_message_for_each_cause() {
    let source = format!("\u{feff}{HEADER}let limit: Integer be 3\n").replace('\n', "\r\n");
    let run = Folder::with(&[("app.ry", &source)]).renyi(&["check", "app.ry"]).exits(1);
    assert_eq!(run.shows("byte-order mark").shows("[crlf]").stdout.lines().count(), 4);
}

/// Runs the fuzzer, which also holds `grammar.ebnf` to the parser.
fn fuzz(directories: &[&str], rounds: &str) {
    let findings = Folder::with(&[]);
    let place = findings.path().to_str().unwrap();
    let mut command = renyi(&repository("."), &["run", "compiler/testing/fuzz.ry", place, "1"]);
    let files = directories.iter().flat_map(|path| files_below(&repository(path), "ry"));
    finish(command.arg(rounds).args(files), "").exits(0).shows(" 0 broke a property");
}

#[test]
fn the_grammar_and_the_formatter_hold_for_the_corpus() {
    fuzz(&["examples", "tests/cases", "tests/syntax", "compiler/syntax"], "1500");
}

#[test]
fn the_grammar_and_the_formatter_hold_for_mutants_of_every_construct() {
    fuzz(&["tests/syntax/constructs"], "5000");
}
