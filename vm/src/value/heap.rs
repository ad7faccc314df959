//! Where objects live: a free list for each small size, and the system's allocator for the rest.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;

use memmap2::MmapMut;

use super::Word;

const CLASSES: usize = Heap::MAX_WORDS + 1;
/// A size's chunks double between these bounds, so that a short run touches few pages.
const FIRST_CHUNK_BYTES: usize = 1 << 10;
const LAST_CHUNK_BYTES: usize = 1 << 15;

/// Once a heap has taken this much, its chunks come from slabs of the same size, each one huge page
/// where the system has them: far fewer faults, and at most one slab more memory.
const SLAB_BYTES: usize = 2 << 20;

/// One thread's free lists. Chunks are never given back, so an object may be freed on any thread.
#[repr(C)]
pub struct Heap {
    /// By size in words, the header included. A free object's first word is the next one.
    pub free: [*mut u8; CLASSES],
    chunks: [u8; CLASSES],
    /// The objects cut from chunks, and the large ones alive.
    made: isize,
    /// The bytes in chunks, and what is left of the last slab.
    taken: usize,
    slab: Range<*mut u8>,
    copied: u64,
    /// Dead objects that lay too deep to free by recursion.
    pub(super) doomed: ManuallyDrop<Vec<Word>>,
    /// The memory that the last `Draft` left for the next.
    pub(super) draft: ManuallyDrop<String>,
}

thread_local! {
    static HEAP: UnsafeCell<Heap> = const {
        UnsafeCell::new(Heap {
            free: [null_mut(); CLASSES],
            chunks: [0; CLASSES],
            made: 0,
            taken: 0,
            slab: null_mut()..null_mut(),
            copied: 0,
            doomed: ManuallyDrop::new(Vec::new()),
            draft: ManuallyDrop::new(String::new()),
        })
    };
}

static FAREWELL: OnceLock<fn()> = OnceLock::new();

impl Heap {
    /// The size of the largest object that comes from a free list.
    pub const MAX_WORDS: usize = 32;

    #[inline]
    pub fn current() -> *mut Heap {
        HEAP.with(UnsafeCell::get)
    }

    /// Memory for an object of `words` words, which is at least 1.
    #[inline]
    pub fn allocate(words: usize) -> *mut u8 {
        // SAFETY: only this thread uses its heap, and a free object holds the next one.
        unsafe {
            if let Some(list) = (*Heap::current()).free.get_mut(words)
                && !list.is_null()
            {
                return std::mem::replace(list, *list.cast());
            }
        }
        Heap::refill(words)
    }

    /// Memory for an object whose free list is empty, or that is too large to have one.
    #[cold]
    #[inline(never)]
    pub extern "C" fn refill(words: usize) -> *mut u8 {
        assert!(words > 0, "an object has a header");
        // SAFETY: only this thread uses its heap, and every link is written inside the new chunk.
        unsafe {
            let heap = &mut *Heap::current();
            if words > Heap::MAX_WORDS {
                heap.made += 1;
                return std::alloc::alloc(layout_of(words));
            }
            let bytes = FIRST_CHUNK_BYTES << heap.chunks[words];
            heap.chunks[words] += u8::from(bytes < LAST_CHUNK_BYTES);
            let chunk = heap.chunk(bytes);
            let objects = bytes / 8 / words;
            for index in (1..objects).rev() {
                let object = chunk.add(index * words * 8);
                object.cast::<*mut u8>().write(heap.free[words]);
                heap.free[words] = object;
            }
            heap.made += objects as isize;
            chunk
        }
    }

    fn chunk(&mut self, bytes: usize) -> *mut u8 {
        self.taken += bytes;
        if self.taken <= SLAB_BYTES {
            // SAFETY: the size is not 0.
            return unsafe { std::alloc::alloc(layout_of(bytes / 8)) };
        }
        if self.slab.start.wrapping_add(bytes) > self.slab.end {
            // Twice the size, to hold an aligned slab. The rest is never touched.
            let memory = Box::leak(Box::new(
                MmapMut::map_anon(2 * SLAB_BYTES).unwrap_or_else(|_| out_of_memory()),
            ));
            #[cfg(target_os = "linux")]
            let _ = memory.advise(memmap2::Advice::HugePage);
            let start =
                memory.as_mut_ptr().map_addr(|address| address.next_multiple_of(SLAB_BYTES));
            let slabs = (memory.as_ptr_range().end.addr() - start.addr()) / SLAB_BYTES;
            self.slab = start..start.wrapping_add(slabs * SLAB_BYTES);
        }
        let next = self.slab.start.wrapping_add(bytes);
        std::mem::replace(&mut self.slab.start, next)
    }

    /// Takes back what `allocate(words)` gave.
    #[inline]
    pub(super) unsafe fn deallocate(object: *mut u8, words: usize) {
        // SAFETY: only this thread uses its heap, and the caller has done with the object.
        unsafe {
            let heap = &mut *Heap::current();
            if let Some(list) = heap.free.get_mut(words) {
                object.cast::<*mut u8>().write(std::mem::replace(list, object));
            } else {
                heap.made -= 1;
                std::alloc::dealloc(object, layout_of(words));
            }
        }
    }

    /// The objects that this thread has made, less those it has freed. It walks the free lists, so
    /// that allocating need not count.
    pub fn live_objects() -> isize {
        // SAFETY: only this thread uses its heap, and a free object holds the next one.
        unsafe {
            let heap = &*Heap::current();
            let mut live = heap.made;
            for mut object in heap.free {
                while !object.is_null() {
                    live -= 1;
                    object = *object.cast();
                }
            }
            live
        }
    }

    /// The most that this thread's small objects have ever taken.
    pub fn peak_bytes() -> usize {
        // SAFETY: only this thread uses its heap.
        unsafe { (*Heap::current()).taken }
    }

    /// How many items this thread has copied because an update met a shared value.
    pub fn copied_items() -> u64 {
        // SAFETY: only this thread uses its heap.
        unsafe { (*Heap::current()).copied }
    }

    pub(super) fn count_copy(items: usize) {
        // SAFETY: only this thread uses its heap.
        unsafe { (*Heap::current()).copied += items as u64 }
    }

    /// Names what to do before the process ends for lack of memory: flush the output. It must not
    /// allocate, nor wait for a lock.
    pub fn before_running_out(farewell: fn()) {
        FAREWELL.get_or_init(|| farewell);
    }
}

fn layout_of(words: usize) -> Layout {
    Layout::array::<u64>(words).unwrap_or_else(|_| out_of_memory())
}

/// Ends the process as a crash. Nothing can return from here, since any step might allocate.
#[cold]
pub fn out_of_memory() -> ! {
    if let Some(farewell) = FAREWELL.get() {
        farewell();
    }
    let message = b"crash: out of memory\n";
    // SAFETY: the message is readable for its whole length.
    unsafe {
        libc::write(2, message.as_ptr().cast(), message.len());
        libc::_exit(2)
    }
}
