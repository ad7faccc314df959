//! The native stack that programs run on.

use std::cell::Cell;

use corosensei::stack::{DefaultStack, Stack};

/// Reserved, not used: pages are touched only as calls go deeper.
const RESERVED: usize = 2 << 30;

/// What primitives may use below the limit that code checks.
pub const MARGIN: usize = 256 << 10;

thread_local! {
    /// The lowest address of the stack in use, or 0 on the thread's own.
    static LOWEST: Cell<usize> = const { Cell::new(0) };
}

/// Runs `job` on a stack that holds millions of calls, unless this is one already.
pub fn on_large_stack<T>(job: impl FnOnce() -> T) -> T {
    if LOWEST.get() != 0 {
        return job();
    }
    // A limit on address space or on overcommitment may refuse the full size.
    let stack = (0..8).find_map(|halvings| DefaultStack::new(RESERVED >> halvings).ok());
    let stack = stack.unwrap_or_else(|| crate::value::out_of_memory());
    LOWEST.set(stack.limit().get());
    let result = corosensei::on_stack(stack, job);
    LOWEST.set(0);
    result
}

pub fn lowest() -> usize {
    LOWEST.get()
}

pub fn replace_lowest(lowest: usize) -> usize {
    LOWEST.replace(lowest)
}

/// An address in the caller's frame.
#[inline(always)]
pub fn pointer() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr() as usize
}
