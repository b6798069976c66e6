//! Estimates how much of each block its writer will fill, from the selectivity of earlier writers.
//!
//! A writer is a task attempt, or one file of any other client. Its output is its input times the
//! EWMA of its family's selectivity. A writer with no known input counts it as 1, which makes the
//! selectivity the expected size. Each estimate uses what had been received at the allocation.

use std::collections::{BTreeMap, HashMap};

use hadoopwatch_proto::Progress;

use super::Forecaster;
use super::blocks::Allocated;
use super::job::{Attempt, Job};
use super::timeline::Timeline;

const DEFAULT_BLOCK_BYTES: u64 = 128 << 20;
const DEFAULT_REPLICAS: u32 = 3;
/// Block sizes are multiples of this, so a block of any other size was its file's last.
const MIB: u64 = 1 << 20;
/// A writer that outruns its estimate is expected to go on by as much again, and at least by this share.
const LEAST_OUTRUN: f64 = 0.02;

#[derive(Default)]
pub(super) struct Volumes<'a> {
    /// By block, or by erasure-coded group.
    pub blocks: HashMap<i64, Estimate>,
    pub expected: Vec<Expected<'a>>,
    /// The size of the last full block.
    pub block_bytes: u64,
    /// The latest selectivity of each series.
    pub series: BTreeMap<Series, f64>,
}

/// The same phase of the jobs that one user runs under one name, numbers aside. Most jobs recur,
/// and the last run is the only thing that can foretell the first wave of the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    user: Option<String>,
    name: String,
    are_maps: bool,
    have_input: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub bytes: u64,
    /// When the writer went on to another block of the file.
    pub left_us: Option<i64>,
}

/// What a waiting or running attempt is expected to write beyond its allocated blocks.
pub(super) struct Expected<'a> {
    pub job: &'a str,
    pub attempt: &'a str,
    pub bytes: u64,
    pub replicas: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Family<'a> {
    Tasks { job: &'a str, are_maps: bool, have_input: bool },
    Files(&'a str),
    Recurring(Series),
}

#[derive(Clone, Copy)]
struct Extent<'a> {
    allocated: &'a Allocated,
    /// Its size, and when we learnt that.
    written: Option<(u64, i64)>,
    left_us: Option<i64>,
}

struct Writer<'a> {
    /// Whose samples count for it, the nearest first.
    families: Vec<Family<'a>>,
    input: f64,
    /// The selectivity until the family has a sample. With none, every block is taken to be full.
    first: Option<f64>,
    block_bytes: Option<u64>,
    extents: Vec<Extent<'a>>,
    is_complete: bool,
    /// The job, attempt and replication of an attempt that is not over and whose whole input is known.
    announce: Option<(&'a str, &'a str, u32)>,
}

pub(super) fn estimate(forecaster: &Forecaster) -> Volumes<'_> {
    let writers = writers(forecaster);
    let extents = writers.iter().flat_map(|writer| &writer.extents);
    let mut full: Vec<(i64, u64)> = extents.filter_map(Extent::as_full_block).collect();
    full.sort_unstable();
    let (full, selectivities) = (Timeline(full), selectivities(&writers));

    let mut volumes = Volumes { block_bytes: full.at(i64::MAX).unwrap_or(DEFAULT_BLOCK_BYTES), ..Volumes::default() };
    for writer in &writers {
        let output_at = |time_us| {
            let measured = writer.families.iter().find_map(|family| selectivities.get(family)?.at(time_us));
            measured.or(writer.first).map(|selectivity| (selectivity * writer.input).round() as u64)
        };
        let (mut written, mut is_last) = (0u64, false);
        for extent in &writer.extents {
            let (fact, time_us) = (&extent.allocated.fact, extent.allocated.moment.received_us);
            let block_bytes = writer.block_bytes.or_else(|| full.at(time_us)).unwrap_or(DEFAULT_BLOCK_BYTES);
            let room = block_bytes.saturating_mul(fact.data_units.unwrap_or(1).into());
            let bytes = output_at(time_us).map_or(room, |output| rest(output, written).min(room));
            volumes.blocks.insert(fact.block, Estimate { bytes, left_us: extent.left_us });
            let actual = extent.written.map(|(bytes, _)| bytes).or(extent.left_us.map(|_| room)).unwrap_or(bytes);
            (written, is_last) = (written.saturating_add(actual), actual < room);
        }
        if let (Some((job, attempt, replicas)), Some(output)) = (writer.announce, output_at(i64::MAX))
            && output > written
            && !is_last
        {
            volumes.expected.push(Expected { job, attempt, bytes: output - written, replicas });
        }
    }
    for (family, timeline) in selectivities {
        if let (Family::Recurring(series), Some(latest)) = (family, timeline.at(i64::MAX)) {
            volumes.series.insert(series, latest);
        }
    }
    volumes
}

