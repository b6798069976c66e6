//! The parts into which all flows are divided. Each flow is in exactly one.

use std::ops::ControlFlow;

use super::hdfs::{imports, pipelines};
use super::scene::{Each, Grain, Scene};
use super::shuffle;
use crate::blocks::Chunk;
use crate::flow::{Flow, Remark, State};
use crate::hosts::Lookup;
use crate::ids::{JobId, ShuffleId};
use crate::ledger::JobEntry;
use crate::plan::ShufflePlan;
use crate::units::Micros;

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Shuffle(&'a JobId, ShuffleId, &'a ShufflePlan),
    /// This has a job's transfers from unknown outputs, and its folded stages.
    Rest(&'a JobId, &'a JobEntry),
    Imports(&'a JobId, &'a JobEntry),
    Exports(&'a JobId, &'a JobEntry),
    /// This has the flows of some blocks that are no job's.
    Unowned(Chunk),
}

impl<'a> Part<'a> {
    /// Gives the job whose plan alone the flows follow from. Exports follow from their blocks, whatever the job's times.
    fn job(self) -> Option<&'a JobId> {
        match self {
            Self::Shuffle(job, ..) | Self::Imports(job, _) => Some(job),
            Self::Rest(..) | Self::Exports(..) | Self::Unowned(_) => None,
        }
    }

    pub fn flows(self, scene: Scene<'_, 'a>, grain: Grain, each: &mut impl Each<'a>) -> ControlFlow<()> {
        let job_ended = self.job().and_then(|job| scene.ledger.jobs.get(job)?.plan.ended_unheard);
        // What a failed host was to send is given up, as in section III-A of the paper, until its agent comes back.
        let each = &mut |flow: &Flow<'a>| {
            if flow.state.is_open() && flow.src_host.is_some_and(|host| scene.lookup.is_lost(host)) {
                return each(&Flow { state: State::Cancelled, observed: None, remark: Some(Remark::Silent), ..*flow });
            }
            // A flow with no times of its own goes by its forecast's, and that of an old job's files is long after it ran.
            if job_ended.is_some() && flow.state == State::Done && flow.started_at.or(flow.ended_at).is_none() {
                return each(&Flow { ended_at: job_ended, is_end_scanned: true, ..*flow });
            }
            each(flow)
        };
        match self {
            Self::Shuffle(job, id, plan) => shuffle::flows(scene, job, id, plan, grain, each),
            Self::Rest(job, entry) => shuffle::rest(scene, job, &entry.plan.serving, each),
            Self::Imports(job, entry) => imports::of_job(scene, job, &entry.plan, each),
            Self::Exports(job, entry) => pipelines::of_job(scene, job, entry, each),
            Self::Unowned(chunk) => {
                let each = &mut |flow: &Flow<'a>| each(&Flow { is_counted: is_counted(flow, scene.lookup), ..*flow });
                imports::unowned(scene, chunk, each)?;
                pipelines::unowned(scene, chunk, each)
            }
        }
    }
}

/// Tells whether the host of a flow's client was counting its connections at the time.
fn is_counted(flow: &Flow<'_>, lookup: &Lookup<'_>) -> bool {
    let client = flow.kind.client(flow.src_host, flow.dst_host).filter(|_| !flow.is_relayed());
    // A hop that is under way has no time yet, unless its writer's host was known in advance.
    client.is_some_and(|client| lookup.counts_closes_at(client, flow.time().unwrap_or(Micros::MAX)))
}
