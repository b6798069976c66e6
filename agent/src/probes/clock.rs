//! Turns the kernel's monotonic times into wall time.

use hadoopwatch_proto::now_us;
use rustix::time::{ClockId, clock_gettime};

/// NTP slews both clocks alike, so only a step moves them apart. Holding the offset still between
/// steps gives every report of one transfer the same start, which is its identity.
const STEP_US: u64 = 20_000;
/// A reading that took longer was interrupted.
const READING_US: i64 = 100;

pub struct Clock {
    offset_us: i64,
}

impl Clock {
    pub fn new() -> Self {
        Self { offset_us: offset_us() }
    }

    pub fn follow_steps(&mut self) {
        let offset_us = offset_us();
        if offset_us.abs_diff(self.offset_us) > STEP_US {
            self.offset_us = offset_us;
        }
    }

    pub fn wall_us(&self, monotonic_ns: u64) -> i64 {
        self.offset_us + (monotonic_ns / 1000).cast_signed()
    }
}

fn offset_us() -> i64 {
    loop {
        let before = monotonic_us();
        let wall = now_us();
        if monotonic_us() - before <= READING_US {
            return wall - before;
        }
    }
}

pub fn monotonic_us() -> i64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec * 1_000_000 + now.tv_nsec / 1000
}
