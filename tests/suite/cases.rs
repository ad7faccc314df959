//! Runs every `NAME.expect` under `tests/cases` and `examples`, each in a fresh copy of its
//! folder. Its lines:
//!
//! ```text
//! # why the case exists                any number
//! command: run NAME.ry one two         the words after `renyi`
//! stdin: a line                        any number
//! exit: 0
//! diagnostic: 7 error unused-binding   line, severity and code: must be reported, with a fix
//! stderr: some text                    must appear on the standard error
//! absent: some text                    must appear on neither output
//! stdout:                              optional and last: the rest of the file is the exact output
//! ```
//!
//! A `check` case without a `diagnostic:` line must report nothing. `RENYI_CASES=TEXT` keeps only
//! the cases whose path holds the text.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use regex::Regex;

use crate::support::{Folder, Run, check_each, files_below, finish, repository};

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    /// The interpreter, then machine code for what gets hot.
    Default,
    Interpreter,
    /// Every function is compiled before it runs.
    MachineCode,
}

#[test]
fn by_default() {
    run_cases(Engine::Default);
}

#[test]
fn on_the_interpreter() {
    run_cases(Engine::Interpreter);
}

#[test]
fn as_machine_code() {
    run_cases(Engine::MachineCode);
}

fn run_cases(engine: Engine) {
    let filter = env::var("RENYI_CASES").unwrap_or_default();
    let folders = ["tests/cases", "examples"].map(repository);
    let mut files = folders.map(|folder| files_below(&folder, "expect")).concat();
    files.retain(|path| path.to_string_lossy().contains(&filter));
    assert!(!files.is_empty(), "no case has {filter:?} in its path");
    let mut cases: Vec<Case> = files.into_iter().map(Case::read).collect();
    cases.retain(|case| engine == Engine::Default || case.runs_a_program());
    check_each(&cases, |case| {
        let verdict = case.judge(&case.run(engine));
        verdict.map_err(|problem| format!("{}: {problem}", case.path.display()))
    });
}

struct Case {
    path: PathBuf,
    head: String,
    stdout: Option<String>,
}

impl Case {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        match text.split_once("\nstdout:\n") {
            Some((head, stdout)) => Self { path, head: head.into(), stdout: Some(stdout.into()) },
            None => Self { path, head: text, stdout: None },
        }
    }

    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.head.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    fn words(&self) -> Vec<String> {
        let words = self.values("command").next().and_then(shlex::split);
        words.unwrap_or_else(|| panic!("{} has no command", self.path.display()))
    }

    fn runs_a_program(&self) -> bool {
        matches!(self.words()[0].as_str(), "run" | "test")
    }

    fn run(&self, engine: Engine) -> Run {
        let words = self.words();
        let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
        if engine == Engine::Interpreter {
            words.insert(1, "--interpret");
        }
        let folder = Folder::copy_of(self.path.parent().unwrap());
        let mut command = folder.command(&words);
        if engine == Engine::MachineCode {
            command.env("RENYI_JIT_THRESHOLD", "0");
        }
        let input: String = self.values("stdin").flat_map(|line| [line, "\n"]).collect();
        finish(&mut command, &input)
    }

    fn judge(&self, run: &Run) -> Result<(), String> {
        let both = format!("{}{}", run.stdout, run.stderr);
        let status = self.values("exit").next().map_or(0, |text| text.parse().unwrap());
        if run.status != Some(status) {
            return Err(format!("exit {:?}, expected {status}: {both:.600}", run.status));
        }
        self.judge_diagnostics(&both)?;
        if let Some(text) = self.values("stderr").find(|text| !run.stderr.contains(text)) {
            return Err(format!("stderr lacks {text:?}: {:.600}", run.stderr));
        }
        if let Some(text) = self.values("absent").find(|text| both.contains(text)) {
            return Err(format!("the output holds {text:?}"));
        }
        match &self.stdout {
            Some(wanted) if *wanted != run.stdout => Err(first_difference(wanted, &run.stdout)),
            _ => Ok(()),
        }
    }

    fn judge_diagnostics(&self, output: &str) -> Result<(), String> {
        static DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^\S+:(\d+):\d+: (error|warning) \[([a-z-]+)\].*\n\s*fix: \S").unwrap()
        });
        let reported: Vec<String> = DIAGNOSTIC
            .captures_iter(output)
            .map(|found| found.extract::<3>().1.join(" "))
            .collect();
        let expected: Vec<&str> = self.values("diagnostic").collect();
        if self.words()[0] == "check" && expected.is_empty() && !reported.is_empty() {
            return Err(format!("unexpected diagnostics {reported:?}"));
        }
        match expected.iter().find(|wanted| !reported.iter().any(|found| found == *wanted)) {
            Some(missing) => Err(format!("missing diagnostic `{missing}`, reported {reported:?}")),
            None => Ok(()),
        }
    }
}

fn first_difference(wanted: &str, got: &str) -> String {
    let same = wanted.split('\n').zip(got.split('\n')).take_while(|(a, b)| a == b).count();
    let line = |text: &str| text.split('\n').nth(same).map(|line| format!("{line:.200}"));
    format!("line {} of stdout is {:?}, expected {:?}", same + 1, line(got), line(wanted))
}
