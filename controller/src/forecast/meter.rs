//! What a host's network interfaces have sent, over time.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Moment;

/// One reading is kept for each such span, and the last one.
const STEP_US: i64 = 10_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    received_us: i64,
    epoch: u64,
    /// Since that epoch began.
    bytes: u64,
}

#[derive(Clone, Default)]
pub struct Meter {
    firsts: BTreeMap<i64, Reading>,
    last: Option<Reading>,
}

impl Meter {
    pub(super) fn read(&mut self, epoch: u64, bytes: u64, Moment { received_us, .. }: Moment) {
        let reading = Reading { received_us, epoch, bytes };
        let first = self.firsts.entry(received_us.div_euclid(STEP_US)).or_insert(reading);
        *first = reading.min(*first);
        self.last = self.last.max(Some(reading));
    }

    pub(super) fn span(&self) -> Option<Range<i64>> {
        Some(self.firsts.values().next()?.received_us..self.last?.received_us)
    }

    /// The part of `wanted` that has readings, and the bytes sent in it. What was sent while no agent ran is left out.
    pub fn sent(&self, wanted: &Range<i64>) -> Option<(Range<i64>, u64)> {
        let readings = self.firsts.values().chain(&self.last).filter(|reading| wanted.contains(&reading.received_us));
        let growth = readings.clone().zip(readings.clone().skip(1)).map(|(earlier, later)| {
            later.bytes.saturating_sub(if later.epoch == earlier.epoch { earlier.bytes } else { 0 })
        });
        let span = readings.clone().next()?.received_us..readings.clone().next_back()?.received_us;
        Some((span, growth.fold(0, u64::saturating_add)))
    }

    pub(super) fn forget(&mut self, is_old: impl Fn(i64) -> bool) {
        self.firsts.retain(|_, reading| !is_old(reading.received_us));
        self.last.take_if(|reading| is_old(reading.received_us));
    }
}
