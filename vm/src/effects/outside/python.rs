//! The Python worker of a run: a child process that runs `worker.py`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::child::Running;

/// How long a worker may take over its exit handlers and open files when the run ends.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Call<'a> {
    pub root: &'a str,
    pub package: &'a str,
    pub symbol: &'a str,
    /// Each as JSON.
    pub arguments: Vec<String>,
    pub returns: bool,
}

impl Call<'_> {
    pub fn json(&self) -> String {
        let Call { root, package, symbol, arguments, returns } = self;
        let head = serde_json::json!([root, package, symbol, returns]);
        format!("[{head},[{}]]", arguments.join(","))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Result(Box<RawValue>),
    /// The exception's class and its message.
    Raised(String, String),
    NotCarried(String),
    Unavailable(String),
}

/// The pipes of a worker that is between calls.
pub struct Pipes(ChildStdin, BufReader<ChildStdout>);

/// The interpreter is the manifest's, else that of `RENYI_PYTHON`, else the first on the `PATH`.
pub fn start(interpreter: Option<&str>) -> Result<(Running, Pipes), String> {
    let chosen = interpreter.map(str::to_owned).or_else(|| std::env::var("RENYI_PYTHON").ok());
    let candidates = chosen.map_or(vec!["python3".into(), "python".into()], |one| vec![one]);
    let mut problems = Vec::new();
    for candidate in candidates {
        match Running::start(Command::new(&candidate).args(["-u", "-c", include_str!("worker.py")]))
        {
            Ok(mut process) => {
                let pipes = process.child.stdin.take().zip(process.child.stdout.take());
                let (calls, answers) = pipes.expect("both streams are piped");
                return Ok((process, Pipes(calls, BufReader::new(answers))));
            }
            Err(error) => problems.push(format!("`{candidate}`: {error}")),
        }
    }
    Err(format!("no Python interpreter starts ({})", problems.join("; ")))
}

impl Pipes {
    /// Sends a call, given as JSON, and blocks for its answer.
    pub fn ask(mut self, call: String) -> io::Result<(Pipes, Answer)> {
        self.0.write_all((call + "\n").as_bytes())?;
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        let answer = serde_json::from_str(&line)?;
        Ok((self, answer))
    }
}

/// Lets the worker end by itself, as it does when its input closes.
pub fn dismiss(mut process: Running, pipes: Pipes) {
    drop(pipes);
    let began = Instant::now();
    while matches!(process.child.try_wait(), Ok(None)) && began.elapsed() < FAREWELL {
        std::thread::sleep(Duration::from_millis(1));
    }
}
