//! Says when the watcher has taken more than its share of a core.

/// The share is taken over this long.
const WINDOW_US: i64 = 10_000_000;
/// How long the agent stays detached afterwards.
const REST_US: i64 = 60_000_000;

pub struct Budget {
    percent: f64,
    window_began_us: i64,
    spent_us: i64,
    resting_until_us: i64,
}

impl Budget {
    pub fn new(percent: f64) -> Self {
        Self { percent, window_began_us: 0, spent_us: 0, resting_until_us: 0 }
    }

    pub fn spend(&mut self, busy_us: i64, now_us: i64) {
        if now_us - self.window_began_us >= WINDOW_US {
            (self.window_began_us, self.spent_us) = (now_us, 0);
        }
        self.spent_us += busy_us;
        if self.spent_us as f64 > self.percent / 100.0 * WINDOW_US as f64 {
            (self.resting_until_us, self.spent_us) = (now_us + REST_US, 0);
        }
    }

    /// Why the agent must be detached now, if it must.
    pub fn objection(&self, now_us: i64) -> Option<String> {
        let words = || format!("over its --cpu-budget of {}% of a core; it tries again each minute", self.percent);
        (now_us < self.resting_until_us).then(words)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_a_load_above_the_budget_is_stopped_and_it_is_let_in_again(load in 1..100i64, percent in 1..100i64) {
            let (mut budget, mut busy_seconds) = (Budget::new(percent as f64 + 0.01), 0);
            for now_us in (0..700).map(|second| second * 1_000_000) {
                if budget.objection(now_us).is_none() {
                    budget.spend(load * 10_000, now_us);
                    busy_seconds += 1;
                }
            }
            let expected = if load <= percent { 700..=700 } else { 10..=120 };
            prop_assert!(expected.contains(&busy_seconds));
        }
    }
}
