//! Import flows: one for each block of a placed map's split, and one for its reader's overrun.

use std::collections::{BTreeMap, HashMap};

use hadoopwatch_proto::{Basis, Kind, Progress, State};

use super::blocks::{Block, Read, ReadKey};
use super::job::{Attempt, Job};
use super::timeline::Timeline;
use super::{Forecaster, Moment};
use crate::flow::{End, Flow, FlowId, Remark, Sending};

/// A record reader finishes its last record beyond its split. Its client asks for the whole rest
/// of that block, and the DataNode sends until the socket buffers are full. This is
/// the estimate of that until one has been seen.
const FIRST_OVERRUN_BYTES: u64 = 1 << 20;
/// A read begins at a checksum boundary, and a reader may skip to its first record.
const OFFSET_SLACK: u64 = 64 << 10;
/// The bytes that one checksum covers.
const CHUNK: u64 = 512;
/// For an error in the clocks' offsets, when a read is told from an earlier job's by the map's placement.
const CLOCK_SLACK_US: i64 = 1_000_000;
/// A read that has made no progress for this long is over.
const STALLED_US: i64 = 60_000_000;

/// A split in more blocks than this is forecast as one flow.
const MAX_PARTS: usize = 256;

/// Bytes of one block that a map will ask for.
#[derive(Clone)]
struct Want<'a> {
    job: &'a str,
    map: &'a str,
    host: &'a str,
    state: Progress,
    part: u32,
    block: Option<i64>,
    offset: u64,
    /// The split's own bytes, and all from `offset` to the block's end.
    needed: u64,
    available: u64,
    replicas: Vec<&'a str>,
    placed: Moment,
    /// The same, on our clock.
    placed_us: i64,
    known_us: i64,
    /// A stage's task may want only some columns, and reads those one by one.
    is_selective: bool,
}

#[derive(Clone, Copy)]
struct Seen<'a> {
    key: &'a ReadKey,
    read: &'a Read,
    peer: &'a str,
    started_us: Option<i64>,
}

pub(super) fn flows<'a>(forecaster: &'a Forecaster, each: &mut dyn FnMut(Flow<'a>)) {
    let mut by_block: BTreeMap<Option<i64>, Vec<Want<'a>>> = BTreeMap::new();
    for (job_id, job) in &forecaster.jobs {
        for (map, attempt, state) in job.maps() {
            for want in wants(forecaster, (job_id, job), (map, attempt), state).into_iter().flatten() {
                by_block.entry(want.block).or_default().push(want);
            }
        }
    }
    for (id, _) in forecaster.blocks.all.iter().filter(|(_, block)| !block.reads.is_empty()) {
        by_block.entry(Some(*id)).or_default();
    }
    let (racks, mut paired, mut unclaimed) = (forecaster.hosts.racks(), Vec::new(), Vec::new());
    for (id, mut wants) in by_block {
        let block = id.and_then(|id| forecaster.blocks.get(id));
        let mut reads = block.map(|block| reads(forecaster, block)).unwrap_or_default();
        wants.sort_by_key(|want| want.placed_us);
        let pairs = pair(&wants, &mut reads);
        for seen in reads {
            let reader =
                wants.iter().rfind(|want| want.is_selective && want.host == seen.peer && is_in_time(want, &seen));
            unclaimed.extend(id.map(|id| Flow {
                job: reader.map(|want| want.job),
                dst: reader.map(|want| End::Attempt(want.map)),
                ..unforeseen(forecaster, id, seen)
            }));
        }
        paired.extend(wants.into_iter().zip(pairs).map(|(want, seen)| (source(&want, block, &racks), want, seen)));
    }
    let overruns = paired.iter().filter(|(_, want, _)| want.needed == 0).filter_map(|(.., seen)| *seen);
    let remote = overruns.filter(|seen| seen.peer != seen.key.host);
    let overrun = Timeline::smoothed(
        remote.filter_map(|seen| Some((seen.read.ended?.received_us, seen.read.bytes as f64))).collect(),
    );
    for (likely, want, seen) in paired {
        let overrun_bytes = overrun.at(want.placed.received_us).map_or(FIRST_OVERRUN_BYTES, |bytes| bytes as u64);
        each(forecast(forecaster, &want, seen, likely, overrun_bytes));
    }
    unclaimed.into_iter().for_each(each);
}

