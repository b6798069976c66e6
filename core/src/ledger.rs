//! All that is derived from the facts and worth keeping: the jobs' plans, the blocks' writers, the history and the totals.
//!
//! The flows are divided into parts, and each part has its own totals. A job has a part for each shuffle, one for its
//! imports, one for its exports and one for the rest. What is no job's has a part for each chunk of blocks.

use std::sync::Arc;

use imbl::OrdMap;

use crate::blocks::Chunk;
use crate::fact::Writer;
use crate::history::{History, Learnt, Lesson};
use crate::hosts::HostsSeen;
use crate::ids::{BlockId, JobId};
use crate::plan::JobPlan;
use crate::tables::{SharedMap, SharedSet};
use crate::totals::Memo;
use crate::units::Micros;

/// A ledger follows one cluster, and must be given every change of it. A clone takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// A job that has only been named as a block's writer has an entry too, with an empty plan.
    pub(crate) jobs: SharedMap<JobId, Arc<JobEntry>>,
    pub(crate) chunks: OrdMap<Chunk, Arc<HdfsPart>>,
    /// This has the writer of each block that is some job's.
    pub(crate) writers: SharedMap<BlockId, Writer>,
    /// This has the blocks whose path names a task and no job, by that task's number.
    pub(crate) numbered_blocks: OrdMap<(u32, BlockId), HostsSeen>,
    /// These jobs have tasks that such a path can name.
    pub(crate) numbered_jobs: SharedSet<JobId>,
    pub(crate) history: History,
    /// The hosts' revision, and the time, when the ledger last caught up.
    pub(crate) hosts_revision: u64,
    pub(crate) caught_up: Micros,
}

impl Ledger {
    /// Makes the ledger of an empty cluster, whose estimates go on from what an earlier ledger had learnt.
    pub fn resume(learnt: impl IntoIterator<Item = Learnt>) -> Self {
        Self { history: History::resume(learnt), ..Self::default() }
    }

    pub fn learnt(&self) -> Vec<Learnt> {
        self.history.learnt()
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobEntry {
    pub plan: Arc<JobPlan>,
    /// The blocks that the job has written, in order. The first block of an erasure-coded group stands for all of it.
    pub written: Vec<BlockId>,
    /// These are in the order of the plan's shuffles.
    pub shuffles: Vec<ShufflePart>,
    pub imports: HdfsPart,
    pub exports: HdfsPart,
    /// This sums the transfers from unknown outputs, the objects, and what has been folded. Many jobs have none.
    pub rest: Option<Memo>,
}

#[derive(Clone, Debug, Default)]
pub struct ShufflePart {
    pub totals: Memo,
    /// The shuffle's revision that the totals are for.
    pub revision: u64,
}

/// Some flows to or from HDFS. They teach the history, and are estimated from it.
#[derive(Clone, Debug, Default)]
pub struct HdfsPart {
    pub totals: Memo,
    /// These are sorted.
    pub lessons: Box<[Lesson]>,
    /// The state of the hosts that the lessons were drawn in.
    pub hosts_seen: HostsSeen,
    /// When its facts last changed. None of its estimates reads the history at a later time.
    pub changed: Micros,
}
