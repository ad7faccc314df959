//! Runs the `renyi` binary in a scratch folder, as a user would.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// A run that takes longer than this counts as hanging.
const PATIENCE: Duration = Duration::from_secs(120);

pub const HELLO: &str = include_str!("../../examples/hello.ry");

/// The source of `app.ry`: a `main` with these clauses and this body, and the imports it uses.
pub fn program(clauses: &str, body: &str) -> String {
    let modules = ["console", "environment", "filesystem", "host", "json", "random", "time"];
    let used = modules.into_iter().filter(|name| body.contains(&format!("{name}.")));
    let imports: String = used.flat_map(|name| ["import std.", name, "\n"]).collect();
    let main = format!("public function main() {clauses}\n  purpose: Start.\n\n  {body}\nend");
    format!("module app\n  purpose: A program under test.\n\n{imports}\n{main}\n")
}

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// How a process ended.
#[derive(Debug)]
pub struct Run {
    /// `None` after a signal, or when it was killed for hanging.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Asserts the exit status, showing both outputs when it is another.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert_eq!(self.status, Some(status), "\n--- stdout\n{stdout}--- stderr\n{stderr}");
        self
    }

    /// Asserts that the standard error holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    /// Asserts that the standard output holds the text.
    #[track_caller]
    pub fn shows(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in:\n{}", self.stdout);
        self
    }
}

/// The binary, to run in `directory` without the cache; a leaked object fails the run.
pub fn renyi(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_renyi"));
    command.args(arguments).current_dir(directory);
    command.env("RENYI_NO_CACHE", "1").env("RENYI_CHECK_LEAKS", "1");
    command
}

/// Runs a command to its end with the given standard input.
pub fn finish(command: &mut Command, input: &str) -> Run {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("the command starts");
    let mut stdin = child.stdin.take().unwrap();
    let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    let (open, closed) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // A program need not read its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        let stderr = scope.spawn(|| read_all(stderr));
        let stdout = scope.spawn(|| {
            let _open = open;
            read_all(stdout)
        });
        if closed.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap().code();
        Run { status, stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    })
}

fn read_all(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A port on loopback that was free a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server's process, killed when it is dropped.
pub struct Service(pub Child);

impl Service {
    /// Starts the command, and waits until it listens on that port of loopback.
    pub fn start(command: &mut Command, port: u16) -> Self {
        let mut service = Self(command.spawn().expect("the command starts"));
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert_eq!(service.0.try_wait().unwrap(), None, "the server has ended");
            thread::sleep(Duration::from_millis(10));
        }
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A temporary folder, removed when it is dropped.
pub struct Folder(tempfile::TempDir);

impl Folder {
    /// A folder with these files, given as path and content.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (path, content) in files {
            folder.write(path, content);
        }
        folder
    }

    /// A copy of a directory, in which symbolic links stay links.
    pub fn copy_of(directory: &Path) -> Self {
        let folder = Self::with(&[]);
        let copied =
            Command::new("cp").arg("-RP").arg(directory.join(".")).arg(folder.path()).status();
        assert!(copied.unwrap().success(), "cannot copy {}", directory.display());
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path().join(path)).unwrap()
    }

    /// The binary, to run in this folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        renyi(self.path(), arguments)
    }

    /// Runs the binary in this folder with an empty standard input.
    pub fn renyi(&self, arguments: &[&str]) -> Run {
        finish(&mut self.command(arguments), "")
    }
}

/// Every file below a directory that has the extension, in path order.
pub fn files_below(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let entry = entry.unwrap();
        let path = entry.path();
        if entry.file_type().unwrap().is_dir() {
            files.extend(files_below(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// Tries every item, on all cores, and panics with all the problems found.
#[track_caller]
pub fn check_each<T: Sync>(items: &[T], check: impl Fn(&T) -> Result<(), String> + Sync) {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<String> {
        let claimed = std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)));
        claimed.filter_map(|item| check(item).err()).collect()
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut problems: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    problems.sort();
    let (failed, all) = (problems.len(), items.len());
    assert!(problems.is_empty(), "{failed} of {all} failed:\n{}", problems.join("\n"));
}
