//! The JobTracker's and the TaskTrackers' logs, in Hadoop 0.20 and 1.

use hadoopwatch_proto::{Fact, Job, LoggedFetch, Progress};

use super::ids::AttemptId;
use super::messages::{Message, attempt, job};

pub(super) const JOB_TRACKER: &[Message] = &[
    // The host ends at the first colon. A clean-up borrows the id of the attempt that it follows.
    Message {
        cue: ", for tracker 'tracker_",
        pattern: r"^Adding task (?:\((\w+)\) ?)?'(attempt_\w+)' to tip \w+, for tracker 'tracker_([^:']+)",
        facts: |part, _| match part.get(1).map(|role| role.as_str()) {
            None | Some("MAP" | "REDUCE") => attempt(&part[2], Progress::Running, Some(&part[3])),
            Some("cleanup" | "TASK_CLEANUP") => attempt(&part[2], Progress::Killed, None),
            Some(_) => Some(Vec::new()),
        },
    },
    Message {
        cue: "' has completed task_",
        pattern: r"^Task '(attempt_\w+)' has completed \w+ successfully",
        facts: |part, _| attempt(&part[1], Progress::Succeeded, None),
    },
    Message {
        cue: "Error from attempt_",
        pattern: r"^Error from (attempt_\w+)",
        facts: |part, _| attempt(&part[1], Progress::Failed, None),
    },
    Message {
        cue: " ... killing it",
        pattern: r"^Too many fetch-failures for output of task: (attempt_\w+)",
        facts: |part, _| attempt(&part[1], Progress::Failed, None),
    },
    Message {
        cue: " has completed successfully.",
        pattern: r"^Job (job_\w+) has completed successfully",
        facts: |part, _| job(&part[1], Job { state: Progress::Succeeded.into(), ..Job::default() }),
    },
    // `JobInProgress.terminate` says this of a failed job too, in 0.20 and 1.2. One of the next two lines comes before
    // it then, and the controller keeps the greater state.
    Message {
        cue: "Killing job '",
        pattern: r"^Killing job '(job_\w+)'",
        facts: |part, _| job(&part[1], Job { state: Progress::Killed.into(), ..Job::default() }),
    },
    // Too many of its tasks have failed (`JobInProgress.failedTask`). Spark's `SparkHadoopWriter` has the same words
    // with a full stop, and means a job of its own making.
    Message {
        cue: "Aborting job job_",
        pattern: r"^Aborting job (job_\w+)(\.)?",
        facts: |part, _| if part.get(2).is_some() { Some(Vec::new()) } else { failed(&part[1]) },
    },
    // It could not be set up, or has passed a limit (`JobTracker.failJob`).
    Message { cue: "Failing job job_", pattern: r"^Failing job (job_\w+)", facts: |part, _| failed(&part[1]) },
];

fn failed(id: &str) -> Option<Vec<Fact>> {
    job(id, Job { state: Progress::Failed.into(), ..Job::default() })
}

/// The line is also written for a fetch that failed, with the bytes that were sent.
pub(super) const TASK_TRACKER: &[Message] = &[Message {
    cue: "op: MAPRED_SHUFFLE",
    pattern: r"^src: \S+, dest: /?(\S+):\d+, bytes: (\d+), op: MAPRED_SHUFFLE, cliID: (attempt_\w+)",
    facts: |part, log| {
        let (id, bytes) = (AttemptId::parse(&part[3])?, part[2].parse().ok()?);
        Some(vec![Fact::LoggedFetch(LoggedFetch {
            job: id.job,
            attempt: id.text,
            peer: part[1].to_owned(),
            bytes,
            line: log.line,
        })])
    },
}];
