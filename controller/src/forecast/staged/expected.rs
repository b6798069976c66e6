//! The expected matrix: the bytes of a shuffle that no placed task has claimed, spread over the job's hosts.
//!
//! A host is expected to run the share of the next tasks that it has run of the last ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hadoopwatch_proto::Kind;

use super::Shuffle;
use super::placed::Claimed;
use super::planner::Plan;
use crate::flow::{Flow, FlowId, Remark};
use crate::forecast::{Forecaster, Job};

const RECENT_TASKS: usize = 4096;
/// A shuffle that has been neither written nor read for this long is given up.
const IDLE_US: i64 = 600_000_000;

pub(super) fn flows<'a>(
    forecaster: &'a Forecaster,
    (job_id, job): (&'a str, &'a Job),
    shuffles: &BTreeMap<u32, Shuffle<'a>>,
    plans: &BTreeMap<u32, Plan>,
    claimed: &Claimed<'a>,
    each: &mut dyn FnMut(Flow<'a>),
) {
    let reads = plans.iter().flat_map(|(stage, plan)| plan.layout.iter().flatten().map(|read| (read.shuffle, *stage)));
    let (last_readers, shares): (BTreeMap<u32, u32>, _) = (reads.collect(), shares(forecaster, job));
    let mut last_placed: BTreeMap<u32, i64> = BTreeMap::new();
    for (step, placed) in job.attempts.values().filter_map(|attempt| attempt.step.zip(attempt.placed)) {
        let last_us = last_placed.entry(step.stage).or_default();
        *last_us = placed.received_us.max(*last_us);
    }
    for shuffle in shuffles.values() {
        let reader = last_readers.get(&shuffle.id).copied();
        let placed_us = reader.and_then(|stage| last_placed.get(&stage).copied());
        let active_us = shuffle.latest().map(|writer| writer.index.received_us).chain(placed_us).max().unwrap_or(0);
        let is_read = reader.and_then(|stage| job.stages.all.get(&stage)).is_some_and(|stage| stage.has_ended);
        if is_read || forecaster.now_us.saturating_sub(active_us) > IDLE_US {
            continue;
        }
        for (src, held) in held(shuffle, &shares) {
            let taken = reader.and_then(|stage| claimed.get(&(stage, shuffle.id, src))).copied().unwrap_or(0);
            for (dst, share) in &shares {
                let flow = Flow {
                    job: Some(job_id),
                    src_host: Some(src.into()),
                    dst_host: Some((*dst).into()),
                    forecast_bytes: ((held - taken as f64) * share) as u64,
                    remark: Some(Remark::Expected),
                    ..Flow::new(FlowId::Share { job: job_id, shuffle: shuffle.id, src, dst }, Kind::Shuffle)
                };
                if flow.forecast_bytes > 0 {
                    each(flow);
                }
            }
        }
    }
}

fn shares<'a>(forecaster: &'a Forecaster, job: &'a Job) -> BTreeMap<&'a str, f64> {
    let placed =
        job.attempts.values().filter_map(|attempt| Some((Reverse(attempt.step?.number), attempt.host.as_deref()?)));
    let (mut recent, mut shares): (Vec<_>, _) = (placed.collect(), BTreeMap::new());
    recent.sort_unstable();
    recent.truncate(RECENT_TASKS);
    for (_, host) in &recent {
        *shares.entry(forecaster.hosts.resolve(host)).or_default() += 1.0 / recent.len() as f64;
    }
    shares
}

/// What each host will have of the shuffle. Maps that have not finished are taken to be like the rest.
fn held<'a>(shuffle: &Shuffle<'a>, shares: &BTreeMap<&'a str, f64>) -> BTreeMap<&'a str, f64> {
    let mut held: BTreeMap<&str, f64> = BTreeMap::new();
    for writer in shuffle.latest() {
        *held.entry(&writer.output.host).or_default() += writer.index.bytes as f64;
    }
    let unseen = (shuffle.maps.unwrap_or(0) as usize).saturating_sub(shuffle.maps_seen());
    let to_come = held.values().sum::<f64>() * unseen as f64 / shuffle.maps_seen() as f64;
    shares.iter().for_each(|(host, share)| *held.entry(host).or_default() += to_come * share);
    held
}