fn wants<'a>(
    forecaster: &'a Forecaster,
    (job_id, job): (&'a str, &'a Job),
    (map, attempt): (&'a str, &'a Attempt),
    state: Progress,
) -> Option<Vec<Want<'a>>> {
    let hosts = &forecaster.hosts;
    let splits = job.inputs.of(attempt);
    let split = splits.clone().filter(|split| split.bytes > 0).min_by_key(|split| split.pieces.is_empty())?;
    let named = |names: &'a [String]| names.iter().map(|name| hosts.resolve(name)).collect::<Vec<_>>();
    let (placed, split_hosts) = (attempt.placed?, splits.map(|split| &split.hosts).max()?);
    let whole = Want {
        job: job_id,
        map,
        host: hosts.resolve(attempt.host.as_deref()?),
        state,
        part: 0,
        block: None,
        offset: 0,
        needed: split.bytes,
        available: split.bytes,
        replicas: named(split_hosts),
        placed,
        placed_us: hosts.when(placed),
        known_us: placed.received_us.max(split.received_us),
        is_selective: job.is_staged,
    };
    let files: Option<Vec<_>> =
        split.pieces.iter().map(|piece| job.inputs.file(&piece.path).filter(|file| !file.blocks.is_empty())).collect();
    let Some(files) = files.filter(|files| !files.is_empty()) else {
        // With neither a path nor a host, the input is not in HDFS.
        return (!split.pieces.is_empty() || !split_hosts.is_empty()).then(|| vec![whole]);
    };
    let mut wants = Vec::new();
    for (piece, file) in split.pieces.iter().zip(files) {
        let end = piece.offset.saturating_add(piece.bytes);
        for (block, &block_end) in
            file.blocks.iter().zip(&file.ends).skip(file.ends.partition_point(|end| *end <= piece.offset))
        {
            let block_start = block_end.saturating_sub(block.bytes);
            if block_start > end {
                break;
            }
            if wants.len() == MAX_PARTS {
                return Some(vec![whole]);
            }
            let from = piece.offset.max(block_start);
            let needed = end.min(block_end).saturating_sub(from);
            let mut replicas = named(&block.replicas);
            if replicas.is_empty() {
                replicas = if needed > 0 && wants.is_empty() {
                    whole.replicas.clone()
                } else {
                    holders(forecaster, block.block)
                };
            }
            wants.push(Want {
                part: wants.len() as u32,
                block: Some(block.block),
                offset: from - block_start,
                needed,
                available: block_end.saturating_sub(from),
                replicas,
                known_us: whole.known_us.max(file.received_us),
                ..whole.clone()
            });
        }
    }
    Some(wants)
}

/// The hosts that we saw receive a block.
fn holders(forecaster: &Forecaster, block: i64) -> Vec<&str> {
    let receipts = forecaster.blocks.get(block).into_iter().flat_map(|block| &block.receipts);
    receipts.filter(|(_, receipt)| receipt.ended.is_some()).map(|((host, ..), _)| host.as_str()).collect()
}

/// A block's reads in the order of their start, less its copies and what two sources both report.
fn reads<'a>(forecaster: &'a Forecaster, block: &'a Block) -> Vec<Seen<'a>> {
    let hosts = &forecaster.hosts;
    let seen =
        block.reads.iter().filter(|(key, _)| !(key.is_logged && hosts.observes(&key.host))).map(|(key, read)| {
            let started_us = (!key.is_logged).then(|| hosts.our_time(&key.host, key.stamp));
            Seen { key, read, peer: hosts.named_by(&key.host, &key.peer), started_us }
        });
    let is_copy = |seen: &Seen<'a>| {
        block.copies.keys().any(|(source, targets, port)| {
            (source, *port) == (&seen.key.host, seen.key.port)
                && targets.first().is_some_and(|to| hosts.named_by(source, to) == seen.peer)
        })
    };
    let mut reads: Vec<_> = seen.filter(|seen| !is_copy(seen)).collect();
    reads.sort_by_key(|seen| seen.started_us);
    reads
}

/// Takes each want's read out of `reads`. Two maps on one host may both read a block from its
/// start, one for its split and one for its last record, so the surest pairs are made first.
fn pair<'a>(wants: &[Want<'a>], reads: &mut Vec<Seen<'a>>) -> Vec<Option<Seen<'a>>> {
    let rounds: [fn(&Want<'a>, &Seen<'a>) -> bool; 5] = [
        |want, seen| want.needed > 0 && !want.state.is_dead() && covers(want, seen),
        |want, seen| want.needed > 0 && covers(want, seen),
        |want, seen| want.needed == 0 && seen.read.ended.is_some(),
        |want, seen| want.needed > 0 && !want.state.has_ended() && seen.read.ended.is_none(),
        |_, _| true,
    ];
    let mut pairs = vec![None; wants.len()];
    // A restarted agent reads old placements as new, so a finished map may have an earlier read.
    for (is_lenient, is_sure) in
        [false, true].into_iter().flat_map(|is_lenient| rounds.map(|round| (is_lenient, round)))
    {
        for (want, pair) in wants.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            let fits = |seen: &Seen<'a>| {
                seen.peer == want.host
                    && seen.key.offset.abs_diff(want.offset) <= OFFSET_SLACK
                    && (is_in_time(want, seen) || is_lenient && want.state.has_ended())
                    && is_sure(want, seen)
            };
            *pair = reads.iter().position(fits).map(|at| reads.remove(at));
        }
    }
    pairs
}

