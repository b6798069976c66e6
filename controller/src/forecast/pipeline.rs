//! Export and replication flows: one for each hop by which a block reaches a DataNode.
//!
//! The NameNode or a copying DataNode plans hops, and each receiver's log then confirms one.

use hadoopwatch_proto::{Basis, Kind, State};

use super::Forecaster;
use super::blocks::{Allocated, Block, Receipt};
use super::volume::{self, Expected, Volumes};
use crate::flow::{End, Flow, FlowId, Remark, Sending};

/// The cell of every built-in erasure coding policy.
const CELL: u64 = 1 << 20;
/// A group's id leaves this many ids for its blocks.
const GROUP: i64 = 16;
/// Receivers log a block's end within this of each other, and of its writer moving on.
const SETTLE_US: i64 = 5_000_000;
/// A pipeline of which nothing is heard for this long is given up, until something is.
const STALE_US: i64 = 600_000_000;
const MAX_REPLICAS: u32 = 16;

/// A receipt, with the names under which its hosts are shown.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    from: &'a str,
    to: &'a str,
    port: u32,
    receipt: &'a Receipt,
}

/// What is known of a block's writing, apart from the hop in hand.
#[derive(Clone, Copy, Default)]
struct Writing {
    has_ended: bool,
    /// A receiver with an agent would have confirmed its hop by now.
    is_settled: bool,
    is_writer_dead: bool,
}

/// One block, and the receipts that no planned hop has claimed yet.
struct Pipeline<'a> {
    forecaster: &'a Forecaster,
    id: i64,
    block: Option<&'a Block>,
    arrivals: Vec<Arrival<'a>>,
}

pub(super) fn flows<'a>(forecaster: &'a Forecaster, each: &mut dyn FnMut(Flow<'a>)) {
    let volumes = volume::estimate(forecaster);
    let group = |id: i64| {
        let allocated = forecaster.blocks.get(id & -GROUP)?.allocated.as_ref()?;
        allocated.fact.data_units.map(|_| allocated)
    };
    for (&id, block) in &forecaster.blocks.all {
        match group(id) {
            Some(allocated) if id == allocated.fact.block => {
                // The first block may have receipts, even if no target could be read.
                for unit in 0..allocated.fact.targets.len().clamp(1, GROUP as usize) {
                    Pipeline::of(forecaster, id + unit as i64).flows(Some((allocated, unit)), &volumes, each);
                }
            }
            Some(allocated) if ((id - allocated.fact.block) as usize) < allocated.fact.targets.len() => {}
            _ => Pipeline::of(forecaster, id).flows(block.allocated.as_ref().map(|one| (one, 0)), &volumes, each),
        }
    }
    volumes.expected.iter().for_each(|output| expected(forecaster, output, each));
}

/// A DataNode's own writer puts the first replica on it. The other targets are not known yet.
fn expected<'a>(forecaster: &'a Forecaster, output: &Expected<'a>, each: &mut dyn FnMut(Flow<'a>)) {
    let host = forecaster.host_of(Some(output.job), Some(output.attempt));
    // Until the attempt is placed, its local hop could not be told from traffic.
    let first = if host.is_some() { 1 } else { 2 };
    for hop in first..=output.replicas.min(MAX_REPLICAS) {
        each(Flow {
            job: Some(output.job),
            hop: Some(hop),
            src: Some(End::Attempt(output.attempt)),
            src_host: host.filter(|_| hop <= 2).map(Into::into),
            dst_host: host.filter(|_| hop == 1).map(Into::into),
            forecast_bytes: output.bytes,
            remark: Some(Remark::Expected),
            ..Flow::new(FlowId::Expected { attempt: output.attempt, hop }, Kind::Export)
        });
    }
}

/// The part of a group's `bytes` in one of its blocks. Parity is as long as the first.
fn stripe(bytes: u64, data_units: u32, unit: usize) -> u64 {
    let (units, unit) = (u64::from(data_units.max(1)), unit as u64);
    let before = if unit < units { unit * CELL } else { 0 };
    bytes / (units * CELL) * CELL + (bytes % (units * CELL)).saturating_sub(before).min(CELL)
}

impl<'a> Pipeline<'a> {
    fn of(forecaster: &'a Forecaster, id: i64) -> Self {
        let block = forecaster.blocks.get(id);
        let receipts = block.into_iter().flat_map(|block| &block.receipts);
        let arrivals = receipts.map(|((to, from, port), receipt)| Arrival {
            from: forecaster.hosts.named_by(to, from),
            to,
            port: *port,
            receipt,
        });
        Self { forecaster, id, block, arrivals: arrivals.collect() }
    }

