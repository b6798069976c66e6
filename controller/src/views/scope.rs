//! The part of the forecaster that a question's filters let through.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use hadoopwatch_proto::{Kind, Question};

use super::places::Places;
use crate::flow::{End, Flow, Grain};
use crate::forecast::{Forecaster, Job};
use crate::topology::Topology;

pub struct Scope<'a> {
    pub forecaster: &'a Forecaster,
    pub question: Question,
    topology: &'a Topology,
    /// The question's, under the name that it is shown by.
    host: Option<String>,
    places: OnceCell<Places<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(forecaster: &'a Forecaster, topology: &'a Topology, question: Question) -> Self {
        let host = question.host.as_ref().map(|name| forecaster.hosts().resolve(&name.to_lowercase()).to_owned());
        Self { forecaster, question, topology, host, places: OnceCell::new() }
    }

    /// One job or everything, with no topology.
    pub fn of(forecaster: &'a Forecaster, job: Option<&str>) -> Self {
        static NONE: LazyLock<Topology> = LazyLock::new(Topology::default);
        Self::new(forecaster, &NONE, Question { job: job.map(str::to_owned), ..Question::default() })
    }

    /// For a view whose rows have a state of their own, or none.
    pub fn in_any_state(&self) -> Self {
        Self::new(self.forecaster, self.topology, Question { states: Vec::new(), ..self.question.clone() })
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub(super) fn places(&self) -> &Places<'a> {
        self.places.get_or_init(|| Places::of(self.forecaster.hosts(), self.topology))
    }

    pub fn span(&self) -> Range<i64> {
        self.question.since_us.unwrap_or(i64::MIN)..self.question.until_us.unwrap_or(i64::MAX)
    }

    pub fn flows(&self, grain: Grain, each: &mut dyn FnMut(Flow<'a>)) {
        // A bundle has neither a task nor a time.
        let grain = if self.question.attempt.is_some() || self.has_span() { Grain::Flows } else { grain };
        match self.narrows_flows() {
            true => self.whole_jobs(grain, &mut |flow| {
                if self.admits(&flow) {
                    each(flow);
                }
            }),
            false => self.whole_jobs(grain, each),
        }
    }

    /// All flows of the jobs that pass, whatever the other filters say.
    pub fn whole_jobs(&self, grain: Grain, each: &mut dyn FnMut(Flow<'a>)) {
        self.forecaster.flows_where(grain, &|job| self.admits_job(job), each);
    }

    /// The jobs that pass, and have a flow that does if there are filters for flows.
    pub fn jobs(&self) -> Vec<(&'a str, &'a Job)> {
        let mut with_flows = HashSet::new();
        if self.narrows_flows() {
            self.flows(Grain::Bundles, &mut |flow| with_flows.extend(flow.job));
        }
        let jobs = self.forecaster.jobs().iter().map(|(id, job)| (id.as_str(), &**job));
        jobs.filter(|(id, _)| self.admits_job(Some(id)) && (!self.narrows_flows() || with_flows.contains(id))).collect()
    }

    pub fn narrows_jobs(&self) -> bool {
        let Question { job, user, queue, job_states, .. } = &self.question;
        job.is_some() || user.is_some() || queue.is_some() || !job_states.is_empty()
    }

    pub fn admits_job(&self, id: Option<&str>) -> bool {
        let Question { job, user, queue, job_states, .. } = &self.question;
        let is_wanted = |(id, known): (&String, &std::sync::Arc<Job>)| {
            job.as_ref().is_none_or(|wanted| wanted == id)
                && (user.is_none() || *user == known.about.user)
                && queue.as_ref().is_none_or(|wanted| known.queue() == Some(wanted.trim_start_matches("root.")))
                && (job_states.is_empty() || job_states.contains(&known.about.state))
        };
        !self.narrows_jobs() || id.and_then(|id| self.forecaster.jobs().get_key_value(id)).is_some_and(is_wanted)
    }

    pub fn admits_host(&self, host: &str) -> bool {
        // Hadoop's racks begin with a slash, which is easily left out.
        let is_in = |wanted: &str| {
            self.places().rack(host).is_some_and(|rack| rack.trim_matches('/') == wanted.trim_matches('/'))
        };
        self.host().is_none_or(|wanted| wanted == host) && self.question.rack.as_deref().is_none_or(is_in)
    }

    pub fn admits_route(&self, kind: Kind, hosts: [Option<&str>; 2]) -> bool {
        let Question { kinds, host, rack, .. } = &self.question;
        (kinds.is_empty() || kinds.contains(&kind.into()))
            && (host.is_none() && rack.is_none() || hosts.into_iter().flatten().any(|host| self.admits_host(host)))
    }

    /// By all but its job.
    pub fn admits(&self, flow: &Flow<'_>) -> bool {
        let Question { states, attempt, .. } = &self.question;
        let has_end = |wanted: &str| {
            [flow.src, flow.dst]
                .into_iter()
                .flatten()
                .any(|end| matches!(end, End::Attempt(id) if id == wanted || id.rsplit('/').next() == Some(wanted)))
        };
        self.admits_route(flow.kind, [flow.src_host.as_deref(), flow.dst_host.as_deref()])
            && (states.is_empty() || states.contains(&flow.state.into()))
            && attempt.as_deref().is_none_or(has_end)
            && (!self.has_span() || self.span().contains(&self.time_us(flow)))
    }

    /// A flow with no time of its own has its job's last.
    pub fn time_us(&self, flow: &Flow<'_>) -> i64 {
        let of_job = || Some(self.forecaster.jobs().get(flow.job?)?.touched_us());
        flow.time_us().or_else(of_job).unwrap_or(self.forecaster.now_us())
    }

    fn has_span(&self) -> bool {
        self.span() != (i64::MIN..i64::MAX)
    }

    fn narrows_flows(&self) -> bool {
        let Question { kinds, states, attempt, host, rack, .. } = &self.question;
        !kinds.is_empty()
            || !states.is_empty()
            || attempt.is_some()
            || host.is_some()
            || rack.is_some()
            || self.has_span()
    }
}
