//! The ResourceManager's log, which has a job's end even when its ApplicationMaster died.

use hadoopwatch_proto::{Fact, Job, Progress};

use super::messages::{Message, job};

pub(super) const MESSAGES: &[Message] = &[Message {
    cue: ",finalStatus=",
    // Commas and equals signs inside a value are escaped with a backslash.
    pattern: r"appId=(\w+),name=(.*?),user=(.*?),queue=(.*?),state=.*,finalStatus=([A-Z]+)(?:.*,applicationType=([^,]*))?",
    facts: |part, _| {
        let state = match &part[5] {
            "SUCCEEDED" => Progress::Succeeded,
            "KILLED" => Progress::Killed,
            _ => Progress::Failed,
        };
        let text = |at: usize| Some(part[at].replace(r"\,", ",").replace(r"\=", "="));
        let about = Job { state: state.into(), name: text(2), user: text(3), queue: text(4), ..Job::default() };
        match part.get(6).map(|framework| framework.as_str()) {
            Some("MAPREDUCE") => job(&part[1], about),
            Some("SPARK") => Some(vec![Fact::Job(Job { job: part[1].to_owned(), ..about })]),
            _ => Some(Vec::new()),
        }
    },
}];
