//! `run`, `test`, `compile`, `build`, `record` and `reproduce`, from the command line's side.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::{Folder, HELLO, finish, program, renyi, repository};

fn echo() -> String {
    program("needs console, environment", r#"console.print(environment.arguments().join("|"))"#)
}

#[test]
fn words_after_the_file_belong_to_the_program() {
    let folder = Folder::with(&[("app.ry", &echo())]);
    let run = folder.renyi(&["run", "--interpret", "app.ry", "--interpret", "--", "-h", ""]);
    assert_eq!(run.exits(0).stdout, "--interpret|--|-h|\n");
}

#[test]
fn warnings_stay_out_of_the_program_s_output() {
    let folder = Folder::with(&[("hello.ry", &HELLO.replace("end\n", "end \n"))]);
    let run = folder.renyi(&["run", "hello.ry"]).exits(0).says("warning [trailing-whitespace]");
    assert_eq!(run.stdout, "Hello, world!\n");
}

const FAULTY: &str = r#"module faulty
  purpose: Crashes or fails.

import std.environment

public function main() or fails with InvalidNumber needs environment
  purpose: Start.

  environment.exit(halve(environment.arguments().join("")) otherwise fail)
end

function halve(text: Text) returns Integer or fails with InvalidNumber
  let number be text.to_integer() otherwise fail
  return 100.quotient(number)
end
"#;

#[test]
fn a_crash_and_a_failure_say_where_they_began() {
    let folder = Folder::with(&[("faulty.ry", FAULTY)]);
    for engine in ["--interpret", "--no-cache"] {
        let crash = folder.renyi(&["run", engine, "faulty.ry", "0"]).exits(2);
        let chain = "  at faulty.ry:14\n  called from faulty.ry:9, in faulty.main\n";
        assert_eq!(crash.stderr, format!("faulty.ry: crash: division by zero\n{chain}"));
        let failure = folder.renyi(&["run", engine, "faulty.ry", "x"]).exits(1);
        failure
            .says("faulty.ry: main failed with InvalidNumber(input: \"x\")\n  at faulty.ry:13\n");
        folder.renyi(&["run", engine, "faulty.ry", "4"]).exits(25);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let body = "repeat until false\n    console.print(\"yes\")\n  end";
    let folder = Folder::with(&[("app.ry", &program("needs console", body))]);
    let mut command = folder.command(&["run", "app.ry"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "yes");
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(141), &b""[..]));
}

#[test]
fn bytecode_runs_without_its_source() {
    let folder = Folder::with(&[("source/hello.ry", HELLO)]);
    folder.renyi(&["compile", "source/hello.ry"]).exits(0);
    folder.renyi(&["compile", "--to", "source/hello.ry", "source/hello.ry"]).exits(1);
    assert_eq!(folder.read("source/hello.ry"), HELLO);
    std::fs::remove_dir_all(folder.path().join("source")).unwrap();
    assert_eq!(folder.renyi(&["run", "hello.ryc"]).exits(0).stdout, "Hello, world!\n");
    folder.renyi(&["test", "hello.ryc"]).exits(1).says("compile --tests");
    folder.write("hello.ryc", &folder.read("hello.ryc")[..100]);
    folder.renyi(&["run", "hello.ryc"]).exits(1).says("cannot load hello.ryc");
}

#[test]
fn an_executable_takes_its_whole_command_line() {
    let folder = Folder::with(&[("app.ry", &echo()), ("faulty.ry", FAULTY)]);
    let start =
        |name, words: &[&str]| finish(Command::new(folder.path().join(name)).args(words), "");
    folder.renyi(&["build", "--exe", "app.ry"]).exits(0);
    folder.renyi(&["build", "--exe", "--to", "other", "faulty.ry"]).exits(0);
    std::fs::remove_file(folder.path().join("app.ry")).unwrap();
    assert_eq!(start("app", &["run", "--help"]).exits(0).stdout, "run|--help\n");
    start("other", &["0"]).exits(2).says("other: crash: division by zero\n  at faulty.ry:14");
}

#[test]
fn a_sandbox_confines_the_run_and_ignores_nothing() {
    let folder = Folder::with(&[("app.ry", &echo())]);
    let under = |sandbox: &str| {
        folder.write("box.json", sandbox);
        folder.renyi(&["run", "--sandbox", "box.json", "app.ry", "one"])
    };
    under(r#"{"grant": "console, environment, time"}"#).exits(0).shows("one");
    under("\u{feff}{\r\n\"grant\": \"console,\\nenvironment\"}\r\n").exits(0).shows("one");
    under(r#"{"grant": "console"}"#).exits(1).says("environment");
    under(r#"{"grant": ""}"#).exits(1).says("console");
    under(r#"{"grant": "consol"}"#).exits(1).says("box.json: the grant is not valid");
    under(r#"{"grant": "console", "memory": "1 megabyte"}"#).exits(1).says("`memory`");
    under(r#"{"grant": "", "grant": "console, environment"}"#).exits(1).says("`grant`");
    under("console").exits(1).says("line 1 is not JSON");
}

#[test]
fn a_recording_reproduces_only_with_its_own_code_and_results() {
    let body =
        "let drawn be random.integer(lowest: 1, highest: 1000000000)\n  console.print(\"{drawn}\")";
    let source = program("needs console, random", body);
    let folder = Folder::with(&[("app.ry", &source)]);
    folder.renyi(&["record", "--to", "absent/run.json", "app.ry"]).exits(1).says("no directory");
    let live = folder.renyi(&["record", "app.ry"]).exits(0);
    let again = folder.renyi(&["reproduce", "app.recording.json"]).exits(0).says("reproduced");
    assert_eq!(again.stdout, live.stdout);

    let recording = folder.read("app.recording.json");
    folder.write("edited.json", recording.replace("\"finished\"", "\"exited with 3\""));
    folder.renyi(&["reproduce", "edited.json"]).exits(1).says("the outcome was `exited with 3`");
    folder.write("cut.json", &recording[..50]);
    folder.renyi(&["reproduce", "cut.json"]).exits(1).says("cut.json is not a recording");
    folder.write("app.ry", source.replace("lowest: 1", "lowest: 2"));
    folder.renyi(&["reproduce", "app.recording.json"]).exits(1).says("is not the recorded code");
}

const BASE: &str = "module base\n  purpose: Shared.\n\ntest \"in base\"\n  check 1 is 1\nend\n";
const APP: &str =
    "module app\n  purpose: Uses it.\n\nimport base\n\ntest \"in app\"\n  check 1 is 2\nend\n";

#[test]
fn a_directory_s_tests_run_once_each() {
    let folder = Folder::with(&[("app.ry", APP), ("base.ry", BASE)]);
    let all = folder.renyi(&["test"]).exits(1);
    assert_eq!(all.stdout.matches("in base").count(), 1);
    assert!(all.stdout.ends_with("1 passed, 1 failed\n"));
    folder.write("broken.ry", "not Renyi");
    folder.renyi(&["test", "--filter", "base", "."]).exits(1).shows("0 failed, 1 not compiled");
}

#[test]
fn the_errors_of_an_import_are_shown_once() {
    let folder = Folder::with(&[("app.ry", APP), ("base.ry", &BASE.replace("1 is 1", "two is 1"))]);
    for words in [&["run", "app.ry"][..], &["compile", "app.ry"], &["test", "app.ry"], &["test"]] {
        let run = folder.renyi(words).exits(1).shows("[import-errors]");
        assert_eq!(run.stdout.matches("base.ry:5:9: error [unknown-name]").count(), 1);
    }
}

#[test]
fn the_compiler_s_own_examples_hold() {
    finish(&mut renyi(&repository(""), &["test", "compiler", "tools"]), "").exits(0);
}

#[test]
fn a_failed_check_shows_both_sides_unless_they_are_guarded() {
    let source = r#"module sides
  purpose: Checks that fail.

import std.environment

test "texts"
  check "ab".reversed() is "ab"
end

test "order"
  check 1.5 * 2 is less than 3
end

test "guarded" needs environment("TOKEN") only to filesystem.write, filesystem.write
  check environment.get("TOKEN") is nothing
end
"#;
    let folder = Folder::with(&[("sides.ry", source)]);
    let run = finish(folder.command(&["test", "sides.ry"]).env("TOKEN", "hush"), "").exits(1);
    let run = run.shows("check failed: environment.get(\"TOKEN\") is nothing\n");
    let sides = ["\"ba\", the right side is \"ab\"", "3.0, the right side is 3"];
    assert_eq!(run.stderr, sides.map(|it| format!("      the left side is {it}\n")).concat());
}

#[test]
fn a_selection_that_matches_nothing_is_refused() {
    let folder = Folder::with(&[("app.ry", APP), ("base.ry", BASE)]);
    let chosen = folder.renyi(&["test", "--filter", "base", "app.ry"]).exits(0);
    assert_eq!(chosen.stdout, "ok    test \"in base\"\n1 passed, 0 failed\n");
    folder.renyi(&["test", "--filter", "nowhere", "app.ry"]).exits(1).says("`nowhere`");
    folder.renyi(&["test", "--refresh", "in base", "base.ry"]).exits(1).says("`replays` clause");
}

#[test]
fn a_scoped_process_grant_does_not_reach_the_host() {
    let body = "console.print(host.executable())";
    let folder = Folder::with(&[("app.ry", &program("needs console, process(\"git\")", body))]);
    assert_eq!(folder.renyi(&["run", "app.ry"]).exits(2).says("process").stdout, "");
}

#[test]
fn the_toolchain_runs_from_its_sources() {
    let main = repository("compiler/main.ry");
    let folder = Folder::with(&[("hello.ry", HELLO)]);
    let run = folder.renyi(&["run", main.to_str().unwrap(), "run", "hello.ry"]);
    assert_eq!(run.exits(0).stdout, "Hello, world!\n");
}
