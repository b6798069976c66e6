//! Sums judged flows into the figures that docs/accuracy.md defines.

use super::Judged;

#[derive(Debug, Default)]
pub struct Score {
    /// This counts the flows that ran.
    pub flows: u64,
    /// This counts those that had any forecast above zero before their first packet, however wrong it was.
    pub foreseen: u64,
    /// This is the payload of the foreseen flows.
    pub foreseen_bytes: u64,
    /// This is the payload of all flows that ran.
    pub wire_bytes: u64,
    /// This sums all forecasts, including those that never ran.
    pub forecast_bytes: u64,
    /// This sums each flow's distance from its forecast. A flow that lacks either side counts in full.
    pub error_bytes: u64,
    /// This is the payload of the flows that have a lead.
    pub early_bytes: u64,
    /// These are the leads of those flows, in rising order.
    pub leads_us: Vec<i64>,
}

impl Score {
    pub fn of<'a>(flows: impl IntoIterator<Item = &'a Judged>) -> Self {
        let mut score = Self::default();
        for flow in flows {
            score.add(flow);
        }
        score.leads_us.sort_unstable();
        score
    }

    fn add(&mut self, flow: &Judged) {
        let bytes = flow.wire_bytes();
        self.wire_bytes += bytes;
        self.forecast_bytes += flow.forecast_bytes;
        self.error_bytes += flow.forecast_bytes.abs_diff(bytes);
        if flow.wire.is_some() {
            self.flows += 1;
            if flow.forecast_bytes > 0 {
                self.foreseen += 1;
                self.foreseen_bytes += bytes;
            }
        }
        if let Some(lead_us) = flow.lead_us {
            self.early_bytes += bytes;
            self.leads_us.push(lead_us);
        }
    }

    /// The error is a share of the payload. When no flow ran it is not finite, and so it meets no target.
    pub fn volume_error(&self) -> f64 {
        self.error_bytes as f64 / self.wire_bytes as f64
    }

    /// This is the share of the flows that have a lead.
    pub fn in_advance(&self) -> f64 {
        self.leads_us.len() as f64 / self.flows as f64
    }

    /// This is the share of the payload whose flow has a lead.
    pub fn in_advance_by_bytes(&self) -> f64 {
        self.early_bytes as f64 / self.wire_bytes as f64
    }

    /// Gives a quantile of the leads by nearest rank, so the result is always a lead that some flow had.
    pub fn lead_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (quantile * self.leads_us.len() as f64).ceil() as usize;
        let lead_us = self.leads_us.get(rank.saturating_sub(1))?;
        Some(*lead_us as f64 / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::{Subject, WireFlow};

    fn judged(wire_bytes: Option<u64>, forecast_bytes: u64, lead_us: Option<i64>) -> Judged {
        let wire = wire_bytes.map(|bytes| WireFlow {
            subject: Subject::Copy { block: 1 },
            pool: None,
            src_host: "a".into(),
            dst_host: "b".into(),
            bytes,
            is_whole: true,
            first_us: 0,
        });
        Judged { kind: String::new(), apart: None, wire, row: None, forecast_bytes, lead_us, sourceless_lead_us: None }
    }

    #[test]
    fn a_wrong_forecast_is_foreseen_and_a_missing_side_counts_in_full() {
        let right = judged(Some(100), 100, Some(5));
        let wrong = judged(Some(200), 1, None);
        let never_forecast = judged(Some(700), 0, None);
        let never_sent = judged(None, 101, None);
        let score = Score::of(&[right, wrong, never_forecast, never_sent]);
        assert_eq!(score.foreseen_bytes, 300);
        assert_eq!(score.volume_error(), 1.0);
        assert_eq!(score.in_advance(), 1.0 / 3.0);
        assert_eq!(score.in_advance_by_bytes(), 0.1);
    }

    #[test]
    fn a_quantile_is_the_lead_at_the_nearest_rank() {
        let score = Score::of(&[4000, 1000, 3000, 2000].map(|lead_us| judged(Some(1), 1, Some(lead_us))));
        assert_eq!([0.0, 0.5, 0.51, 1.0].map(|quantile| score.lead_ms(quantile)), [1.0, 2.0, 3.0, 4.0].map(Some));
    }

    #[test]
    fn a_run_with_no_flows_has_no_figures() {
        assert!(Score::default().volume_error().is_nan());
        assert_eq!(Score::default().lead_ms(0.5), None);
    }
}
