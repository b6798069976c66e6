//! Gathers allocated blocks by who writes them, and draws the lessons of those writers that have finished.
//!
//! A writer is a task's attempt, or one file of any other client. Its output is expected to be its input times the
//! selectivity of earlier writers like it. A writer with no known input counts that as 1, so its selectivity is a size.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::blocks::{Allocated, GROUP, Written};
use crate::derive::scene::Scene;
use crate::fact::{Progress, Read, TaskInPath};
use crate::history::{Lesson, Phase, Sample, Topic};
use crate::ids::{AttemptId, BlockId, FilePath, JobId, PoolId, ShuffleId};
use crate::job::{Attempt, Job};
use crate::plan::JobPlan;
use crate::tables::Digest;
use crate::units::{Bytes, Micros};

/// Block sizes are multiples of this, so a block of any other size was its file's last.
const BLOCK_SIZE_UNIT: Bytes = Bytes::mib(1);

/// One allocation in a file: a block, or an erasure-coded group.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub id: BlockId,
    pub allocated: &'a Allocated,
    /// This has the data of all of a group's blocks.
    pub written: Option<Written>,
    /// When the writer went on to the file's next block.
    pub left: Option<Micros>,
}

pub struct Writer<'a> {
    /// This is `None` for a client that is no known task.
    pub task: Option<Task<'a>>,
    /// What the history knows of writers like this one.
    pub topic: Option<Topic>,
    pub input: f64,
    /// This is the selectivity until one has been seen. With none, every block is taken to be full.
    pub first_selectivity: Option<f64>,
    pub block_bytes: Option<Bytes>,
    /// These are in the order of their allocation.
    pub extents: Vec<Extent<'a>>,
    /// It will write no more.
    is_complete: bool,
    /// A file's blocks can be in several parts of the ledger, and only the part with the first one learns from the file.
    teaches: bool,
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub attempt: &'a AttemptId,
    pub phase: Phase,
    /// The attempt is not over, will write to HDFS, and all of its input is known.
    pub is_announced: bool,
}

impl Extent<'_> {
    pub fn data_units(&self) -> u64 {
        self.allocated.fact.data_units.unwrap_or(1).into()
    }

    fn is_short(&self) -> bool {
        self.written.is_some_and(|written| written.bytes.0 % BLOCK_SIZE_UNIT.0 != 0)
    }

    /// A block that its writer has left behind was full, and so shows the block size.
    fn as_full_block(&self) -> Option<Sample> {
        let written = self.written.filter(|written| !written.bytes.is_zero() && !self.is_short())?;
        let bytes = written.bytes.0 / self.data_units().max(1);
        Some(Sample { time: written.known.max(self.left?), value: bytes as f64 })
    }
}

impl Writer<'_> {
    /// Gives the selectivity that the writer turned out to have, once it has finished.
    pub fn selectivity(&self) -> Option<Sample> {
        let last = self.extents.last().filter(|last| self.is_complete || last.is_short())?;
        // A block that was abandoned has no size, and holds nothing.
        let output: f64 = self.extents.iter().filter_map(|extent| Some(extent.written?.bytes.as_f64())).sum();
        Some(Sample { time: last.written?.known, value: output / self.input })
    }
}