/// What is left of `output` for a writer that has just asked for another block.
fn rest(output: u64, written: u64) -> u64 {
    match output.checked_sub(written) {
        Some(left @ 1..) => left,
        _ => (written - output).max((output as f64 * LEAST_OUTRUN) as u64).max(1),
    }
}

impl Extent<'_> {
    fn is_short(&self) -> bool {
        self.written.is_some_and(|(bytes, _)| bytes % MIB != 0)
    }

    fn as_full_block(&self) -> Option<(i64, u64)> {
        let ((bytes, known_us), left_us) =
            (self.written.filter(|(bytes, _)| *bytes > 0 && !self.is_short())?, self.left_us?);
        Some((known_us.max(left_us), bytes / u64::from(self.allocated.fact.data_units.unwrap_or(1).max(1))))
    }
}

fn selectivities<'a>(writers: &[Writer<'a>]) -> BTreeMap<Family<'a>, Timeline<f64>> {
    let mut samples: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for writer in writers {
        let last = writer.extents.last().filter(|last| writer.is_complete || last.is_short());
        let Some((_, time_us)) = last.and_then(|last| last.written) else { continue };
        // A block that was abandoned has no size, and holds nothing.
        let output: f64 =
            writer.extents.iter().filter_map(|extent| extent.written).map(|(bytes, _)| bytes as f64).sum();
        for family in &writer.families {
            samples.entry(family.clone()).or_default().push((time_us, output / writer.input));
        }
    }
    samples.into_iter().map(|(family, samples)| (family, Timeline::smoothed(samples))).collect()
}

fn writers(forecaster: &Forecaster) -> Vec<Writer<'_>> {
    let mut files: BTreeMap<&str, Vec<Extent<'_>>> = BTreeMap::new();
    for allocated in forecaster.blocks.all.values().filter_map(|block| block.allocated.as_ref()) {
        let units = 0..i64::from(allocated.fact.data_units.unwrap_or(1).min(16));
        let units = units.filter_map(|unit| forecaster.blocks.get(allocated.fact.block.wrapping_add(unit))?.written());
        let written = units.reduce(|sum, unit| (sum.0.saturating_add(unit.0), sum.1.max(unit.1)));
        files.entry(&allocated.fact.path).or_default().push(Extent { allocated, written, left_us: None });
    }
    let hosts = &forecaster.hosts;
    let in_order = |extent: &Extent<'_>| (hosts.rank(extent.allocated.moment), extent.allocated.sequence);
    let (mut writers, mut of_attempts) = (Vec::new(), BTreeMap::<_, Vec<Extent<'_>>>::new());
    for mut extents in files.into_values() {
        extents.sort_by_cached_key(in_order);
        for at in 1..extents.len() {
            extents[at - 1].left_us = Some(extents[at].allocated.moment.received_us);
        }
        let fact = &extents[0].allocated.fact;
        let task = fact.job.as_deref().zip(fact.attempt.as_deref());
        if let Some(task) =
            task.filter(|(job, id)| forecaster.jobs.get(*job).is_some_and(|job| job.attempts.contains_key(*id)))
        {
            of_attempts.entry(task).or_default().extend(extents);
            continue;
        }
        // A path can be written again, and each short block ended one of its files.
        writers.extend(extents.split_inclusive(Extent::is_short).map(|extents| Writer {
            families: vec![Family::Files(&fact.family)],
            input: 1.0,
            first: fact.typical_bytes.map(|bytes| bytes as f64),
            block_bytes: None,
            is_complete: extents.last().is_some_and(|last| forecaster.blocks.closed(last.allocated, hosts).is_some()),
            extents: extents.to_vec(),
            announce: None,
        }));
    }
    for (job_id, job) in &forecaster.jobs {
        let shuffled = Shuffled::of(job);
        for (id, attempt) in &job.attempts {
            let mut extents = of_attempts.remove(&(job_id.as_str(), id.as_str())).unwrap_or_default();
            extents.sort_by_cached_key(in_order);
            writers.push(task((job_id, job), (id, attempt), &shuffled, &forecaster.series, extents));
        }
    }
    writers
}

