//! A driver's lines about its application and its stages.

use hadoopwatch_proto::{Coalescing, Fact, Job, Progress, Stage};
use regex::Captures;

use super::log::{Log, Message};

/// A coalescing that no stage has surely taken is offered to this many.
const OFFERS: u32 = 4;
const MAX_PENDING: usize = 16;
/// Parents of a stage, and shuffles in a coalescing.
const MAX_INPUTS: usize = 256;

#[derive(Default)]
pub(super) struct Driver {
    /// What was said before the application had an id.
    about: Job,
    /// The stage whose parents come next.
    final_stage: Option<u32>,
    /// These lines name no stage, and concurrent queries mix them. Each has the times that it was offered.
    pending: Vec<(Coalescing, u32)>,
    /// The parents of the stages that they were offered to.
    taken: usize,
}

pub(super) const MESSAGES: &[Message] = &[
    Message {
        cue: "Submitted application: ",
        pattern: r#""msg":"Submitted application: (.*?)","|Submitted application: (.*)"#,
        facts: |part, log| {
            // One file may hold several applications, one after another.
            (log.by_line, log.driver) = (None, Driver::default());
            log.driver.about.name = part.get(1).or(part.get(2)).map(|name| name.as_str().to_owned());
            about(log)
        },
    },
    Message { cue: "Connected to Spark cluster with app ID ", pattern: r"with app ID ([\w-]+)", facts: identified },
    Message { cue: "Submitted application application_", pattern: r"application (application_\w+)", facts: identified },
    Message {
        cue: "Push-based shuffle enabled for ",
        pattern: "",
        facts: |_, log| unsupported(log, "A push-based shuffle"),
    },
    Message {
        cue: "Starting LifecycleManager on ",
        pattern: "",
        facts: |_, log| unsupported(log, "Celeborn's shuffle"),
    },
    Message { cue: "application id used in rss: ", pattern: "", facts: |_, log| unsupported(log, "Uniffle's shuffle") },
    Message {
        cue: "SparkContext is stopping with exitCode ",
        pattern: r"with exitCode (-?\d+)",
        facts: |part, log| ended(log, if &part[1] == "0" { Progress::Succeeded } else { Progress::Failed }),
    },
    Message {
        cue: "Successfully stopped SparkContext",
        pattern: "",
        facts: |_, log| {
            let facts = ended(log, Progress::Succeeded);
            log.by_line = None;
            facts
        },
    },
    Message {
        cue: "For shuffle(",
        // 4.x loses the closing parenthesis, and before 3.2 there is no minimum.
        pattern: r"For shuffle\(([\d, ]*?)\)?, advisory target size: (\d+), actual target size (\d+)(?:, minimum partition size: (\d+))?",
        facts: |part, log| {
            let coalescing = Coalescing {
                shuffles: numbers(&part[1]),
                advisory_bytes: part[2].parse().ok()?,
                target_bytes: part[3].parse().ok()?,
                least_bytes: part.get(4).map_or(Ok(0), |bytes| bytes.as_str().parse()).ok()?,
            };
            let pending = &mut log.driver.pending;
            pending.retain(|(earlier, _)| earlier.shuffles != coalescing.shuffles);
            pending.push((coalescing, 0));
            pending.drain(..pending.len().saturating_sub(MAX_PENDING));
            Some(Vec::new())
        },
    },
    Message {
        cue: "Final stage: ",
        pattern: r"Final stage: \w+Stage (\d+)|$",
        facts: |part, log| {
            log.driver.final_stage = part.get(1).and_then(|stage| stage.as_str().parse().ok());
            Some(Vec::new())
        },
    },
    Message {
        cue: "Parents of final stage: ",
        pattern: r"Parents of final stage: \w*\(([^)]*)\)",
        facts: |part, log| {
            let Some(id) = log.driver.final_stage.take() else { return Some(Vec::new()) };
            let parents = numbers(&part[1]);
            let coalescings = log.driver.offer(parents.len());
            stage(log, Stage { stage: id, parents, has_all_parents: true, coalescings, ..Stage::default() })
        },
    },
    Message {
        cue: "Missing parents found for ",
        pattern: r"found for \w+Stage (\d+): \w*\(([^)]*)\)",
        facts: |part, log| match numbers(&part[2]) {
            parents if parents.is_empty() => Some(Vec::new()),
            parents => stage(log, Stage { stage: part[1].parse().ok()?, parents, ..Stage::default() }),
        },
    },
    Message {
        cue: " missing tasks from ",
        pattern: r"Submitting (\d+) missing tasks from \w+Stage (\d+)",
        facts: |part, log| {
            stage(log, Stage { stage: part[2].parse().ok()?, tasks: part[1].parse().ok(), ..Stage::default() })
        },
    },
    Message {
        cue: ") finished in ",
        pattern: r"(?:Result|ShuffleMap)Stage (\d+) \(.*\) finished in |$",
        facts: |part, log| match part.get(1) {
            Some(id) => stage(log, Stage { stage: id.as_str().parse().ok()?, has_ended: true, ..Stage::default() }),
            None => Some(Vec::new()),
        },
    },
];

impl Driver {
    /// The coalescings that may be those of a stage with this many parents.
    fn offer(&mut self, parents: usize) -> Vec<Coalescing> {
        if parents == 0 {
            return Vec::new();
        }
        let offered: Vec<Coalescing> = self.pending.iter().map(|(coalescing, _)| coalescing.clone()).collect();
        self.taken += parents;
        let are_all_taken = self.taken >= offered.iter().map(|coalescing| coalescing.shuffles.len()).sum();
        self.pending.iter_mut().for_each(|(_, offers)| *offers += 1);
        self.pending.retain(|(_, offers)| !are_all_taken && *offers < OFFERS);
        if self.pending.is_empty() {
            self.taken = 0;
        }
        offered
    }
}

fn numbers(list: &str) -> Vec<u32> {
    list.split([' ', ',']).filter_map(|word| word.parse().ok()).take(MAX_INPUTS).collect()
}

fn stage(log: &Log, stage: Stage) -> Option<Vec<Fact>> {
    Some(vec![Fact::Stage(Stage { job: log.job(), ..stage })])
}

/// Any YARN client logs an id, so only one that follows a name is Spark's.
fn identified(part: &Captures<'_>, log: &mut Log) -> Option<Vec<Fact>> {
    if log.driver.about.name.is_some() || !part[1].starts_with("application_") {
        log.by_line = Some(part[1].to_owned());
    }
    about(log)
}

fn unsupported(log: &mut Log, what: &str) -> Option<Vec<Fact>> {
    log.driver.about.unsupported = Some(what.to_owned());
    about(log)
}

fn about(log: &Log) -> Option<Vec<Fact>> {
    let job = Job { job: log.job(), state: Progress::Running.into(), ..log.driver.about.clone() };
    Some(Vec::from_iter((log.driver.about != Job::default()).then_some(Fact::Job(job))))
}

fn ended(log: &Log, state: Progress) -> Option<Vec<Fact>> {
    Some(vec![Fact::Job(Job { job: log.job(), state: state.into(), ..Job::default() })])
}