/// Gives what some writers teach about later ones.
pub fn lessons(writers: &[Writer<'_>]) -> Vec<Lesson> {
    let mut lessons = Vec::new();
    for writer in writers.iter().filter(|writer| writer.teaches) {
        for sample in writer.extents.iter().filter_map(Extent::as_full_block) {
            lessons.push(Lesson { topic: Topic::FullBlock, sample });
        }
        if let (Some(topic), Some(sample)) = (&writer.topic, writer.selectivity()) {
            lessons.push(Lesson { topic: topic.clone(), sample });
        }
    }
    lessons
}

/// Finds the writers of some blocks, which are sorted. With their `owner`, that includes its attempts that have none yet.
pub fn of_blocks<'a>(
    scene: Scene<'_, 'a>,
    blocks: &[BlockId],
    owner: Option<(&'a JobId, &'a JobPlan)>,
) -> Vec<Writer<'a>> {
    let job = owner.and_then(|(id, _)| scene.cluster.job(id));
    let mut writers = Vec::new();
    let mut by_attempt: FxHashMap<&AttemptId, Vec<Extent<'a>>> = FxHashMap::default();
    let mut files: FxHashSet<(PoolId, &FilePath)> = FxHashSet::default();
    for id in blocks {
        let Some(allocated) = scene.cluster.blocks.get(*id).and_then(|block| block.allocated.as_ref()) else {
            continue;
        };
        let path = &allocated.fact.path;
        if !files.insert((id.pool, path)) {
            continue;
        }
        let extents = extents_of(scene, id.pool, path);
        let Some(first) = extents.first() else { continue };
        let is_hives = matches!(first.allocated.fact.task, Some(TaskInPath::Try { .. }));
        let found = if is_hives { scene.ledger.writers.get(&first.id) } else { None };
        let named = found.unwrap_or(&first.allocated.fact.writer);
        let is_known = |id: &&AttemptId| job.and_then(|job| job.attempts.get(*id)).is_some_and(Attempt::is_logged);
        match named.attempt.as_ref().filter(is_known).filter(|_| named.job.as_ref() == owner.map(|(id, _)| id)) {
            Some(attempt) => by_attempt.entry(attempt).or_default().extend(extents),
            None => add_client(scene, &extents, blocks.binary_search(&first.id).is_ok(), &mut writers),
        }
    }
    if let (Some(job), Some((_, plan))) = (job, owner) {
        add_tasks(scene, job, plan, by_attempt, &mut writers);
    }
    writers
}

/// Lists a path's extents in one pool, in the order of their allocation.
fn extents_of<'a>(scene: Scene<'_, 'a>, pool: PoolId, path: &FilePath) -> Vec<Extent<'a>> {
    let blocks = &scene.cluster.blocks;
    let mut extents = Vec::new();
    for id in blocks.of_file(path).iter().filter(|id| id.pool == pool) {
        let Some(allocated) = blocks.get(*id).and_then(|block| block.allocated.as_deref()) else { continue };
        let units = 0..i64::from(allocated.fact.data_units.unwrap_or(1)).min(GROUP);
        let units = units.filter_map(|unit| blocks.get(id.with_number(id.number.wrapping_add(unit)))?.written());
        let written =
            units.reduce(|sum, unit| Written { bytes: sum.bytes + unit.bytes, known: sum.known.max(unit.known) });
        extents.push(Extent { id: *id, allocated, written, left: None });
    }
    sort_by_allocation(scene, &mut extents);
    for at in 1..extents.len() {
        extents[at - 1].left = Some(extents[at].allocated.moment.received);
    }
    extents
}

fn sort_by_allocation(scene: Scene<'_, '_>, extents: &mut [Extent<'_>]) {
    extents.sort_by_cached_key(|extent| (scene.lookup.rank(&extent.allocated.moment), extent.allocated.sequence));
}

/// Adds the writers of one path. A path can be written again, and each short block ended one of its files.
fn add_client<'a>(scene: Scene<'_, 'a>, extents: &[Extent<'a>], teaches: bool, writers: &mut Vec<Writer<'a>>) {
    let first = &extents[0].allocated.fact;
    let topic = Topic::Files(Digest::of(&first.family));
    for extents in extents.split_inclusive(Extent::is_short) {
        let closed = extents.last().and_then(|last| scene.cluster.blocks.closed(last.id, last.allocated, scene.lookup));
        writers.push(Writer {
            task: None,
            topic: Some(topic.clone()),
            input: 1.0,
            first_selectivity: first.typical.map(Bytes::as_f64),
            block_bytes: None,
            extents: extents.to_vec(),
            is_complete: closed.is_some(),
            teaches,
        });
    }
}

