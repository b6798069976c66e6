//! One sum of like flows.

use std::ops::AddAssign;

use crate::flow::{Class, Flow, Kind, State};
use crate::ids::{Host, Name};
use crate::units::Bytes;

/// The flows in one sum agree in everything but their amounts. They also belong to one job, or all to none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sum {
    pub kind: Kind,
    pub state: State,
    pub class: Class,
    /// Something was watching these flows.
    pub is_observed: bool,
    /// These two are as in a flow.
    pub is_relayed: bool,
    pub is_counted: bool,
    /// Only flows that are no job's have a user of their own.
    pub user: Option<Name>,
    pub src_host: Option<Host>,
    pub dst_host: Option<Host>,
    pub amounts: Amounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub flows: u64,
    pub forecast: Bytes,
    pub pending: Bytes,
    /// These bytes were observed, or else belong to flows that ended while nothing was watching.
    pub sent: Bytes,
}

impl Sum {
    pub fn of(flow: &Flow<'_>) -> Self {
        Self {
            kind: flow.kind,
            state: flow.state,
            class: flow.class(),
            is_observed: flow.observed.is_some(),
            is_relayed: flow.is_relayed(),
            is_counted: flow.is_counted,
            user: flow.user.filter(|_| flow.job.is_none()).map(Name::new),
            src_host: flow.src_host.cloned(),
            dst_host: flow.dst_host.cloned(),
            amounts: Amounts::of(flow),
        }
    }

    /// Tells whether both ends are on one host, once both hosts are known.
    #[inline]
    pub fn is_local(&self) -> Option<bool> {
        Some(self.src_host.as_ref()? == self.dst_host.as_ref()?)
    }

    /// Gives the host that has opened the flows' connections.
    pub(crate) fn client(&self) -> Option<&Host> {
        self.kind.client(&self.src_host, &self.dst_host).as_ref()
    }

    #[inline]
    pub fn observed(&self) -> Option<Bytes> {
        self.is_observed.then_some(self.amounts.sent)
    }
}

impl Amounts {
    #[inline]
    pub fn of(flow: &Flow<'_>) -> Self {
        Self { flows: flow.count, forecast: flow.forecast, pending: flow.pending(), sent: flow.sent() }
    }
}

impl AddAssign for Amounts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.flows = self.flows.saturating_add(other.flows);
        self.forecast += other.forecast;
        self.pending += other.pending;
        self.sent += other.sent;
    }
}
