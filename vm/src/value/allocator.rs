//! The process's allocator: mimalloc, after one dense block for whatever is allocated first.
//!
//! A short run spends much of its time on first touches of memory pages, and an allocator with a
//! page for each size touches hundreds. The first block is of huge pages where the system has them,
//! and is never reused.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;

use super::out_of_memory;

const HUGE_PAGE: usize = 2 << 20;
const BLOCK_BYTES: usize = 2 * HUGE_PAGE;
/// Anything larger is worth giving back. Compiling a regex takes a table of 320 kB.
const LARGEST: usize = 384 << 10;

/// Large enough to hold an aligned block. The rest is never touched.
struct Reserve(UnsafeCell<[u8; BLOCK_BYTES + HUGE_PAGE]>);

// SAFETY: each part is handed out once.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve(UnsafeCell::new([0; _]));
static USED: AtomicUsize = AtomicUsize::new(0);

/// Exhaustion is a crash rather than an abort.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Zeroed memory from the first block, while it lasts.
#[inline]
fn early(layout: Layout) -> Option<*mut u8> {
    (USED.load(Relaxed) < BLOCK_BYTES).then(|| take(layout))?
}

#[inline(never)]
fn take(layout: Layout) -> Option<*mut u8> {
    if layout.size() > LARGEST || layout.align() > 16 {
        return None;
    }
    let block = RESERVE.0.get().cast::<u8>().map_addr(|it| it.next_multiple_of(HUGE_PAGE));
    let size = layout.size().next_multiple_of(16);
    let offset = USED.fetch_add(size, Relaxed);
    #[cfg(target_os = "linux")]
    if offset == 0 {
        // SAFETY: the advice changes no content, and may be refused.
        unsafe { libc::madvise(block.cast(), BLOCK_BYTES, libc::MADV_HUGEPAGE) };
    }
    (offset + size <= BLOCK_BYTES).then(|| block.wrapping_add(offset))
}

#[inline]
fn is_early(memory: *mut u8) -> bool {
    memory.addr().wrapping_sub(RESERVE.0.get().addr()) < size_of::<Reserve>()
}

#[inline]
fn granted(memory: *mut u8) -> *mut u8 {
    if memory.is_null() { out_of_memory() } else { memory }
}

// SAFETY: no part of the first block is handed out twice, and all else passes to mimalloc unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        early(layout).unwrap_or_else(|| granted(unsafe { MiMalloc.alloc(layout) }))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        early(layout).unwrap_or_else(|| granted(unsafe { MiMalloc.alloc_zeroed(layout) }))
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !is_early(memory) {
            return granted(unsafe { MiMalloc.realloc(memory, layout, size) });
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            moved.copy_from_nonoverlapping(memory, size.min(layout.size()));
            moved
        }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        if !is_early(memory) {
            unsafe { MiMalloc.dealloc(memory, layout) }
        }
    }
}
