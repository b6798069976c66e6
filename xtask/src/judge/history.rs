//! What the controller held about each flow, moment by moment.

use std::collections::BTreeMap;

use serde::Deserialize;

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

impl Forecast {
    /// A flow whose task has no host yet is neither remote nor local.
    pub fn is_remote(&self) -> bool {
        self.local == Some(false)
    }

    /// Such a row stands for a shuffle's bytes that have no reader yet, or for output that has no blocks yet.
    pub fn is_placeholder(&self) -> bool {
        self.dst.is_none() && (self.kind == "shuffle" || self.kind == "export")
    }

    pub fn has_remark(&self, remark: &str) -> bool {
        self.remark.as_deref() == Some(remark)
    }
}

/// A line of the replayer's output, which says that a flow has appeared, changed or gone.
#[derive(Deserialize)]
pub struct Change {
    pub at_us: i64,
    pub id: String,
    /// This is `None` if the flow has gone.
    pub flow: Option<Forecast>,
}

impl Change {
    /// Gives the forecast, unless it has gone or is cancelled.
    pub fn standing(&self) -> Option<&Forecast> {
        self.flow.as_ref().filter(|forecast| forecast.state != "cancelled")
    }
}

/// What the controller held about a flow from one moment until its next change.
pub struct Version<'a> {
    pub since_us: i64,
    pub forecast: &'a Forecast,
}

pub struct History {
    /// Each flow's id leads to its changes, oldest first. No list is empty.
    changes: BTreeMap<String, Vec<Change>>,
}

impl History {
    /// The changes of each flow must come oldest first.
    pub fn new(in_order: Vec<Change>) -> Self {
        let mut changes: BTreeMap<String, Vec<Change>> = BTreeMap::new();
        for change in in_order {
            changes.entry(change.id.clone()).or_default().push(change);
        }
        Self { changes }
    }

    /// Gives every flow as it stands at the end, including those that are cancelled.
    pub fn last(&self) -> impl Iterator<Item = &Forecast> {
        self.changes.values().filter_map(|changes| changes.last()?.flow.as_ref())
    }

    /// Gives the last row of every flow that there has been, including those that have gone.
    pub fn latest(&self) -> impl Iterator<Item = &Forecast> {
        self.changes.values().filter_map(|changes| changes.iter().rev().find_map(|change| change.flow.as_ref()))
    }

    /// Gives a flow's changes, oldest first.
    pub fn changes(&self, id: &str) -> &[Change] {
        self.changes.get(id).map_or(&[], Vec::as_slice)
    }

    /// Gives every flow as it stood just before a moment, except those that were cancelled then.
    pub fn at(&self, time_us: i64) -> impl Iterator<Item = &Forecast> {
        self.changes.keys().filter_map(move |id| Some(self.before(id, time_us).first()?.forecast))
    }

    /// Gives a flow's versions from before a moment, newest first.
    ///
    /// The list ends where the flow was last absent or cancelled. A forecast that was withdrawn and made again earns
    /// nothing for its first life, and one that stood withdrawn at that moment has no versions.
    pub fn before(&self, id: &str, time_us: i64) -> Vec<Version<'_>> {
        let mut versions = Vec::new();
        for change in self.changes(id).iter().rev().skip_while(|change| change.at_us >= time_us) {
            let Some(forecast) = change.standing() else { break };
            versions.push(Version { since_us: change.at_us, forecast });
        }
        versions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(at_us: i64, state: Option<&str>) -> Change {
        let flow = state.map(|state| Forecast { state: state.into(), ..Forecast::default() });
        Change { at_us, id: "x".into(), flow }
    }

    #[test]
    fn versions_reach_back_only_to_where_the_flow_was_absent_or_cancelled() {
        let history = History::new(vec![
            change(10, Some("forecast")),
            change(20, None),
            change(30, Some("forecast")),
            change(40, Some("active")),
            change(50, Some("cancelled")),
        ]);
        let times = |time_us| history.before("x", time_us).iter().map(|version| version.since_us).collect::<Vec<_>>();
        assert_eq!(times(20), [10]);
        assert!(times(30).is_empty());
        assert_eq!(times(50), [40, 30]);
        assert!(times(51).is_empty());
        assert_eq!([50, 51].map(|time_us| history.at(time_us).count()), [1, 0]);
        assert_eq!(history.last().count(), 1);
    }
}
