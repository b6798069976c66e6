//! Sums judged flows into the figures that docs/accuracy.md defines.

use super::Judged;

#[derive(Debug, Default)]
pub struct Score {
    /// Flows that ran.
    pub flows: u64,
    /// Of those, the ones with any forecast before their first packet, and their bytes.
    pub foreseen: u64,
    pub foreseen_bytes: u64,
    pub wire_bytes: u64,
    pub forecast_bytes: u64,
    pub error_bytes: u64,
    pub early_bytes: u64,
    /// Of the flows that were forecast in advance, in rising order.
    pub leads_us: Vec<i64>,
}

impl Score {
    pub fn of<'a>(flows: impl IntoIterator<Item = &'a Judged>) -> Self {
        let mut score = Self::default();
        for flow in flows {
            let (bytes, is_foreseen) = (flow.wire_bytes(), flow.wire.is_some() && flow.forecast_bytes > 0);
            score.flows += u64::from(flow.wire.is_some());
            score.foreseen += u64::from(is_foreseen);
            score.foreseen_bytes += if is_foreseen { bytes } else { 0 };
            score.wire_bytes += bytes;
            score.forecast_bytes += flow.forecast_bytes;
            score.error_bytes += flow.forecast_bytes.abs_diff(bytes);
            score.early_bytes += flow.lead_us.map_or(0, |_| bytes);
            score.leads_us.extend(flow.lead_us);
        }
        score.leads_us.sort_unstable();
        score
    }

    /// Not a number when no flow ran, which passes no comparison.
    pub fn volume_error(&self) -> f64 {
        self.error_bytes as f64 / self.wire_bytes as f64
    }

    pub fn in_advance(&self) -> f64 {
        self.leads_us.len() as f64 / self.flows as f64
    }

    pub fn in_advance_by_bytes(&self) -> f64 {
        self.early_bytes as f64 / self.wire_bytes as f64
    }

    /// By nearest rank.
    pub fn lead_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (quantile * self.leads_us.len() as f64).ceil() as usize;
        self.leads_us.get(rank.saturating_sub(1)).map(|lead| *lead as f64 / 1000.0)
    }
}
