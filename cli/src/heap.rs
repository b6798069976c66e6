//! Gives the heap's free pages back to the kernel.
//!
//! glibc returns only the top of its heap by itself. Reading the kernel's types takes tens of megabytes for a moment, as
//! does a burst of jobs, and those would stay resident for good.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "only the allocator can hand its pages to the kernel")]
pub fn release() {
    // SAFETY: it takes no pointer, and locks what it works on.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(target_env = "gnu"))]
pub fn release() {}
