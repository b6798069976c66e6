//! Estimates how much of each block its writer will fill. Each estimate uses what had been received at the allocation.

use rustc_hash::FxHashMap;

use super::writers::{Kin, Writer};
use crate::blocks::Allocated;
use crate::fact::Bounds;
use crate::history::{History, Sample, Timeline, Topic};
use crate::ids::{AttemptId, BlockId};
use crate::units::{Bytes, Micros};

/// This is the default of `dfs.blocksize`.
const DEFAULT_BLOCK: Bytes = Bytes::mib(128);
/// A writer that outruns its estimate is expected to go on by as much again, and at least by this share of it.
const LEAST_OUTRUN: f64 = 0.02;

#[derive(Default)]
pub struct Volumes<'a> {
    /// This has an entry for each block, or for each erasure-coded group.
    pub blocks: FxHashMap<BlockId, Estimate>,
    pub expected: Vec<Expected<'a>>,
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub bytes: Bytes,
    pub range: Bounds,
    /// When the writer went on to the file's next block.
    pub left: Option<Micros>,
}

/// What a waiting or running attempt is expected to write beyond its allocated blocks.
pub struct Expected<'a> {
    pub attempt: &'a AttemptId,
    pub bytes: Bytes,
    pub range: Option<Bounds>,
}

/// All that a writer is expected to write.
#[derive(Clone, Copy)]
struct Output {
    bytes: Bytes,
    /// There is none until a writer like it has finished.
    range: Option<Bounds>,
}

impl Output {
    /// Files' sizes vary by orders of magnitude. So once a lone file has outrun its guess, or has filled a block and only
    /// its ending is known, its next block is likelier to be full than anything else.
    fn still_tells(&self, writer: &Writer<'_>, written: Bytes) -> bool {
        !writer.is_lone_file() || written.is_zero() || self.range.is_some() && self.bytes > written
    }
}

/// Gives the size of a full block, as the controller knew it at a time.
pub fn full_block(history: &History, allocated: Option<&Allocated>, time: Micros) -> Bytes {
    let seen = history.estimate(&Topic::FullBlock, time).map(|bytes| Bytes(bytes as u64));
    seen.or(allocated.and_then(|allocated| allocated.fact.usual_block)).unwrap_or(DEFAULT_BLOCK)
}

/// The writers are of one job, or of none. What is still to be allocated is estimated by the history up to `described`.
///
/// That is the time of the job's last change, so that other jobs' progress does not make this one's totals stale.
pub fn estimate<'a>(writers: &[Writer<'a>], history: &History, described: Micros) -> Volumes<'a> {
    let mut samples: FxHashMap<&Kin, Vec<Sample>> = FxHashMap::default();
    for writer in writers {
        let Some(sample) = writer.selectivity() else { continue };
        for kin in writer.kin.iter().chain(&writer.wider_kin) {
            samples.entry(kin).or_default().push(sample);
        }
    }
    let own_selectivities = samples.into_iter().map(|(kin, samples)| (kin, Timeline::of(samples))).collect();
    let estimator = Estimator { history, own_selectivities, described };
    let mut volumes = Volumes::default();
    for writer in writers {
        estimator.add(writer, &mut volumes);
    }
    volumes.expected.sort_by_key(|expected| expected.attempt);
    volumes
}

struct Estimator<'h> {
    history: &'h History,
    /// The job's own finished tasks say more than earlier runs do.
    own_selectivities: FxHashMap<&'h Kin, Timeline>,
    described: Micros,
}

impl Estimator<'_> {
    /// Goes through one writer's extents in order, and gives each what was then left of the writer's expected output.
    fn add<'a>(&self, writer: &Writer<'a>, volumes: &mut Volumes<'a>) {
        let mut written = Bytes::ZERO;
        let mut has_reached_its_end = false;
        for extent in &writer.extents {
            let time = extent.allocated.moment.received;
            let block = writer.block_bytes.unwrap_or_else(|| full_block(self.history, Some(extent.allocated), time));
            let room = block.times(extent.data_units());
            let output = self.output(writer, time, time).filter(|output| output.still_tells(writer, written));
            let bytes = output.map_or(room, |output| rest(output.bytes, written).min(room));
            // A writer that has passed the top of its range is like none before it.
            let range = match output.and_then(|output| output.range).filter(|range| range.most > written) {
                Some(range) => Bounds {
                    least: (range.least - written).min(bytes),
                    most: (range.most - written).clamp(bytes, room),
                },
                None => Bounds { least: Bytes::ZERO, most: room },
            };
            volumes.blocks.insert(extent.id, Estimate { bytes, range, left: extent.left });

            let actual = match extent.written {
                Some(known) => known.bytes,
                None if extent.left.is_some() => room,
                None => bytes,
            };
            written += actual;
            has_reached_its_end = actual < room;
        }
        if let Some(task) = writer.task.filter(|task| task.is_announced && !has_reached_its_end)
            && let Some(output) = self.output(writer, Micros::MAX, self.described)
            && output.bytes > written
        {
            let range = output.range.map(|range| Bounds { least: range.least - written, most: range.most - written });
            volumes.expected.push(Expected { attempt: task.attempt, bytes: output.bytes - written, range });
        }
    }

    /// Gives a writer's whole expected output, by its own job's tasks up to one time or else by the history up to another.
    fn output(&self, writer: &Writer<'_>, own_time: Micros, history_time: Micros) -> Option<Output> {
        let of_input = |selectivity: f64| Bytes((selectivity * writer.input).round() as u64);
        let own = |kin: &Option<Kin>| self.own_selectivities.get(kin.as_ref()?)?.guess_at(own_time);
        let earlier = || self.history.guess(writer.topic.as_ref()?, history_time);
        if let Some(guess) = own(&writer.kin).or_else(earlier).or_else(|| own(&writer.wider_kin)) {
            let range = Bounds { least: of_input(guess.low()), most: of_input(guess.high()) };
            return Some(Output { bytes: of_input(guess.average), range: Some(range) });
        }
        // A task's own input says more of its output than other jobs' files do.
        let like_files = writer.family.as_ref().filter(|_| writer.is_lone_file());
        let size = like_files.and_then(|family| self.history.estimate(family, history_time));
        let bytes = size.map(|size| Bytes(size.round() as u64)).or(writer.first_selectivity.map(of_input))?;
        Some(Output { bytes, range: None })
    }
}

/// Gives what is left of `output` for a writer that has just asked for another block. That is never nothing.
fn rest(output: Bytes, written: Bytes) -> Bytes {
    if output > written {
        return output - written;
    }
    let least = Bytes((output.as_f64() * LEAST_OUTRUN) as u64);
    (written - output).max(least).max(Bytes(1))
}
