//! Shuffle flows: one for each partition of a map attempt's output and each attempt that reads it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hadoopwatch_proto::{Basis, Kind, Progress, State};

use super::bundles::Lanes;
use super::hosts::Hosts;
use super::index::Index;
use super::job::Job;
use super::output::{Fetch, Output};
use super::readers::{Reader, Readers};
use crate::flow::{End, Flow, FlowId, Grain, Remark, Sending};

#[derive(Clone, Copy)]
struct Writer<'a> {
    id: &'a str,
    output: &'a Output,
    index: &'a Index,
    state: Progress,
}

struct Shuffle<'a> {
    job_id: &'a str,
    job: &'a Job,
    hosts: &'a Hosts,
    readers: Readers<'a>,
}

pub(super) fn flows<'a>(id: &'a str, job: &'a Job, hosts: &'a Hosts, grain: Grain, each: &mut dyn FnMut(Flow<'a>)) {
    let shuffle = Shuffle { job_id: id, job, hosts, readers: Readers::of(job, hosts) };
    let (mut lanes, mut by_host) = (BTreeMap::new(), BTreeMap::<_, Vec<&Output>>::new());
    for ((number, _), writers) in writers(job) {
        match &writers[..] {
            [only] if grain == Grain::Bundles && !only.state.is_dead() && only.output.logged.is_empty() => {
                by_host.entry((number, only.output.host.as_str())).or_default().push(only.output);
                let lanes = lanes.entry(number).or_insert_with(|| Lanes::of(id, job, hosts, &shuffle.readers, number));
                shuffle.cells(&writers, lanes.exceptions(only.output).into_iter(), each);
            }
            _ => {
                let partitions = writers.iter().map(|writer| writer.index.partitions()).max().unwrap_or(0);
                shuffle.cells(&writers, 0..partitions, each);
            }
        }
    }
    for ((number, host), outputs) in by_host {
        lanes[&number].bundles(host, &outputs, each);
    }
    for (map, output) in job.outputs.iter().filter(|(_, output)| output.index.is_none()) {
        let fetches = output.unusual_within(0..u64::MAX).chain(shuffle.believed_log(output));
        fetches.for_each(|fetch| each(unforeseen((id, job), hosts, (map, output), &fetch)));
    }
}

/// The rival outputs of each map, by shuffle and map.
fn writers(job: &Job) -> BTreeMap<(u32, u32), Vec<Writer<'_>>> {
    let mut maps: BTreeMap<_, Vec<Writer<'_>>> = BTreeMap::new();
    for (id, output) in &job.outputs {
        if let Some(index) = &output.index {
            let writer = Writer { id, output, index, state: Progress::Unknown };
            maps.entry((index.shuffle, index.map)).or_default().push(writer);
        }
    }
    for rivals in maps.values_mut() {
        // An index can be all that is known of an attempt. Its id ends in a number that rises.
        rivals.sort_by_key(|writer| (writer.id.len(), writer.id));
        let states = job.outcomes(rivals.iter().map(|writer| job.attempts.get(writer.id)));
        rivals.iter_mut().zip(states).for_each(|(writer, state)| writer.state = state);
    }
    maps
}

/// The bytes of the outputs that nobody will fetch any more, by host.
pub(super) fn lost_bytes(job: &Job) -> BTreeMap<&str, u64> {
    let mut lost = BTreeMap::new();
    for writer in writers(job).into_values().flatten().filter(|writer| writer.state.is_dead()) {
        let sum: &mut u64 = lost.entry(writer.output.host.as_str()).or_default();
        *sum = sum.saturating_add(writer.index.bytes);
    }
    lost
}

impl Writer<'_> {
    fn is_whole(&self, partition: u32, fetch: &Fetch) -> bool {
        fetch.bytes >= self.index.size(partition)
    }
}

impl<'a> Shuffle<'a> {
    /// The flows from one map's rival outputs, for some partitions.
    fn cells(&self, writers: &[Writer<'a>], partitions: impl Iterator<Item = u32>, each: &mut dyn FnMut(Flow<'a>)) {
        let logged: Vec<_> = writers.iter().map(|writer| self.logged(writer)).collect();
        let mut fetches = Vec::new();
        for partition in partitions {
            let readers = self.readers.at(writers[0].index.shuffle, partition);
            fetches.clear();
            for (at, writer) in writers.iter().enumerate() {
                let seen = writer.output.fetches(partition, &self.job.usual_peers);
                let seen = seen.chain(logged[at].get(&partition).into_iter().flatten().copied());
                fetches.extend(seen.map(|fetch| (at, self.fetcher(writer, readers, &fetch), fetch)));
            }
            for (at, writer) in writers.iter().enumerate().filter(|(_, one)| partition < one.index.partitions()) {
                for (by, reader) in readers.iter().enumerate().filter(|(_, one)| one.wants(writer.index.map)) {
                    let of_reader = fetches.iter().filter(|(_, reader, _)| *reader == by);
                    let has_rivals = of_reader
                        .clone()
                        .any(|(from, _, fetch)| *from != at && writers[*from].is_whole(partition, fetch));
                    let own = of_reader.filter(|(from, ..)| *from == at).map(|(.., fetch)| fetch);
                    each(self.flow(writer, partition, reader, own, has_rivals));
                }
            }
        }
    }

