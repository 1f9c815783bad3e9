//! Keeps the allocator's hold on memory close to what is in use.

use super::MIB;

const HUGE_PAGE: usize = 2 * MIB;

/// Sets up the C allocator as the memory budget assumes. A program that wants the budget to hold for its whole process
/// calls this once, before it starts any thread.
///
/// Left alone, glibc comes to keep freed blocks of up to 32 MiB, and reserves 64 MiB of address space for each thread.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let address_space = rustix::process::getrlimit(rustix::process::Resource::As).current;
        let arenas = address_space.map(|limit| (libc::M_ARENA_MAX, (limit >> 30).clamp(1, 256) as i32));
        // Batches come and go below the first bound, and must not cost a page fault each time.
        let bounds = [
            (libc::M_MMAP_THRESHOLD, MIB as i32),
            (libc::M_TRIM_THRESHOLD, 3 * MIB as i32),
            (libc::M_TOP_PAD, MIB as i32 / 4),
        ];
        for (parameter, value) in bounds.into_iter().chain(arenas) {
            // SAFETY: `mallopt` takes plain numbers, and checks them itself.
            unsafe { libc::mallopt(parameter, value) };
        }
    }
}

/// An empty buffer that asks for huge pages, since it will be filled and then read out of order.
pub(crate) fn large_buffer<T>(capacity: usize) -> Vec<T> {
    let mut buffer = Vec::<T>::with_capacity(capacity);
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = (capacity * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies within the buffer, and this advice changes no byte of it.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
    buffer
}
