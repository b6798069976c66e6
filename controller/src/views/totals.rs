//! The sums that several views share. Cancelled flows are in none of them.

use hadoopwatch_proto::State;

use crate::flow::Flow;

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub flows: u64,
    pub done_flows: u64,
    pub started_flows: u64,
    /// Bytes that stay on their host, and are left out of the other sums.
    pub local_bytes: u64,
    pub forecast_bytes: u64,
    pub pending_bytes: u64,
    /// `None` if none of the flows could be observed.
    pub observed_bytes: Option<u64>,
}

impl Totals {
    pub fn add(&mut self, flow: &Flow<'_>) {
        if flow.state == State::Cancelled {
            return;
        }
        self.flows += 1;
        self.done_flows += u64::from(flow.state == State::Done);
        self.started_flows += u64::from(flow.state != State::Forecast);
        if flow.is_local() == Some(true) {
            self.local_bytes = self.local_bytes.saturating_add(flow.forecast_bytes);
            return;
        }
        self.forecast_bytes = self.forecast_bytes.saturating_add(flow.forecast_bytes);
        self.pending_bytes = self.pending_bytes.saturating_add(flow.pending_bytes());
        if let Some(bytes) = flow.observed_bytes {
            self.observed_bytes = Some(self.observed_bytes.unwrap_or(0).saturating_add(bytes));
        }
    }
}
