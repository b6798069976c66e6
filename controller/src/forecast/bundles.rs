//! Sums a shuffle's ordinary cells into bundles, without making a flow of each.
//!
//! A cell is ordinary if its partition has one reader, and nothing but the usual fetch has touched it. Partitions
//! whose readers are alike share a lane, and a host's cells in one lane make two bundles: fetched, and not.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;

use hadoopwatch_proto::{Basis, Kind, Progress, State};

use super::hosts::Hosts;
use super::job::Job;
use super::output::Output;
use super::readers::Readers;
use crate::flow::{Flow, FlowId, Remark};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lane<'a> {
    host: Option<&'a str>,
    /// Who fetches for a reader that has no host.
    peer: Option<IpAddr>,
    state: Progress,
}

pub(super) struct Lanes<'a> {
    job_id: &'a str,
    hosts: &'a Hosts,
    lanes: Vec<Lane<'a>>,
    /// By partition. `None` for those in `odd`.
    lane_of: Vec<Option<usize>>,
    odd: Vec<u32>,
}

/// Of the cells that are not fetched, and of those that are: how many, and their bytes.
type Tally = [[u64; 2]; 2];

impl<'a> Lanes<'a> {
    pub fn of(job_id: &'a str, job: &Job, hosts: &'a Hosts, readers: &Readers<'a>, shuffle: u32) -> Self {
        let (mut lanes, mut numbers) = (Vec::new(), BTreeMap::new());
        let lane_of = (0..readers.partitions).map(|partition| {
            let [reader] = readers.at(shuffle, partition) else { return None };
            let peer = job.usual_peers.get(&(shuffle, partition)).filter(|_| reader.host.is_none()).copied();
            let lane = reader.wants_every_map().then_some(Lane { host: reader.host, peer, state: reader.state })?;
            Some(*numbers.entry(lane).or_insert_with(|| {
                lanes.push(lane);
                lanes.len() - 1
            }))
        });
        let lane_of: Vec<_> = lane_of.collect();
        let odd = (0..).zip(&lane_of).filter(|(_, lane)| lane.is_none()).map(|(partition, _)| partition).collect();
        Self { job_id, hosts, lanes, lane_of, odd }
    }

    /// An output's partitions that are in no bundle, in order.
    pub fn exceptions(&self, output: &Output) -> Vec<u32> {
        let Some(index) = &output.index else { return Vec::new() };
        let touched = output.unusual_offsets().filter_map(|offset| index.partition_at(offset));
        let mut partitions: Vec<u32> = touched.chain(self.odd.iter().copied()).collect();
        partitions.retain(|partition| *partition < index.partitions());
        partitions.sort_unstable();
        partitions.dedup();
        partitions
    }

    /// `outputs` are those on `host`.
    pub fn bundles(&self, host: &'a str, outputs: &[&Output], each: &mut dyn FnMut(Flow<'a>)) {
        let partitions = self.tallies(outputs);
        let mut tallies = vec![Tally::default(); self.lanes.len()];
        for (lane, tally) in self.lane_of.iter().zip(&partitions).filter_map(|(lane, tally)| Some(((*lane)?, tally))) {
            let sums = tallies[lane].as_flattened_mut().iter_mut();
            sums.zip(tally.as_flattened()).for_each(|(sum, part)| *sum = sum.saturating_add(*part));
        }
        let is_watched = self.hosts.observes(host);
        for ((part, lane), tally) in (0..).step_by(2).zip(&self.lanes).zip(tallies) {
            for (is_fetched, [count, bytes]) in
                [false, true].into_iter().zip(tally).filter(|(_, [count, _])| *count > 0)
            {
                let (state, observed_bytes) = match lane.state {
                    _ if is_fetched => (State::Done, Some(bytes)),
                    Progress::Succeeded => (State::Done, None),
                    state => {
                        (if state.is_dead() { State::Cancelled } else { State::Forecast }, is_watched.then_some(0))
                    }
                };
                let fetcher = || lane.peer.filter(|_| is_fetched).map(|peer| self.hosts.peer(host, peer));
                let id = FlowId::Bundle { job: self.job_id, src: host, part: part + u32::from(is_fetched) };
                each(Flow {
                    count,
                    job: Some(self.job_id),
                    src_host: Some(host.into()),
                    dst_host: lane.host.map(Cow::from).or_else(fetcher),
                    basis: Basis::Exact,
                    forecast_bytes: bytes,
                    observed_bytes,
                    state,
                    remark: observed_bytes.is_none().then_some(Remark::Unobserved),
                    ..Flow::new(id, Kind::Shuffle)
                });
            }
        }
    }

    /// By partition.
    fn tallies(&self, outputs: &[&Output]) -> Vec<Tally> {
        let width = self.lane_of.len();
        let indexes = || outputs.iter().filter_map(|output| Some((output, output.index.as_ref()?)));
        let (mut sizes, mut widths) = (vec![0; width], vec![0; width + 1]);
        let (mut fetches, mut fetched) = (vec![0; width], vec![0; width]);
        for (_, index) in indexes() {
            index.add_to(&mut sizes);
            index.add_fetched_to(&mut fetches, &mut fetched);
            widths[index.partitions() as usize] += 1;
        }
        let mut cells = indexes().count() as u64;
        let tally = |at: usize| {
            cells -= widths[at];
            [[cells - u64::from(fetches[at]), sizes[at].wrapping_sub(fetched[at])], [fetches[at].into(), fetched[at]]]
        };
        let mut tallies: Vec<Tally> = (0..width).map(tally).collect();
        for (output, index) in indexes() {
            for partition in self.exceptions(output) {
                let [count, bytes] =
                    &mut tallies[partition as usize][usize::from(index.fetched_ms(partition).is_some())];
                (*count, *bytes) = (*count - 1, bytes.wrapping_sub(index.size(partition)));
            }
        }
        tallies
    }
}