/// Adds a writer for each of a job's attempts that has blocks, or is known to be going to write some.
fn add_tasks<'a>(
    scene: Scene<'_, 'a>,
    job: &'a Job,
    plan: &JobPlan,
    mut by_attempt: FxHashMap<&AttemptId, Vec<Extent<'a>>>,
    writers: &mut Vec<Writer<'a>>,
) {
    let mut inputs = TaskInputs { job, plan, shuffled: FxHashMap::default() };
    let mut topics: FxHashMap<Phase, Option<Topic>> = FxHashMap::default();
    for (id, attempt) in job.attempts.iter().filter(|(_, attempt)| attempt.is_logged()) {
        let state = job.state_of(attempt);
        let is_running = !state.has_ended() && !job.about.state.has_ended();
        let is_announced = is_running && inputs.is_whole_and_bound_for_hdfs(attempt);
        let extents = if by_attempt.is_empty() { None } else { by_attempt.remove(id) };
        if extents.is_none() && !is_announced {
            continue;
        }
        let mut extents = extents.unwrap_or_default();
        sort_by_allocation(scene, &mut extents);
        let TaskInput { bytes, first_selectivity } = inputs.of(attempt);
        let phase = Phase { are_maps: attempt.reads.is_empty(), have_input: bytes > 0.0 };
        writers.push(Writer {
            task: Some(Task { attempt: id, phase, is_announced }),
            topic: topics.entry(phase).or_insert_with(|| series_of(job, phase)).clone(),
            input: if phase.have_input { bytes } else { 1.0 },
            first_selectivity: phase.have_input.then_some(first_selectivity),
            block_bytes: job.about.block_bytes,
            extents,
            is_complete: state == Progress::Succeeded,
            teaches: true,
        });
    }
}

fn series_of(job: &Job, phase: Phase) -> Option<Topic> {
    let name = job.about.name.as_ref()?.replace(char::is_numeric, "");
    Some(Topic::Recurring(Digest::of((&job.about.user, name)), phase))
}

/// Works out how much each of a job's attempts reads.
struct TaskInputs<'j> {
    job: &'j Job,
    plan: &'j JobPlan,
    shuffled: FxHashMap<ShuffleId, Shuffled>,
}

struct TaskInput {
    bytes: f64,
    first_selectivity: f64,
}

/// What a shuffle will hold. Maps whose index has not been seen are taken to be like the rest.
#[derive(Default)]
struct Shuffled {
    partitions: Vec<f64>,
    /// A job is first taken to write what it has shuffled, uncompressed, but no more than it has read.
    first_selectivity: f64,
}

impl TaskInputs<'_> {
    /// A reducer's input is whole once every map is in. A map writes to HDFS only in a job with no reducers.
    fn is_whole_and_bound_for_hdfs(&self, attempt: &Attempt) -> bool {
        if attempt.reads.is_empty() {
            return self.job.about.reduces == Some(0);
        }
        let maps_seen = |read: &Read| self.plan.shuffle(read.shuffle).map_or(0, |plan| plan.outputs.maps_seen);
        self.job.about.maps.is_some_and(|maps| attempt.reads.iter().all(|read| maps_seen(read) >= maps))
    }

    fn of(&mut self, attempt: &Attempt) -> TaskInput {
        let Some(first) = attempt.reads.first() else {
            let splits = self.job.inputs.splits_of(attempt);
            let is_copying = splits.clone().any(|split| split.is_copy_listing());
            let bytes = if is_copying { None } else { splits.map(|split| split.bytes).max() };
            return TaskInput { bytes: bytes.unwrap_or_default().as_f64(), first_selectivity: 1.0 };
        };
        let mut bytes = 0.0;
        for read in &attempt.reads {
            let partitions = self.shuffled(read.shuffle).partitions.iter();
            bytes += partitions.take(read.partitions.end as usize).skip(read.partitions.start as usize).sum::<f64>();
        }
        TaskInput { bytes, first_selectivity: self.shuffled(first.shuffle).first_selectivity }
    }

    fn shuffled(&mut self, id: ShuffleId) -> &Shuffled {
        let Self { job, plan, shuffled } = self;
        shuffled.entry(id).or_insert_with(|| {
            let (Some(plan), Some(shuffle)) = (plan.shuffle(id), job.shuffles.get(&id)) else {
                return Shuffled::default();
            };
            let outputs = &plan.outputs;
            let maps = outputs.maps.unwrap_or(0).max(outputs.maps_seen);
            let scale = f64::from(maps) / f64::from(outputs.maps_seen.max(1));
            let partitions: Vec<f64> = outputs.sizes(shuffle).iter().map(|size| scale * size.as_f64()).collect();
            let raw = scale * outputs.raw.as_f64();
            let read = job.inputs.total(maps as usize).filter(|bytes| !bytes.is_zero()).map_or(raw, Bytes::as_f64);
            let first_selectivity = raw.min(read) / partitions.iter().sum::<f64>().max(1.0);
            Shuffled { partitions, first_selectivity }
        })
    }
}
