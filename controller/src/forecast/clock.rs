//! The agents' clocks, and ours.

use std::cmp::Reverse;
use std::collections::BTreeMap;

const MINUTE_US: i64 = 60_000_000;
/// Minutes that are kept. An older time gets the oldest one's offset.
const KEPT: usize = 64;
/// Minutes on either side that count too, since every heartbeat of one minute can be held up.
const NEAR: i64 = 2;

/// Names the clock of one host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ClockId(u64);

impl ClockId {
    /// `host` is in lower case.
    pub fn of(host: &str) -> Self {
        Self(super::digest(host))
    }
}

/// When we first had a fact, and when it came to be, on its sender's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub received_us: i64,
    pub source_us: i64,
    pub clock: ClockId,
}

impl Moment {
    /// Of two occurrences the later, and of two reports of one the earlier.
    pub fn latest(self, other: Self) -> Self {
        if self.clock != other.clock {
            return self.max(other);
        }
        std::cmp::max_by_key(self, other, |moment| (moment.source_us, Reverse(moment.received_us)))
    }

    /// Two clocks cannot be compared yet, so of two hosts that report one thing, the same one always counts.
    pub fn earliest(known: Option<Self>, new: Self) -> Self {
        let known = known.unwrap_or(new);
        let first = std::cmp::min_by_key(known, new, |moment| (moment.clock, moment.source_us));
        Self { received_us: known.received_us.min(new.received_us), ..first }
    }
}

/// Our clock minus an agent's: the least that any heartbeat took to arrive, by the agent's minute.
///
/// An agent's clock drifts, and steps only from one epoch to the next.
#[derive(Clone, Default)]
pub(super) struct Clock {
    minutes: BTreeMap<i64, Sample>,
    last_heartbeat: Moment,
}

#[derive(Clone, Copy)]
struct Sample {
    epoch: u64,
    offset_us: i64,
    received_us: i64,
}

impl Clock {
    pub fn hear(&mut self, epoch: u64, heartbeat: Moment) {
        let Moment { received_us, source_us, .. } = heartbeat;
        self.last_heartbeat = self.last_heartbeat.max(heartbeat);
        let new = Sample { epoch, offset_us: received_us.saturating_sub(source_us), received_us };
        let known = self.minutes.entry(source_us.div_euclid(MINUTE_US)).or_insert(new);
        let is_better = match known.epoch == epoch {
            true => new.offset_us < known.offset_us,
            false => received_us > known.received_us,
        };
        if is_better {
            *known = new;
        }
        if self.minutes.len() > KEPT
            && let Some((&oldest, _)) = self.minutes.iter().min_by_key(|(_, sample)| sample.received_us)
        {
            self.minutes.remove(&oldest);
        }
    }

    pub fn offset_us(&self, source_us: i64) -> Option<i64> {
        let wanted = source_us.div_euclid(MINUTE_US);
        let sides = self.minutes.range(..=wanted).next_back().into_iter().chain(self.minutes.range(wanted..).next());
        let (minute, own) = sides.min_by_key(|(minute, _)| minute.abs_diff(wanted))?;
        let near = self.minutes.range(minute - NEAR..=minute + NEAR).map(|(_, sample)| sample);
        near.filter(|sample| sample.epoch == own.epoch).map(|sample| sample.offset_us).min()
    }

    pub fn latest_offset_us(&self) -> Option<i64> {
        self.offset_us(self.last_heartbeat.source_us)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn drift_a_stall_and_a_restart_after_a_step_leave_the_offset_true(
            skews_s in prop::array::uniform2(-100_000..100_000i64),
            drift_ppm in -100..100i64,
            stall_begins_s in 0..9000i64,
        ) {
            let mut clock = Clock::default();
            for second in (0..10_000).step_by(2) {
                let epoch = second / 5000;
                let true_offset_us = skews_s[epoch as usize] * 1_000_000 + second * drift_ppm;
                let source_us = second * 1_000_000 - true_offset_us;
                let is_stalled = (stall_begins_s..stall_begins_s + 90).contains(&second) && second % 5000 > 0;
                let received_us = if is_stalled { stall_begins_s + 90 } else { second } * 1_000_000 + 300;
                clock.hear(epoch as u64, Moment { received_us, source_us, ..Moment::default() });
                if second % 5000 > 200 {
                    prop_assert!(clock.offset_us(source_us).unwrap().abs_diff(true_offset_us) < 20_000, "at {second}");
                }
            }
            prop_assert_eq!(clock.minutes.len(), KEPT);
        }
    }
}