fn is_in_time(want: &Want<'_>, seen: &Seen<'_>) -> bool {
    seen.started_us.is_none_or(|started_us| started_us.saturating_add(CLOCK_SLACK_US) >= want.placed_us)
}

fn covers(want: &Want<'_>, seen: &Seen<'_>) -> bool {
    seen.key.offset.saturating_add(seen.read.bytes) >= want.offset.saturating_add(want.needed)
}

/// The likely replica, whether it is the only candidate, and from when we held it to be the one.
/// The client takes the nearest and breaks ties at random, so a tie stands until one is opened.
fn source<'a>(want: &Want<'a>, block: Option<&Block>, racks: &HashMap<&str, &str>) -> Option<(&'a str, bool, i64)> {
    let distance =
        |host: &str| (host != want.host, racks.get(host).is_none_or(|rack| racks.get(want.host) != Some(rack)));
    let least = want.replicas.iter().map(|host| distance(host)).min()?;
    let nearest: Vec<&'a str> = want.replicas.iter().copied().filter(|host| distance(host) == least).collect();
    let opened_us =
        |host: &str| Some(block?.opened.get(host)?.received_us).filter(|opened| *opened >= want.placed.received_us);
    let opened = nearest.iter().filter_map(|host| Some((opened_us(host)?, *host))).max();
    Some(match opened {
        Some((since_us, host)) if host != nearest[0] => (host, false, since_us.max(want.known_us)),
        _ => (nearest[0], nearest.len() == 1, want.known_us),
    })
}

fn forecast<'a>(
    forecaster: &'a Forecaster,
    want: &Want<'a>,
    seen: Option<Seen<'a>>,
    likely: Option<(&'a str, bool, i64)>,
    overrun_bytes: u64,
) -> Flow<'a> {
    let (src_host, is_overrun) =
        (seen.map(|seen| seen.key.host.as_str()).or(likely.map(|(host, ..)| host)), want.needed == 0);
    let is_watched = want.block.is_some() && src_host.is_some_and(|host| forecaster.hosts.observes(host));
    let state = match seen {
        Some(seen) if covers(want, &seen) && (seen.read.ended.is_some() || want.state.has_ended()) => State::Done,
        _ if want.state.is_dead() => State::Cancelled,
        // A reader whose last record ends with its split has no overrun.
        None if want.state.has_ended() && is_overrun && is_watched && src_host != Some(want.host) => State::Cancelled,
        _ if want.state.has_ended() => State::Done,
        Some(_) => State::Active,
        None => State::Forecast,
    };
    let observed_bytes = seen.map(|seen| seen.read.bytes).or((is_watched && state != State::Done).then_some(0));
    let is_certain = seen.is_some() || likely.is_some_and(|(_, is_only, _)| is_only);
    Flow {
        job: Some(want.job),
        src: want.block.map(End::Block),
        dst: Some(End::Attempt(want.map)),
        src_host: src_host.map(Into::into),
        dst_host: Some(want.host.into()),
        basis: if is_certain && want.block.is_some() && want.available == want.needed && !want.is_selective {
            Basis::Exact
        } else {
            Basis::Estimated
        },
        forecast_bytes: want.needed.saturating_add(overrun_bytes).min(want.available),
        observed_bytes,
        state,
        forecast_us: likely.filter(|(host, ..)| Some(*host) == src_host).map(|(.., since_us)| since_us),
        started_us: seen.and_then(|seen| seen.started_us),
        ended_us: seen.and_then(|seen| seen.read.ended).map(|ended| forecaster.hosts.when(ended)),
        remark: if is_overrun { Some(Remark::Overrun) } else { observed_bytes.is_none().then_some(Remark::Unobserved) },
        sending: want.block.map(|_| Sending::From(seen.map_or(want.offset / CHUNK * CHUNK, |seen| seen.key.offset))),
        ..Flow::new(FlowId::Import { map: want.map, part: want.part }, Kind::Import)
    }
}

fn unforeseen<'a>(forecaster: &Forecaster, block: i64, Seen { key, read, peer, started_us }: Seen<'a>) -> Flow<'a> {
    let is_over = read.ended.is_some() || forecaster.now_us.saturating_sub(read.heard_us) > STALLED_US;
    Flow {
        src: Some(End::Block(block)),
        src_host: Some(key.host.as_str().into()),
        dst_host: Some(peer.into()),
        observed_bytes: Some(read.bytes),
        state: if is_over { State::Done } else { State::Active },
        started_us,
        ended_us: read.ended.map(|ended| forecaster.hosts.when(ended)),
        remark: Some(Remark::Unforeseen),
        ..Flow::new(FlowId::Read { block, host: &key.host, port: key.port, stamp: key.stamp }, Kind::Import)
    }
}
