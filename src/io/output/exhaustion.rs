//! Ends the process in order when the system refuses it memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The system's allocator, but that a refusal prints advice, removes unfinished files and exits with status 1, where
/// Rust would abort.
pub struct ExitingAllocator;

// SAFETY: every call goes to `System` as it is, and none unwinds.
unsafe impl GlobalAlloc for ExitingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn granted(block: *mut u8) -> *mut u8 {
    if block.is_null() { out_of_memory() } else { block }
}

#[cold]
fn out_of_memory() -> ! {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    if IS_EXITING.swap(true, SeqCst) {
        // The first refusal is being dealt with, unless this one came of that.
        std::thread::sleep(std::time::Duration::from_secs(10));
    } else {
        let message = b"error: out of memory: the system refused an allocation\n\
            help: lower --memory to half of `ulimit -v` or less, or raise that limit\n";
        let _ = rustix::io::write(std::io::stderr(), message);
        super::provisional::remove_provisional();
    }
    // SAFETY: this runs no more of the program's code.
    unsafe { libc::_exit(1) }
}
