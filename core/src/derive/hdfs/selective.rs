//! Learns which share of its range a stage's task really reads.
//!
//! A columnar reader takes only the columns that its query needs, and no line names those. But the tasks of one job that
//! read one table take much the same share, and so do those of the job's next run.

use super::pairing::{Pair, Pairing};
use super::series;
use crate::derive::scene::Scene;
use crate::fact::{Bounds, Progress};
use crate::history::{Lesson, Sample, Topic};
use crate::ids::JobId;
use crate::job::Job;
use crate::plan::Want;
use crate::units::Bytes;

/// A shorter range teaches nothing, since footers and the sockets' buffers outweigh its data.
const TELLING_RANGE: Bytes = Bytes::mib(1);

/// A reader breaks some reads off, and the DataNode has by then filled the sockets' buffers. Those are far larger within
/// a host, so local reads are only the second-best guide to remote ones.
const REMOTE_READS: &str = "remote reads";
const LOCAL_READS: &str = "local reads";

pub struct Expected {
    pub bytes: Bytes,
    pub range: Bounds,
}

/// Gives what a want was expected to read when its task was placed, if a task like it had finished by then.
pub fn expected(scene: Scene<'_, '_>, job: &JobId, want: &Want) -> Option<Expected> {
    if !want.is_selective || want.is_overrun() {
        return None;
    }
    let job = scene.cluster.job(job)?;
    let guess_from = |reads| scene.ledger.history.guess(&topic(job, want, reads)?, want.placement_received);
    let guess = guess_from(REMOTE_READS).or_else(|| guess_from(LOCAL_READS))?;
    let of_range = |share: f64| Bytes((share * want.needed.as_f64()).round() as u64).min(want.available);
    let range = Bounds { least: of_range(guess.low()), most: of_range(guess.high()) };
    Some(Expected { bytes: of_range(guess.average), range })
}

pub fn may_teach(want: &Want) -> bool {
    want.is_selective && want.state == Progress::Succeeded && want.needed >= TELLING_RANGE
}

/// Gives the share that a finished task has read. One of which nothing was seen may have bypassed the DataNode.
pub fn lesson<'a>(scene: Scene<'_, 'a>, pairing: &Pairing<'a>, pair: &Pair<'a>) -> Option<Lesson> {
    if !may_teach(pair.want) {
        return None;
    }
    let job = scene.cluster.job(pair.job)?;
    let mut time = job.attempts.get(&pair.want.map)?.ended.received()?;
    let mut bytes = Bytes::ZERO;
    let mut reads = LOCAL_READS;
    let is_own = |reader: &Pair<'a>| reader.job == pair.job && reader.want == pair.want;
    let further = pairing.unclaimed.iter().filter(|seen| pairing.selective_reader(seen).is_some_and(is_own));
    for seen in pair.seen.iter().chain(further) {
        bytes += seen.read.bytes;
        time = time.max(seen.read.heard);
        if *seen.peer != seen.read.key.server {
            reads = REMOTE_READS;
        }
    }
    if bytes.is_zero() {
        return None;
    }
    let sample = Sample { time, value: bytes.as_f64() / pair.want.needed.as_f64() };
    Some(Lesson { topic: topic(job, pair.want, reads)?, sample })
}

fn topic(job: &Job, want: &Want, reads: &str) -> Option<Topic> {
    let attempt = job.attempts.get(&want.map)?;
    let piece = job.inputs.splits_of(attempt).find_map(|split| split.pieces.first())?;
    series::of_job(job, &[reads, &series::folder_words(&piece.path)])
}
