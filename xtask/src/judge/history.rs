//! What the controller held about each flow, moment by moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::shell::Run;

/// A row of `hadoopwatch flows`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Forecast {
    pub id: String,
    pub job: Option<String>,
    pub kind: String,
    pub src: Option<String>,
    pub dst: Option<String>,
    pub src_host: Option<String>,
    pub dst_host: Option<String>,
    pub local: Option<bool>,
    pub forecast_bytes: u64,
    pub observed_bytes: Option<u64>,
    pub state: String,
    pub remark: Option<String>,
}

#[derive(Deserialize)]
pub struct Change {
    pub at_us: i64,
    pub id: String,
    pub flow: Option<Forecast>,
}

pub struct History(BTreeMap<String, Vec<Change>>);

impl History {
    /// The flows that first appear in the recording after `since_us`.
    pub fn of(replayer: &Path, recording: &Path, since_us: i64) -> Result<Self> {
        let recording = fs::read_to_string(recording)?;
        // The replay is slow, and Spark's earlier applications are many events that bear on no later flow.
        let is_past = |line: &&str| {
            let received_us =
                line.strip_prefix(r#"{"received_us":"#).and_then(|rest| rest.split(',').next()?.parse().ok());
            line.contains(r#""job":"app-"#) && received_us.is_some_and(|received_us: i64| received_us < since_us)
        };
        let lines: Vec<&str> = recording.split_inclusive('\n').filter(|line| !is_past(line)).collect();
        let changes = Command::new(replayer).feed(&lines.concat())?;
        let changes: Vec<Change> = changes.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let mut history = Self::new(changes);
        history.0.retain(|_, changes| changes[0].at_us >= since_us);
        Ok(history)
    }

    pub fn new(changes: Vec<Change>) -> Self {
        let mut flows: BTreeMap<String, Vec<Change>> = BTreeMap::new();
        changes.into_iter().for_each(|change| flows.entry(change.id.clone()).or_default().push(change));
        Self(flows)
    }

    /// Every flow as it stands at the end.
    pub fn last(&self) -> impl Iterator<Item = &Forecast> {
        self.0.values().filter_map(|changes| changes.last()?.flow.as_ref())
    }

    /// Every flow as it stood just before a moment.
    pub fn at(&self, time_us: i64) -> impl Iterator<Item = &Forecast> {
        self.0.keys().filter_map(move |id| self.before(id, time_us).next()).map(|(_, flow)| flow)
    }

    /// A flow's versions before a moment, newest first, back to when it was absent or cancelled.
    pub fn before(&self, id: &str, time_us: i64) -> impl Iterator<Item = (i64, &Forecast)> {
        let changes = self.0.get(id).into_iter().flatten().rev().skip_while(move |change| change.at_us >= time_us);
        changes.map_while(|change| Some((change.at_us, change.flow.as_ref().filter(|flow| flow.state != "cancelled")?)))
    }
}