fn task<'a>(
    (job_id, job): (&'a str, &Job),
    (id, attempt): (&'a str, &Attempt),
    shuffled: &Shuffled,
    remembered: &BTreeMap<Series, (f64, i64)>,
    extents: Vec<Extent<'a>>,
) -> Writer<'a> {
    let (input, first, will_write) = match attempt.reads {
        Some(reads) => {
            let partitions =
                shuffled.partitions.iter().take(reads.end_partition as usize).skip(reads.first_partition as usize);
            (partitions.sum(), shuffled.first_selectivity, shuffled.is_complete)
        }
        None => (
            job.inputs.of(attempt).map(|split| split.bytes).max().unwrap_or(0) as f64,
            1.0,
            job.about.reduces == Some(0),
        ),
    };
    let (have_input, state) = (input > 0.0, job.state_of(Some(attempt)));
    let is_running = !state.has_ended() && !job.about.state().has_ended();
    let are_maps = attempt.reads.is_none();
    let series = job.about.name.as_ref().map(|name| Series {
        user: job.about.user.clone(),
        name: name.replace(char::is_numeric, ""),
        are_maps,
        have_input,
    });
    let remembered = series.as_ref().and_then(|series| remembered.get(series)).map(|(selectivity, _)| *selectivity);
    Writer {
        families: [Family::Tasks { job: job_id, are_maps, have_input }]
            .into_iter()
            .chain(series.map(Family::Recurring))
            .collect(),
        input: if have_input { input } else { 1.0 },
        first: remembered.or(have_input.then_some(first)),
        block_bytes: job.about.block_bytes,
        extents,
        is_complete: state == Progress::Succeeded,
        announce: (will_write && is_running).then(|| (job_id, id, job.about.replicas.unwrap_or(DEFAULT_REPLICAS))),
    }
}

/// The reducers' inputs. Maps whose index was not seen are taken to be like the rest.
struct Shuffled {
    partitions: Vec<f64>,
    is_complete: bool,
    /// A job is first taken to write what it shuffled, uncompressed, but no more than it read.
    first_selectivity: f64,
}

impl Shuffled {
    fn of(job: &Job) -> Self {
        let indexes = job.outputs.values().filter_map(|output| output.index.as_ref());
        let by_map: BTreeMap<u32, _> = indexes.map(|index| (index.map, index)).collect();
        let maps = job.about.maps.map_or(0, |maps| maps as usize).max(by_map.len());
        let scale = maps as f64 / by_map.len().max(1) as f64;
        let mut sizes = job.sums.as_ref().map(|sums| sums.partitions(0)).unwrap_or_default();
        by_map.values().for_each(|index| index.add_to(&mut sizes));
        let partitions: Vec<f64> = sizes.into_iter().map(|bytes| scale * bytes as f64).collect();
        let raw: f64 = by_map.values().map(|index| scale * index.raw_bytes as f64).sum();
        let read = job.inputs.total_bytes(maps).filter(|bytes| *bytes > 0.0).unwrap_or(raw);
        let first_selectivity = raw.min(read) / partitions.iter().sum::<f64>().max(1.0);
        Self { partitions, is_complete: job.about.maps.is_some() && by_map.len() == maps, first_selectivity }
    }
}
