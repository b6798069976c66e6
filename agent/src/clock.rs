//! The agent's clock: the wall time at its start, and monotonic from then on.
//!
//! It follows no step of the wall clock. Every report of a transfer thus has the same start, which is its identity,
//! and the offset that the controller has measured stays true.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

static OFFSET_US: LazyLock<i64> = LazyLock::new(|| hadoopwatch_proto::now_us() - monotonic_us());

pub fn now_us() -> i64 {
    *OFFSET_US + monotonic_us()
}

/// A time that the kernel has stamped.
pub fn from_monotonic(nanoseconds: u64) -> i64 {
    *OFFSET_US + (nanoseconds / 1000).cast_signed()
}

pub fn monotonic_us() -> i64 {
    read_us(ClockId::Monotonic)
}

/// The CPU time of the calling thread.
pub fn busy_us() -> i64 {
    read_us(ClockId::ThreadCPUTime)
}

fn read_us(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * 1_000_000 + now.tv_nsec / 1000
}
