//! Sums judged flows into the figures that docs/accuracy.md defines.

use super::Judged;

#[derive(Debug, Default)]
pub struct Score {
    /// This counts the flows that ran.
    pub flows: u64,
    /// This counts those that had any forecast above zero before their first packet, however wrong it was.
    pub forecast_flows: u64,
    /// This is the payload of all flows that ran.
    pub wire_bytes: u64,
    /// This sums all forecasts, including those that never ran.
    pub forecast_bytes: u64,
    /// This sums each flow's distance from its forecast. A flow that lacks either side counts in full.
    pub error_bytes: u64,
    /// This sums the forecasts of flows that never ran.
    pub unsent_bytes: u64,
    /// This sums what was forecast beyond the payload, for flows that ran.
    pub overshoot_bytes: u64,
    /// This counts the flows whose receiver chose a source at random.
    pub random_sources: u64,
    /// This counts those of them whose source had been forecast.
    pub source_hits: u64,
    /// There is one for each foreseen flow, from the shortest lead to the longest.
    leads: Vec<Lead>,
}

#[derive(Debug)]
struct Lead {
    lead_us: i64,
    bytes: u64,
}

impl Score {
    pub fn of<'a>(flows: impl IntoIterator<Item = &'a Judged>) -> Self {
        let mut score = Self::default();
        for flow in flows {
            score.add(flow);
        }
        score.leads.sort_unstable_by_key(|lead| lead.lead_us);
        score
    }

    fn add(&mut self, flow: &Judged) {
        let bytes = flow.wire_bytes();
        self.wire_bytes += bytes;
        self.forecast_bytes += flow.forecast_bytes;
        self.error_bytes += flow.forecast_bytes.abs_diff(bytes);
        let Some(wire) = &flow.wire else {
            self.unsent_bytes += flow.forecast_bytes;
            return;
        };
        self.flows += 1;
        self.forecast_flows += u64::from(flow.forecast_bytes > 0);
        self.overshoot_bytes += flow.forecast_bytes.saturating_sub(bytes);
        if wire.is_source_random {
            self.random_sources += 1;
            self.source_hits += u64::from(flow.is_source_hit);
        }
        if let Some(lead_us) = flow.lead_us {
            self.leads.push(Lead { lead_us, bytes });
        }
    }

    /// The error is a share of the payload. When no flow ran it is not finite, and so it meets no target.
    pub fn volume_error(&self) -> f64 {
        self.error_bytes as f64 / self.wire_bytes as f64
    }

    /// Sums the payload of the flows that were foreseen by at least this lead.
    pub fn foreseen_bytes(&self, lead_us: i64) -> u64 {
        self.leads.iter().filter(|lead| lead.lead_us >= lead_us).map(|lead| lead.bytes).sum()
    }

    /// This is the share of these flows' payload that was foreseen.
    pub fn foreseen(&self) -> f64 {
        self.foreseen_bytes(0) as f64 / self.wire_bytes as f64
    }

    /// This is the share of the flows that were foreseen, whatever their sizes.
    pub fn foreseen_by_count(&self) -> f64 {
        self.leads.len() as f64 / self.flows as f64
    }

    /// Gives a quantile of the leads by nearest rank, so the result is always a lead that some flow had.
    pub fn lead_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (quantile * self.leads.len() as f64).ceil() as usize;
        let lead = self.leads.get(rank.saturating_sub(1))?;
        Some(lead.lead_us as f64 / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_forecast_is_not_foreseen_and_a_missing_side_counts_in_full() {
        let right = Judged::example(Some(100), 100, Some(5));
        let wrong = Judged::example(Some(200), 1, None);
        let never_forecast = Judged::example(Some(700), 0, None);
        let never_sent = Judged::example(None, 101, None);
        let score = Score::of(&[right, wrong, never_forecast, never_sent]);
        assert_eq!(score.volume_error(), 1.0);
        assert_eq!(score.foreseen_by_count(), 1.0 / 3.0);
        assert_eq!(score.foreseen(), 0.1);
    }

    #[test]
    fn a_quantile_is_the_lead_at_the_nearest_rank() {
        let score = Score::of(&[4000, 1000, 3000, 2000].map(|lead_us| Judged::example(Some(1), 1, Some(lead_us))));
        assert_eq!([0.0, 0.5, 0.51, 1.0].map(|quantile| score.lead_ms(quantile)), [1.0, 2.0, 3.0, 4.0].map(Some));
    }

    #[test]
    fn a_run_with_no_flows_has_no_figures() {
        assert!(Score::default().volume_error().is_nan());
        assert_eq!(Score::default().lead_ms(0.5), None);
    }
}