    /// `plan` is the allocation, and which of its blocks this is.
    fn flows(mut self, plan: Option<(&'a Allocated, usize)>, volumes: &Volumes<'a>, each: &mut dyn FnMut(Flow<'a>)) {
        let hosts = &self.forecaster.hosts;
        let whole = plan.map_or(self.block, |(allocated, _)| self.forecaster.blocks.get(allocated.fact.block));
        let (job, attempt) = whole.map(|block| self.forecaster.writer_of(block)).unwrap_or_default();
        let estimate = plan.and_then(|(allocated, _)| volumes.blocks.get(&allocated.fact.block));
        let bytes = estimate.map_or(volumes.block_bytes, |estimate| estimate.bytes);
        let closed_us = plan
            .and_then(|(allocated, _)| self.forecaster.blocks.closed(allocated, hosts))
            .map(|closed| closed.received_us);
        // A job's history and logs are still written after its end, but nothing that it began before.
        let is_begun_by =
            |ended: &i64| attempt.is_some() || plan.is_some_and(|(allocated, _)| allocated.moment.received_us < *ended);
        let ended_us = job.and_then(|job| self.forecaster.jobs.get(job)?.ended_us).filter(is_begun_by);
        let written_us = self.block.and_then(Block::written).map(|(_, known_us)| known_us);
        let over_us =
            [estimate.and_then(|one| one.left_us), closed_us, ended_us, written_us].into_iter().flatten().min();
        let is_settled =
            self.is_stale(whole) || over_us.is_some_and(|over| self.forecaster.now_us.saturating_sub(over) > SETTLE_US);
        let is_writer_dead = self.forecaster.state_of(job, attempt).is_dead();
        let writing = Writing { has_ended: over_us.is_some() || is_settled, is_settled, is_writer_dead };
        let export = Flow {
            job,
            src: attempt.map(End::Attempt),
            dst: Some(End::Block(self.id)),
            forecast_bytes: plan
                .and_then(|(one, unit)| Some(stripe(bytes, one.fact.data_units?, unit)))
                .unwrap_or(bytes),
            ..Flow::new(FlowId::Hop { block: self.id, hop: 0 }, Kind::Export)
        };
        let all = self.arrivals.clone();

        if let Some((allocated, unit)) = plan {
            let targets = &allocated.fact.targets;
            let targets =
                allocated.fact.data_units.map_or(&targets[..], |_| targets.get(unit..=unit).unwrap_or_default());
            let mut from = self.forecaster.host_of(job, attempt);
            for (hop, to) in (1..).zip(targets.iter().map(|target| hosts.resolve(target))) {
                let arrival = self.claim(from.filter(|_| hop > 1), to, |receipt| !receipt.is_copy);
                let id = FlowId::Hop { block: self.id, hop };
                let forecast_us = from.map(|_| allocated.moment.received_us);
                let flow = Flow {
                    id,
                    hop: Some(hop),
                    src_host: from.map(Into::into),
                    dst_host: Some(to.into()),
                    forecast_us,
                    ..export.clone()
                };
                each(self.settle(flow, arrival, writing));
                from = Some(to);
            }
        }
        let copy = self.copies(volumes, each);
        for arrival in std::mem::take(&mut self.arrivals) {
            let began_us = arrival.receipt.began.map(|began| began.received_us);
            let is_later = arrival.receipt.ended.is_none()
                && began_us.zip(written_us).is_some_and(|(began, written)| began > written);
            let (model, writing) = match arrival.receipt.is_copy || is_later {
                true => (&copy, Writing { is_settled: self.is_stale(self.block), ..Writing::default() }),
                false => (&export, writing),
            };
            let id = FlowId::Receipt { block: self.id, host: arrival.to, port: arrival.port };
            let flow = Flow { id, hop: Some(depth(&all, arrival)), dst_host: Some(arrival.to.into()), ..model.clone() };
            each(self.settle(flow, Some(arrival), writing));
        }
    }

    /// Gives the announced copies' hops, and returns what any copy of this block has in common.
    fn copies(&mut self, volumes: &Volumes<'a>, each: &mut dyn FnMut(Flow<'a>)) -> Flow<'a> {
        let (hosts, size) = (&self.forecaster.hosts, self.block.and_then(Block::size));
        let model = Flow {
            dst: Some(End::Block(self.id)),
            basis: if size.is_some() { Basis::Exact } else { Basis::Estimated },
            forecast_bytes: size.unwrap_or(volumes.block_bytes),
            ..Flow::new(FlowId::Hop { block: self.id, hop: 0 }, Kind::Replication)
        };
        for ((source, targets, _), (announced, is_past)) in self.block.into_iter().flat_map(|block| &block.copies) {
            let chain: Vec<&str> =
                [source].into_iter().chain(targets).map(|name| hosts.named_by(source, name)).collect();
            let is_over =
                self.is_stale(self.block) || chain.iter().any(|host| hosts.is_lost(host, self.forecaster.now_us));
            let writing = Writing { has_ended: is_over, is_settled: is_over, is_writer_dead: false };
            for (hop, ends) in (1..).zip(chain.windows(2)) {
                let id = FlowId::Copy { block: self.id, source, first: &targets[0], hop };
                let flow = Flow {
                    id,
                    hop: Some(hop),
                    src_host: Some(ends[0].into()),
                    dst_host: Some(ends[1].into()),
                    ..model.clone()
                };
                if *is_past {
                    each(Flow {
                        forecast_bytes: 0,
                        observed_bytes: size,
                        state: State::Done,
                        ended_us: Some(hosts.when(*announced)),
                        remark: Some(Remark::Unforeseen),
                        ..flow
                    });
                } else {
                    let arrival =
                        self.claim(Some(ends[0]), ends[1], |receipt| receipt.is_copy || receipt.ended.is_none());
                    each(self.settle(Flow { forecast_us: Some(announced.received_us), ..flow }, arrival, writing));
                }
            }
        }
        model
    }

