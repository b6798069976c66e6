//! A flow: bytes from one source to one destination. Flows are derived when asked for, never stored.

use std::borrow::Cow;
use std::fmt;

use hadoopwatch_proto::{Basis, Kind, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow<'a> {
    pub id: FlowId<'a>,
    pub job: Option<&'a str>,
    pub kind: Kind,
    pub src: Option<End<'a>>,
    pub dst: Option<End<'a>>,
    pub src_host: Option<Cow<'a, str>>,
    pub dst_host: Option<Cow<'a, str>>,
    pub basis: Basis,
    pub forecast_bytes: u64,
    /// `None` when nothing was watching.
    pub observed_bytes: Option<u64>,
    pub state: State,
    /// From when both hosts and the volume were known, on the controller's clock.
    pub forecast_us: Option<i64>,
    /// On the controller's clock.
    pub started_us: Option<i64>,
    pub remark: Option<Remark>,
}

/// The logical source or destination, as in the paper's Table III.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End<'a> {
    Attempt(&'a str),
}

/// Stays the same while the rest of a flow becomes known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FlowId<'a> {
    Shuffle {
        map: &'a str,
        shuffle: u32,
        partition: u32,
        retry: u32,
    },
    /// A fetch from an output whose index was never seen.
    Fetch {
        map: &'a str,
        offset: u64,
        started_ms: i64,
    },
}

/// Names the flows that share a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CoflowId<'a> {
    Into(End<'a>),
    /// The input of a reducer that has no attempt yet.
    Partition {
        job: &'a str,
        shuffle: u32,
        partition: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    /// No agent can see this transfer, so its state comes from the tasks' logs.
    Unobserved,
    /// Sent more than once. The observed bytes count every time.
    Refetched,
    /// Seen without having been forecast.
    Unforeseen,
}

impl<'a> Flow<'a> {
    pub fn is_local(&self) -> Option<bool> {
        Some(self.src_host.as_ref()? == self.dst_host.as_ref()?)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Forecast | State::Active)
    }

    pub fn pending_bytes(&self) -> u64 {
        if self.is_open() { self.forecast_bytes.saturating_sub(self.observed_bytes.unwrap_or(0)) } else { 0 }
    }

    pub fn lead_us(&self) -> Option<i64> {
        Some(self.started_us?.saturating_sub(self.forecast_us?))
    }

    pub fn coflow(&self) -> Option<CoflowId<'a>> {
        match (self.dst, self.id) {
            (Some(dst), _) => Some(CoflowId::Into(dst)),
            (None, FlowId::Shuffle { shuffle, partition, .. }) => {
                Some(CoflowId::Partition { job: self.job?, shuffle, partition })
            }
            (None, _) => None,
        }
    }
}

impl fmt::Display for End<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attempt(id) => to.write_str(id),
        }
    }
}

impl fmt::Display for FlowId<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shuffle { map, partition, retry, .. } => write!(to, "{map}/{partition}.{retry}"),
            Self::Fetch { map, offset, started_ms } => write!(to, "{map}/+{offset}@{started_ms}"),
        }
    }
}

impl fmt::Display for CoflowId<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Into(end) => end.fmt(to),
            Self::Partition { job, shuffle, partition } => write!(to, "{job}/{shuffle}/{partition}"),
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::Unobserved => "unobserved",
            Self::Refetched => "refetched",
            Self::Unforeseen => "unforeseen",
        })
    }
}
