//! Where a job's ApplicationMaster or driver runs, and which log is its own.

use crate::fact::{JobFact, Progress, Provenance, Report};
use crate::ids::Host;
use crate::tables::insert_sorted;

/// One run of a master is on one host, but copies of its log may be scanned as several.
const MAX_MASTER_HOSTS: usize = 8;

/// The latest run of a job's ApplicationMaster or driver whose own log has been read.
#[derive(Clone, Debug, Default)]
pub struct Master {
    generation: u32,
    /// The hosts that have that log, in order.
    pub hosts: Vec<Host>,
    /// The first log that has spoken as the job's master, in any run.
    first_log: Option<MasterLog>,
}

/// Where a log lies that speaks for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MasterLog {
    /// The framework has made the log's folder for this job, so no other job can write there.
    InJobsFolder,
    /// A Spark driver's log can lie anywhere, and names its application itself. Any program can print that line.
    SelfNamed { host: Host, folder: u32 },
}

impl MasterLog {
    pub fn of(report: &Report) -> Option<Self> {
        match (&report.provenance, report.self_named_in) {
            (Provenance::Job(_), Some(folder)) => Some(Self::SelfNamed { host: report.host.clone(), folder }),
            (Provenance::Job(_), None) => Some(Self::InJobsFolder),
            _ => None,
        }
    }
}

impl Master {
    /// A driver logs its application's id before anyone else knows it. So a log that names the application later is a copy
    /// or a forgery. This is the one rule that depends on the order of facts.
    pub fn refuses(&self, log: &MasterLog) -> bool {
        *log != MasterLog::InJobsFolder && self.first_log.as_ref().is_some_and(|first| first != log)
    }

    /// Notes the sender of a fact that only a master's log gives.
    pub fn hear(&mut self, fact: &JobFact, sender: &Host, log: Option<MasterLog>) {
        let generation = match fact {
            JobFact::About(about) => {
                // Spark's executors also say that their application runs, but know neither its name nor its queue.
                let is_described = about.state == Progress::Running && (about.name.is_some() || about.queue.is_some());
                if !is_described && about.maps.is_none() && about.generation == 0 {
                    return;
                }
                about.generation
            }
            JobFact::Attempt(attempt) if attempt.container.is_some() => attempt.generation,
            JobFact::Stage(_) => 0,
            _ => return,
        };
        if self.first_log.is_none() {
            self.first_log = log;
        }
        if generation > self.generation {
            self.generation = generation;
            self.hosts.clear();
        }
        if generation == self.generation {
            insert_sorted(&mut self.hosts, sender);
            self.hosts.truncate(MAX_MASTER_HOSTS);
        }
    }
}
