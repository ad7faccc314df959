//! Turns SIGINT and SIGTERM into the end of a run, so that its recording is still written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Waker;
use std::time::Duration;

use libc::{SIG_DFL, SIG_IGN, SIGINT, SIGTERM, c_int, sighandler_t, signal};

use crate::machine::Interrupt;

/// A handler may do no more than set a flag, so a thread looks at it this often.
const POLL: Duration = Duration::from_millis(50);

static ARRIVED: AtomicBool = AtomicBool::new(false);

/// Catches the first signal until it is dropped; a second one kills as usual.
pub struct Signals {
    before: [(c_int, sighandler_t); 2],
    /// Dropping it ends the thread.
    _alive: mpsc::Sender<()>,
}

extern "C" fn note(number: c_int) {
    ARRIVED.store(true, Ordering::SeqCst);
    // SAFETY: `signal` may be called from a handler.
    unsafe { signal(number, SIG_DFL) };
}

impl Signals {
    pub fn catch(interrupt: Interrupt, waker: Waker) -> Signals {
        let (alive, dropped) = mpsc::channel();
        std::thread::spawn(move || {
            while dropped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                if ARRIVED.load(Ordering::SeqCst) {
                    interrupt.raise();
                    waker.wake_by_ref();
                }
            }
        });
        // SAFETY: the handler is safe at any moment. A signal that was ignored stays so.
        let before = [SIGINT, SIGTERM].map(|number| unsafe {
            let before = signal(number, SIG_IGN);
            if before != SIG_IGN {
                signal(number, note as *const () as sighandler_t);
            }
            (number, before)
        });
        Signals { before, _alive: alive }
    }

    pub fn has_arrived(&self) -> bool {
        ARRIVED.load(Ordering::SeqCst)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (number, before) in self.before {
            // SAFETY: this is what the process had.
            unsafe { signal(number, before) };
        }
    }
}