    /// Takes the receipt that confirms a planned hop. Of a recovered pipeline's, the one that ended.
    fn claim(&mut self, from: Option<&str>, to: &str, fits: impl Fn(&Receipt) -> bool) -> Option<Arrival<'a>> {
        let matches = |one: &Arrival<'a>| one.to == to && from.is_none_or(|from| one.from == from) && fits(one.receipt);
        let candidates = self.arrivals.iter().enumerate().filter(|(_, one)| matches(one));
        let (at, _) = candidates
            .min_by_key(|(_, one)| (one.receipt.ended.is_none(), one.receipt.began.map(|began| began.source_us)))?;
        Some(self.arrivals.remove(at))
    }

    /// Fills in what the receiver says.
    fn settle(&self, mut flow: Flow<'a>, arrival: Option<Arrival<'a>>, writing: Writing) -> Flow<'a> {
        let (hosts, receipt) = (&self.forecaster.hosts, arrival.map(|one| one.receipt));
        if let Some(Arrival { from, to, port: own_port, receipt }) = arrival {
            let socket = receipt.socket.as_ref();
            flow.sending = socket.map(|(peer, port)| Sending::Connection { own_port, peer, peer_port: *port });
            flow.src_host = Some(from.into());
            // The receiver's line is our start. A hop that only this line announced has no lead that we can tell.
            let began = receipt.began.filter(|_| hosts.observes(to) && flow.forecast_us.is_some());
            flow.started_us = began.map(|began| hosts.our_time(to, began.source_us));
            flow.ended_us = receipt.ended.map(|(_, ended)| hosts.when(ended));
        }
        let is_lost =
            flow.src_host.iter().chain(&flow.dst_host).any(|host| hosts.is_lost(host, self.forecaster.now_us));
        let is_watched = receipt.is_some() || flow.dst_host.as_ref().is_some_and(|host| hosts.observes(host));
        flow.observed_bytes = receipt.map_or(is_watched.then_some(0), |receipt| receipt.ended.map(|(bytes, _)| bytes));
        flow.state = match receipt {
            Some(Receipt { ended: Some(_), .. }) => State::Done,
            _ if writing.is_writer_dead || is_lost || is_watched && writing.is_settled => State::Cancelled,
            Some(_) => State::Active,
            None if writing.has_ended && !is_watched => State::Done,
            None => State::Forecast,
        };
        // A group's last stripe may not reach this block, and then nothing is sent.
        if flow.forecast_bytes == 0 && receipt.is_none() {
            flow.state = State::Cancelled;
        }
        flow.remark = (!is_watched).then_some(Remark::Unobserved);
        flow
    }

    fn is_stale(&self, block: Option<&Block>) -> bool {
        block.is_none_or(|block| self.forecaster.now_us.saturating_sub(block.touched_us) > STALE_US)
    }
}

/// An unplanned hop's number: one more than the hop that brought the block to its sender.
fn depth<'a>(all: &[Arrival<'a>], arrival: Arrival<'a>) -> u32 {
    let upstream = |hop: &Arrival<'a>| {
        let feeds =
            |one: &&Arrival<'a>| hop.from != hop.to && one.to == hop.from && one.receipt.is_copy == hop.receipt.is_copy;
        all.iter().find(feeds).copied()
    };
    std::iter::successors(Some(arrival), upstream).take(all.len()).count() as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_data_blocks_of_a_group_hold_all_its_bytes(bytes in 0..1u64 << 30, units in 1..11u32) {
            prop_assert_eq!((0..units as usize).map(|unit| stripe(bytes, units, unit)).sum::<u64>(), bytes);
            prop_assert_eq!(stripe(bytes, units, units as usize), stripe(bytes, units, 0));
        }
    }
}
