//! Turns the core's flows into released ones, and back.

use hadoopwatch_core::flow as core;
use hadoopwatch_core::{AttemptId, BlockId, Bytes, Host, JobId, Micros};

use super::flow::{End, Flow, FlowId, Remark, Sending};
use crate::wire::ToWire;

/// Each remark, as the core has it and as it was released.
const REMARKS: [(core::Remark, Remark); 7] = [
    (core::Remark::Unobserved, Remark::Unobserved),
    (core::Remark::Refetched, Remark::Refetched),
    (core::Remark::Unforeseen, Remark::Unforeseen),
    (core::Remark::Overrun, Remark::Overrun),
    (core::Remark::Expected, Remark::Expected),
    (core::Remark::Silent, Remark::Silent),
    (core::Remark::Summed, Remark::Summed),
];

pub fn released<'a>(flow: &core::Flow<'a>) -> Flow<'a> {
    let end = |end: core::End<'a>| match end {
        core::End::Attempt(id) => End::Attempt(id.as_str()),
        core::End::Block(id) => End::Block(id.number),
    };
    let sending = |sending: core::Sending<'a>| match sending {
        core::Sending::From(offset) => Sending::From(offset.0),
        core::Sending::Anywhere(file) => Sending::Anywhere(file),
        core::Sending::Connection { own_port, peer } => {
            Sending::Connection { own_port, peer: peer.address.as_str(), peer_port: peer.port }
        }
    };
    Flow {
        id: released_id(flow.id),
        count: flow.count,
        job: flow.job.map(JobId::as_str),
        kind: flow.kind.to_wire(),
        hop: flow.hop,
        src: flow.src.map(end),
        dst: flow.dst.map(end),
        src_host: flow.src_host.map(|host| host.as_str().into()),
        dst_host: flow.dst_host.map(|host| host.as_str().into()),
        basis: flow.basis.to_wire(),
        forecast_bytes: flow.forecast.0,
        observed_bytes: flow.observed.map(|bytes| bytes.0),
        state: flow.state.to_wire(),
        forecast_us: flow.forecast_at.map(|time| time.0),
        started_us: flow.started_at.map(|time| time.0),
        ended_us: flow.ended_at.map(|time| time.0),
        remark: REMARKS.iter().find(|(own, _)| Some(*own) == flow.remark).map(|(_, released)| *released),
        sending: flow.sending.map(sending),
    }
}

fn released_id(id: core::FlowId<'_>) -> FlowId<'_> {
    match id {
        core::FlowId::Partition { map, shuffle, partition, retry } => {
            FlowId::Shuffle { map: map.as_str(), shuffle: shuffle.0, partition, retry }
        }
        core::FlowId::Range { map, reader, part } => FlowId::Range { map: map.as_str(), reader, part },
        core::FlowId::Share { job, shuffle, src, dst } => {
            FlowId::Share { job: job.as_str(), shuffle: shuffle.0, src: src.as_str(), dst: dst.as_str() }
        }
        // A released bundle has no place for its shuffle, so that goes in the high half of its part.
        core::FlowId::Bundle { job, shuffle, src, part } => {
            FlowId::Bundle { job: job.as_str(), src: src.as_str(), part: shuffle.0 << 16 | part }
        }
        core::FlowId::Folded { job, part, .. } => FlowId::Bundle { job: job.as_str(), src: "past", part },
        core::FlowId::Fetch { map, offset, started_ms } => {
            FlowId::Fetch { map: map.as_str(), offset: offset.0, started_ms }
        }
        core::FlowId::Import { map, part } => FlowId::Import { map: map.as_str(), part },
        core::FlowId::Read { block, host, port, stamp } => {
            FlowId::Read { block: block.number, host: host.as_str(), port, stamp }
        }
        core::FlowId::Hop { block, hop } => FlowId::Hop { block: block.number, hop },
        core::FlowId::Copy { block, source, first, hop } => {
            FlowId::Copy { block: block.number, source: source.as_str(), first: first.as_str(), hop }
        }
        core::FlowId::Receipt { block, host, port } => {
            FlowId::Receipt { block: block.number, host: host.as_str(), port }
        }
        core::FlowId::Expected { attempt, hop } => FlowId::Expected { attempt: attempt.as_str(), hop },
    }
}

/// Lends a released flow as one of the core's, with all that a filter, a sum or a score looks at. That leaves out its id.
pub fn with_core<T>(flow: &Flow<'_>, work: impl FnOnce(&core::Flow<'_>) -> T) -> T {
    let job = flow.job.map(JobId::new);
    let src_host = flow.src_host.as_deref().map(Host::new);
    let dst_host = flow.dst_host.as_deref().map(Host::new);
    let [src_attempt, dst_attempt] = [flow.src, flow.dst].map(|end| match end {
        Some(End::Attempt(id)) => Some(AttemptId::new(id)),
        _ => None,
    });
    let kind = core::Kind::ALL.into_iter().find(|kind| kind.to_wire() == flow.kind);
    let state = core::State::ALL.into_iter().find(|state| state.to_wire() == flow.state);
    let no_id = core::FlowId::Hop { block: BlockId::new(0), hop: 0 };
    work(&core::Flow {
        count: flow.count,
        job: job.as_ref(),
        src: src_attempt.as_ref().map(core::End::Attempt),
        dst: dst_attempt.as_ref().map(core::End::Attempt),
        src_host: src_host.as_ref(),
        dst_host: dst_host.as_ref(),
        forecast: Bytes(flow.forecast_bytes),
        observed: flow.observed_bytes.map(Bytes),
        state: state.unwrap_or(core::State::Forecast),
        forecast_at: flow.forecast_us.map(Micros),
        started_at: flow.started_us.map(Micros),
        ended_at: flow.ended_us.map(Micros),
        remark: REMARKS.iter().find(|(_, released)| Some(*released) == flow.remark).map(|(own, _)| *own),
        ..core::Flow::new(no_id, kind.unwrap_or(core::Kind::Shuffle))
    })
}
