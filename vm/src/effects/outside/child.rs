//! Child processes.

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::thread;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::value::MAX_BYTES;

/// A child that is killed when this is dropped, so that none outlives its task or its run.
pub struct Running {
    pub child: Child,
    /// Tells the readers that someone still wants the output.
    listener: Arc<()>,
}

impl Running {
    pub fn start(command: &mut Command) -> io::Result<Running> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Running { child, listener: Arc::new(()) })
    }

    /// The blocking part of a call: feeds the child, reads its output and its errors, which must
    /// be piped, and returns when it has ended.
    pub fn exchange(
        &mut self,
        input: Vec<u8>,
    ) -> impl FnOnce() -> io::Result<[Vec<u8>; 2]> + use<> {
        let stdin = self.child.stdin.take().filter(|_| !input.is_empty());
        let (stdout, stderr) = (self.child.stdout.take(), self.child.stderr.take());
        let (process, listener) = (Pid::from_child(&self.child), Arc::downgrade(&self.listener));
        move || {
            if let Some(mut stdin) = stdin {
                // A child need not read its input, so this may fail.
                thread::Builder::new().spawn(move || stdin.write_all(&input))?;
            }
            let for_errors = listener.clone();
            let errors = thread::Builder::new().spawn(move || drain(stderr, &for_errors))?;
            let output = drain(stdout, &listener)?;
            let errors = errors.join().expect("reading a pipe does not panic")?;
            // The child is left for its owner to reap, so its id stays valid for a kill.
            waitid(WaitId::Pid(process), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
            Ok([output, errors])
        }
    }

    /// The status of a child that has ended; a signal counts as shells count it.
    pub fn status(&mut self) -> io::Result<i32> {
        let status = self.child.wait()?;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn drain(pipe: Option<impl Read>, listener: &Weak<()>) -> io::Result<Vec<u8>> {
    let mut pipe = pipe.expect("the stream is piped");
    let mut bytes = Vec::new();
    while listener.strong_count() > 0 && pipe.by_ref().take(1 << 20).read_to_end(&mut bytes)? > 0 {
        if bytes.len() > MAX_BYTES {
            return Err(io::Error::other(
                "the output is larger than the 2 GiB that one value holds",
            ));
        }
    }
    Ok(bytes)
}
