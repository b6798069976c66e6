//! Keeps watch on whether the NameNodes let us in, so that a refusal shows before any job needs them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hadoopwatch_proto::{Problem, stage};

use super::Probe;
use super::client::Refusal;

/// These are the times between two probes, while every NameNode answers and while one does not.
const WHILE_WELL: Duration = Duration::from_secs(60);
const WHILE_ILL: Duration = Duration::from_secs(10);
/// `status` shows only a host's latest problem, so one that lasts is said again this often.
const REPEAT: Duration = Duration::from_secs(60);

pub(super) struct Access {
    /// The next probe is due at this time.
    pub due: Instant,
    /// Blocks cannot be located, or could not after a failover.
    pub is_lacking: bool,
    /// A lookup has failed since every NameNode last answered.
    has_lookup_failed: bool,
    /// This has what was last said of each NameNode that fails, and when.
    said: BTreeMap<String, (String, Instant)>,
}

impl Access {
    pub fn new(now: Instant) -> Self {
        Self { due: now, is_lacking: false, has_lookup_failed: false, said: BTreeMap::new() }
    }

    /// The first failure after a good spell brings the probe forward, to learn whether it was only that file's.
    pub fn note_failed_lookup(&mut self, now: Instant) {
        if !self.has_lookup_failed {
            self.due = self.due.min(now + Duration::from_secs(1));
        }
        self.has_lookup_failed = true;
    }

    /// Takes the outcome of a probe of each NameNode, and gives the problems to report.
    ///
    /// A refusal always counts. A NameNode that is down counts only once a lookup has failed, since the agent may start
    /// before it, and one of a pair may be stopped.
    pub fn update(&mut self, probes: Vec<Probe>, now: Instant) -> Vec<Problem> {
        let is_well = probes.iter().all(|probe| probe.outcome.is_ok());
        self.due = now + if is_well { WHILE_WELL } else { WHILE_ILL };
        self.has_lookup_failed &= !is_well;
        self.is_lacking = false;
        let mut problems = Vec::new();
        for Probe { url, outcome } in probes {
            let Err(error) = outcome else {
                self.said.remove(&url);
                continue;
            };
            let counts = error.is::<Refusal>() || self.has_lookup_failed;
            self.is_lacking |= counts;
            let cause = format!("cannot locate blocks{}: {error:#}", if counts { "" } else { " yet" });
            let is_said = |(said, time): &(String, Instant)| *said == cause && (!counts || now < *time + REPEAT);
            if self.said.get(&url).is_some_and(is_said) {
                continue;
            }
            self.said.insert(url.clone(), (cause.clone(), now));
            if counts {
                problems.push(Problem { stage: stage::FILE.to_owned(), place: url, cause });
            } else {
                tracing::warn!("{url}: {cause}");
            }
        }
        problems
    }

    /// A lookup has worked, so a NameNode that is down is one that we can do without.
    pub fn note_good_lookup(&mut self) {
        self.has_lookup_failed = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probe(is_up: bool) -> Vec<Probe> {
        let outcome = if is_up { Ok(()) } else { Err(anyhow::anyhow!("connection refused")) };
        vec![Probe { url: "http://nn:9870".to_owned(), outcome }]
    }

    #[test]
    fn a_name_node_that_is_down_counts_from_a_failed_lookup_until_it_is_back() {
        let start = Instant::now();
        let mut access = Access::new(start);
        assert!(access.update(probe(false), start).is_empty());
        assert!(!access.is_lacking);

        access.note_failed_lookup(start);
        assert!(access.due < start + WHILE_ILL);
        assert_eq!(access.update(probe(false), start).len(), 1);
        assert!(access.update(probe(false), start + WHILE_ILL).is_empty());
        assert!(access.is_lacking);
        assert_eq!(access.update(probe(false), start + REPEAT).len(), 1);

        assert!(access.update(probe(true), start + REPEAT).is_empty());
        assert!(!access.is_lacking);
    }
}
