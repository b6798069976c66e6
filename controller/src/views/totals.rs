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
    pub sent_bytes: u64,
    /// `None` if none of the flows could be observed.
    pub observed_bytes: Option<u64>,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, flow: &Flow<'_>) {
        let count_if = |holds: bool| if holds { flow.count } else { 0 };
        let (done_flows, started_flows) =
            (count_if(flow.state == State::Done), count_if(flow.state != State::Forecast));
        let counts = Self { flows: flow.count, done_flows, started_flows, ..Self::default() };
        *self = self.plus(match flow.is_local() {
            _ if flow.state == State::Cancelled => return,
            Some(true) => Self { local_bytes: flow.forecast_bytes, ..counts },
            _ => Self {
                forecast_bytes: flow.forecast_bytes,
                pending_bytes: flow.pending_bytes(),
                sent_bytes: flow.sent_bytes(),
                observed_bytes: flow.observed_bytes,
                ..counts
            },
        });
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self {
            flows: self.flows + other.flows,
            done_flows: self.done_flows + other.done_flows,
            started_flows: self.started_flows + other.started_flows,
            local_bytes: self.local_bytes.saturating_add(other.local_bytes),
            forecast_bytes: self.forecast_bytes.saturating_add(other.forecast_bytes),
            pending_bytes: self.pending_bytes.saturating_add(other.pending_bytes),
            sent_bytes: self.sent_bytes.saturating_add(other.sent_bytes),
            observed_bytes: self.observed_bytes.into_iter().chain(other.observed_bytes).reduce(u64::saturating_add),
        }
    }

    /// The best figure for all that will have crossed in the end.
    pub fn whole_bytes(&self) -> u64 {
        self.sent_bytes.saturating_add(self.pending_bytes)
    }
}