    /// The fetches that the host's log reports, unless its probes have reported them. With no
    /// offset in the log, the line's checksum stands in, to keep them apart.
    fn believed_log(&self, output: &'a Output) -> impl Iterator<Item = Fetch> + use<'a> {
        let logged = (!self.hosts.observes(&output.host)).then_some(&output.logged).into_iter().flatten();
        logged.map(|&(line, peer, bytes)| Fetch { offset: line.into(), started_ms: None, peer, bytes, ended: true })
    }

    /// Logged fetches by partition. The log names none, so each goes by its size and its peer.
    fn logged(&self, writer: &Writer<'a>) -> BTreeMap<u32, Vec<Fetch>> {
        let mut found: BTreeMap<u32, Vec<Fetch>> = BTreeMap::new();
        for fetch in self.believed_log(writer.output) {
            let peer = self.hosts.peer(&writer.output.host, fetch.peer);
            let likelihood = |partition: &u32| {
                let mut readers = self.readers.at(writer.index.shuffle, *partition).iter();
                let is_there = readers.any(|reader| reader.host == Some(&peer));
                (writer.index.size(*partition) == fetch.bytes, is_there, !found.contains_key(partition))
            };
            if let Some(partition) = (0..writer.index.partitions()).max_by_key(likelihood) {
                found.entry(partition).or_default().push(fetch);
            }
        }
        found
    }

    /// Which reader made a fetch: one on the peer's host, and of those the last placed before it.
    fn fetcher(&self, writer: &Writer<'a>, readers: &[Reader<'a>], fetch: &Fetch) -> usize {
        if readers.len() == 1 {
            return 0;
        }
        let peer = self.hosts.peer(&writer.output.host, fetch.peer);
        let started_us = started_us(self.hosts, &writer.output.host, fetch);
        let likelihood = |reader: &Reader<'a>| {
            let placed = reader.attempt.and_then(|attempt| attempt.placed);
            let in_time =
                placed.is_some_and(|placed| started_us.is_none_or(|started| self.hosts.when(placed) <= started));
            (reader.wants(writer.index.map), reader.host == Some(&peer), reader.host.is_none(), in_time)
        };
        (0..readers.len()).max_by_key(|&at| likelihood(&readers[at])).unwrap_or(0)
    }

    fn flow<'f>(
        &self,
        writer: &Writer<'a>,
        partition: u32,
        reader: &Reader<'a>,
        fetches: impl Iterator<Item = &'f Fetch> + Clone,
        has_rivals: bool,
    ) -> Flow<'a> {
        let host = writer.output.host.as_str();
        let first = fetches.clone().min_by_key(|fetch| (fetch.started_ms, fetch.peer));
        let state = if fetches.clone().any(|fetch| writer.is_whole(partition, fetch)) {
            State::Done
        } else if has_rivals || writer.state.is_dead() || reader.state.is_dead() {
            State::Cancelled
        } else if reader.state == Progress::Succeeded {
            State::Done
        } else if fetches.clone().any(|fetch| !fetch.ended) {
            State::Active
        } else {
            State::Forecast
        };
        // A flow that is done with too few bytes seen ran at least in part while nothing was watching.
        let seen_bytes = fetches.clone().fold(0u64, |sum, fetch| sum.saturating_add(fetch.bytes));
        let is_observed = match state {
            State::Done => first.is_some() && seen_bytes >= writer.index.size(partition),
            _ => first.is_some() || self.hosts.observes(host),
        };
        let placed = reader.attempt.and_then(|attempt| attempt.placed);
        let retry = reader.attempt.map_or(0, |attempt| attempt.retry);
        Flow {
            id: FlowId::Shuffle { map: writer.id, shuffle: writer.index.shuffle, partition, retry },
            count: 1,
            job: Some(self.job_id),
            kind: Kind::Shuffle,
            hop: None,
            src: Some(End::Attempt(writer.id)),
            dst: reader.id.map(End::Attempt),
            src_host: Some(host.into()),
            dst_host: reader.host.map(Cow::from).or_else(|| first.map(|fetch| self.hosts.peer(host, fetch.peer))),
            basis: Basis::Exact,
            forecast_bytes: writer.index.size(partition),
            observed_bytes: is_observed.then_some(seen_bytes),
            state,
            forecast_us: placed.map(|placed| placed.received_us.max(writer.index.received_us)),
            started_us: first.and_then(|fetch| started_us(self.hosts, host, fetch)),
            ended_us: None,
            remark: if is_observed {
                (fetches.count() > 1).then_some(Remark::Refetched)
            } else {
                Some(Remark::Unobserved)
            },
            sending: Some(Sending::From(writer.index.extent(partition).start)),
        }
    }
}

pub(super) fn unforeseen<'a>(
    (job_id, job): (&'a str, &Job),
    hosts: &'a Hosts,
    (map, output): (&'a str, &'a Output),
    fetch: &Fetch,
) -> Flow<'a> {
    let id = FlowId::Fetch { map, offset: fetch.offset, started_ms: fetch.started_ms.unwrap_or(0) };
    Flow {
        job: Some(job_id),
        src: Some(End::Attempt(map)),
        src_host: Some(output.host.as_str().into()),
        dst_host: Some(hosts.peer(&output.host, fetch.peer)),
        observed_bytes: Some(fetch.bytes),
        state: if fetch.ended || job.about.state().has_ended() { State::Done } else { State::Active },
        started_us: started_us(hosts, &output.host, fetch),
        remark: Some(Remark::Unforeseen),
        ..Flow::new(id, Kind::Shuffle)
    }
}

pub(super) fn started_us(hosts: &Hosts, host: &str, fetch: &Fetch) -> Option<i64> {
    Some(hosts.our_time(host, fetch.started_ms?.saturating_mul(1000)))
}
