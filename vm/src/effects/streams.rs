//! The standard streams of a run.

use std::cell::Cell;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};

use super::tasks::waits;
use crate::machine::{Machine, Outcome, Stop};
use crate::value::Heap;

/// The size of a pipe's buffer on Linux.
const CHUNK: usize = 64 << 10;
/// What a shell reports for a program that wrote to a closed pipe.
const BROKEN_PIPE: u8 = 128 + libc::SIGPIPE as u8;
/// More captured output than anyone reads; an endless printer stops here.
const CAPTURE_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub struct Streams {
    /// Written and not yet flushed; when captured, all that was written.
    output: Vec<u8>,
    errors: Vec<u8>,
    /// The size at which `output` is flushed; `None` until the first write.
    threshold: Option<usize>,
    pub is_captured: bool,
}

impl Streams {
    pub fn new(is_captured: bool) -> Streams {
        Streams { is_captured, ..Streams::default() }
    }

    /// The output and the errors of a run that captures them.
    pub fn into_captured(self) -> [String; 2] {
        [self.output, self.errors].map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// For the start of a process: a closed pipe is to give an error, and no file that is opened later
/// may take the number of a closed standard stream.
pub fn settle_streams() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let null = || rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty()).ok();
    std::iter::from_fn(null).take_while(|it| it.as_raw_fd() <= 2).for_each(std::mem::forget);
}

thread_local! {
    /// The unflushed output of the run on this thread.
    static PENDING: Cell<*const Vec<u8>> = const { Cell::new(std::ptr::null()) };
}

/// Runs `work` so that its output is kept even if the process runs out of memory.
pub fn keeping_output<T>(machine: &mut Machine, work: impl FnOnce(&mut Machine) -> T) -> T {
    Heap::before_running_out(|| {
        // SAFETY: the pointer is set only while its machine runs, and that run goes no further.
        if let Some(output) = unsafe { PENDING.get().as_ref() } {
            let _ = rustix::io::write(io::stdout(), output);
        }
    });
    let streams = &machine.effects.streams;
    let own = if streams.is_captured { std::ptr::null() } else { &raw const streams.output };
    let outer = PENDING.replace(own);
    let result = work(machine);
    PENDING.set(outer);
    result
}

/// Writes to the standard output: at once to a terminal, else in chunks.
#[inline]
pub fn write(machine: &mut Machine, text: &str, ending: &str) -> Outcome<()> {
    let streams = &mut machine.effects.streams;
    if text.len() > CHUNK && !streams.is_captured {
        flush(machine)?;
        send(machine, io::stdout(), text.as_bytes())?;
    } else {
        streams.output.extend_from_slice(text.as_bytes());
    }
    let streams = &mut machine.effects.streams;
    streams.output.extend_from_slice(ending.as_bytes());
    let threshold = || if io::stdout().is_terminal() { 0 } else { CHUNK };
    if streams.output.len() < *streams.threshold.get_or_insert_with(threshold) {
        return Ok(());
    }
    flush(machine)
}

/// Comes before every wait, every write to the standard error, and the end of the run.
pub fn flush(machine: &mut Machine) -> Outcome<()> {
    let streams = &mut machine.effects.streams;
    if streams.is_captured && streams.output.len() + streams.errors.len() > CAPTURE_LIMIT {
        return Err(machine.crash("the program printed more than the 64 MiB that can be captured"));
    }
    if streams.is_captured || streams.output.is_empty() {
        return Ok(());
    }
    let mut output = std::mem::take(&mut streams.output);
    send(machine, io::stdout(), &output)?;
    output.clear();
    machine.effects.streams.output = output;
    Ok(())
}

/// Writes a line to the standard error.
pub fn write_error(machine: &mut Machine, text: &str) -> Outcome<()> {
    flush(machine)?;
    let line = [text.as_bytes(), b"\n"].concat();
    if machine.effects.streams.is_captured {
        machine.effects.streams.errors.extend(line);
        return Ok(());
    }
    send(machine, io::stderr(), &line)
}

fn send(machine: &mut Machine, mut stream: impl Write, bytes: &[u8]) -> Outcome<()> {
    stream.write_all(bytes).and_then(|()| stream.flush()).map_err(|error| match error.kind() {
        // The reader has all it wanted, as `head` does.
        io::ErrorKind::BrokenPipe => machine.stop(Stop::Exit(BROKEN_PIPE)),
        _ => machine.crash(format!("the console cannot be written: {error}")),
    })
}

/// The standard input belongs to the process, so all its runs share what was read ahead.
static INPUT: Mutex<Input> =
    Mutex::new(Input { bytes: Vec::new(), start: 0, reads: 0, ended: false });

struct Input {
    bytes: Vec<u8>,
    /// Where the bytes that no call has taken start.
    start: usize,
    reads: u64,
    ended: bool,
}

/// How much of the standard input a call takes.
#[derive(Clone, Copy)]
pub enum Amount {
    Line,
    Bytes(usize),
    All,
}

/// Takes that much input, or what is left when it ends sooner, and shows it to `convert`.
pub fn read<T>(
    machine: &mut Machine,
    amount: Amount,
    convert: impl FnOnce(&[u8]) -> T,
) -> Outcome<T> {
    if machine.effects.streams.is_captured {
        return Ok(convert(&[]));
    }
    // The unread bytes are searched once, unless another task takes some of them meanwhile.
    let mut searched = (0, 0, 0);
    loop {
        let mut input = INPUT.lock().unwrap();
        let Input { ref bytes, start, reads, ended } = *input;
        let unread = &bytes[start..];
        let known = if (searched.0 + 1, searched.1) == (reads, start) { searched.2 } else { 0 };
        let length = match amount {
            Amount::Line => memchr::memchr(b'\n', &unread[known..]).map(|at| known + at + 1),
            Amount::Bytes(count) => (count <= unread.len()).then_some(count),
            Amount::All => None,
        };
        if let Some(length) = length.or(ended.then_some(unread.len())) {
            let result = convert(&unread[..length]);
            input.start += length;
            return Ok(result);
        }
        searched = (reads, 0, unread.len());
        input.bytes.drain(..start);
        input.start = 0;
        drop(input);
        let filled = waits::blocking(machine, move || fill(reads))?;
        filled.map_err(|error| machine.crash(format!("the console cannot be read: {error}")))?;
    }
}

/// Reads once more, unless someone else has since `reads`. A read that outlives its cancelled
/// task leaves its bytes for the next call.
fn fill(reads: u64) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    if INPUT.lock().unwrap().reads != reads {
        return Ok(());
    }
    let mut chunk = [0; CHUNK];
    let length = stdin.read(&mut chunk)?;
    let mut input = INPUT.lock().unwrap();
    input.bytes.try_reserve(length)?;
    input.bytes.extend_from_slice(&chunk[..length]);
    input.reads += 1;
    input.ended = length == 0;
    Ok(())
}
