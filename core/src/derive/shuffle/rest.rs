//! A job's flows that are in none of its shuffles: transfers from unknown outputs, and the stages that have been folded.

use std::ops::ControlFlow;

use super::unforeseen::Origin;
use crate::derive::scene::{Each, Scene};
use crate::flow::{Flow, FlowId, Remark};
use crate::ids::JobId;
use crate::job::Folded;
use crate::plan::Serving;

pub fn rest<'a>(scene: Scene<'_, 'a>, id: &'a JobId, serving: &Serving, each: &mut impl Each<'a>) -> ControlFlow<()> {
    let Some(job) = scene.cluster.job(id) else { return ControlFlow::Continue(()) };
    for (output, served) in &job.unindexed {
        let mut transfers: Vec<_> = served.unusual().collect();
        if *serving == Serving::ByPartition && !scene.lookup.observes(&served.host) {
            transfers.extend(served.logged());
        }
        let origin = Origin { job: id, map: &output.attempt, served, is_over: job.about.state.has_ended() };
        origin.flows(transfers, serving, scene.lookup, each)?;
    }
    match &job.folded {
        Some(folded) => bundles(id, folded, each),
        None => ControlFlow::Continue(()),
    }
}

/// Gives a bundle for each folded sum. Its start and its end are those of all that has been folded.
fn bundles<'a>(job: &'a JobId, folded: &'a Folded, each: &mut impl Each<'a>) -> ControlFlow<()> {
    for (part, sum) in (0..).zip(&folded.sums) {
        each(&Flow {
            count: sum.amounts.flows,
            job: Some(job),
            src_host: sum.src_host.as_ref(),
            dst_host: sum.dst_host.as_ref(),
            forecast: sum.amounts.forecast,
            observed: sum.observed(),
            state: sum.state,
            started_at: folded.span.as_ref().map(|span| *span.start()),
            ended_at: folded.span.as_ref().map(|span| *span.end()),
            remark: Some(Remark::Summed),
            ..Flow::new(FlowId::Folded { job, part, is_relayed: sum.is_relayed }, sum.kind)
        })?;
    }
    ControlFlow::Continue(())
}
