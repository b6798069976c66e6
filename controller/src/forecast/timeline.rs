//! An estimate as it changed over time, so that a past forecast uses only what was known then.

/// The weight of a new sample in a moving average, as in the paper.
const ALPHA: f64 = 0.25;

/// Values in the order of the times from which they held.
#[derive(Default)]
pub(super) struct Timeline<T>(pub Vec<(i64, T)>);

impl<T: Copy> Timeline<T> {
    pub fn at(&self, time_us: i64) -> Option<T> {
        self.0[..self.0.partition_point(|(since, _)| *since <= time_us)].last().map(|(_, value)| *value)
    }
}

impl Timeline<f64> {
    /// The EWMA of the samples. The first stands alone, since what came before it was only a guess.
    pub fn smoothed(mut samples: Vec<(i64, f64)>) -> Self {
        samples.sort_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
        for at in 1..samples.len() {
            samples[at].1 = ALPHA * samples[at].1 + (1.0 - ALPHA) * samples[at - 1].1;
        }
        Self(samples)
    }
}
