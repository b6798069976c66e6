//! Pairs the wire's flows with the forecasts. docs/accuracy.md has the definitions.

use std::collections::BTreeSet;

use super::history::{Forecast, History};
use super::{Subject, WireFlow};

const KILLED: &str = "of killed attempts";
const OVERRUN: &str = "overruns";
const NO_TASK: &str = "not by tasks";

/// A flow that ran, or was forecast, or both.
#[derive(Clone, Debug)]
pub struct Judged {
    pub kind: String,
    /// Why no file could have foretold these bytes, if so.
    pub apart: Option<&'static str>,
    pub wire: Option<WireFlow>,
    /// The controller's last word on it.
    pub row: Option<Forecast>,
    /// The last forecast before the first packet.
    pub forecast_bytes: u64,
    /// From when the hosts were right and the volume within a tenth, to the first packet.
    pub lead_us: Option<i64>,
    /// The same, whichever source was named.
    pub sourceless_lead_us: Option<i64>,
}

impl Judged {
    pub fn wire_bytes(&self) -> u64 {
        self.wire.as_ref().map_or(0, |wire| wire.bytes)
    }
}

pub fn pair(mut wire: Vec<WireFlow>, history: &History) -> Vec<Judged> {
    // Of several tries at one flow, the first whole one is the flow, and the others are refetches.
    wire.sort_by_key(|flow| (!flow.is_whole, flow.first_us));
    let mut paired = BTreeSet::new();
    let mut judged = Vec::new();
    for flow in &wire {
        let mut rows = history.last().filter(|row| describes(row, flow)).peekable();
        let is_known = rows.peek().is_some();
        let free = rows.filter(|row| !paired.contains(&row.id));
        let row = free.min_by_key(|row| row.observed_bytes.map_or(u64::MAX, |seen| seen.abs_diff(flow.bytes)));
        paired.extend(row.map(|row| row.id.clone()));
        let apart = match &flow.subject {
            Subject::Read { client, .. } | Subject::Write { client, .. } if !client.contains("attempt_") => {
                Some(NO_TASK)
            }
            _ if is_known && row.is_none() => Some("refetched"),
            _ if !flow.is_whole && row.is_some_and(|row| row.state == "cancelled") => Some(KILLED),
            Subject::Read { .. } if !flow.is_whole => Some(OVERRUN),
            _ => None,
        };
        judged.push(ran(flow, row, apart, history));
    }
    let idle =
        history.last().filter(|row| row.local == Some(false) && row.forecast_bytes > 0 && !paired.contains(&row.id));
    judged.extend(idle.map(|row| Judged {
        kind: row.kind.clone(),
        apart: match row.remark.as_deref() {
            Some("overrun") => Some(OVERRUN),
            _ if row.kind == "export" && row.src.is_none() => Some(NO_TASK),
            _ => (row.state == "cancelled").then_some(KILLED),
        },
        wire: None,
        row: Some(row.clone()),
        forecast_bytes: row.forecast_bytes,
        lead_us: None,
        sourceless_lead_us: None,
    }));
    judged
}

fn describes(row: &Forecast, flow: &WireFlow) -> bool {
    let is_block = |end: &Option<String>, block: &i64| end.as_ref() == Some(&format!("blk_{block}"));
    let names_it = || match &flow.subject {
        Subject::Partition { map, partition } => {
            row.src.as_ref() == Some(map)
                && row.dst.as_ref().is_some_and(|dst| dst.contains(&format!("_r_{partition:06}_")))
        }
        Subject::Range { map, reader } => (row.src.as_ref(), row.dst.as_ref()) == (Some(map), Some(reader)),
        Subject::Read { block, client } => {
            is_block(&row.src, block) && row.dst.as_ref().is_some_and(|map| client.contains(&format!("{map}_")))
        }
        Subject::Write { block, .. } | Subject::Copy { block } => is_block(&row.dst, block),
    };
    row.kind == flow.subject.kind() && row.dst_host.as_ref() == Some(&flow.dst_host) && names_it()
}

fn ran(flow: &WireFlow, row: Option<&Forecast>, apart: Option<&'static str>, history: &History) -> Judged {
    let held = || history.before(row.map_or("", |row| &row.id), flow.first_us);
    let lead_us = |needs_source: bool| {
        let is_right = |(_, held): &(i64, &Forecast)| {
            (!needs_source || held.src_host.as_ref() == Some(&flow.src_host))
                && held.dst_host.as_ref() == Some(&flow.dst_host)
                && held.forecast_bytes.abs_diff(flow.bytes) <= flow.bytes / 10
        };
        held().take_while(is_right).last().map(|(since_us, _)| flow.first_us - since_us)
    };
    Judged {
        kind: flow.subject.kind().to_owned(),
        apart,
        wire: Some(flow.clone()),
        row: row.cloned(),
        forecast_bytes: held().next().map_or(0, |(_, held)| held.forecast_bytes),
        lead_us: lead_us(true),
        sourceless_lead_us: lead_us(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::Score;
    use crate::judge::history::Change;

    fn forecast(at_us: i64, map: &str, dst_host: Option<&str>, forecast_bytes: u64) -> Change {
        let flow = Forecast {
            id: map.into(),
            kind: "shuffle".into(),
            src: Some(map.into()),
            dst: Some("attempt_1_1_r_000000_0".into()),
            src_host: Some("a".into()),
            dst_host: dst_host.map(Into::into),
            local: dst_host.map(|_| false),
            forecast_bytes,
            ..Forecast::default()
        };
        Change { at_us, id: map.into(), flow: Some(flow) }
    }

    fn sent(map: &str, first_us: i64, bytes: u64) -> WireFlow {
        let subject = Subject::Partition { map: map.into(), partition: 0 };
        WireFlow { subject, src_host: "a".into(), dst_host: "b".into(), bytes, is_whole: bytes == 100, first_us }
    }

    #[test]
    fn late_wrong_missing_and_idle_forecasts_all_cost() {
        let history = History::new(vec![
            forecast(10, "good", None, 100),
            forecast(30, "good", Some("b"), 95),
            forecast(60, "good", Some("b"), 100),
            forecast(60, "late", Some("b"), 100),
            forecast(10, "wrong", Some("b"), 120),
            forecast(10, "idle", Some("b"), 7),
        ]);
        let wire = ["good", "late", "wrong", "missing"].map(|map| sent(map, 50, 100));
        let judged = pair([&wire[..], &[sent("good", 40, 8)]].concat(), &history);
        let (apart, rest): (Vec<_>, Vec<_>) = judged.iter().partition(|flow| flow.apart.is_some());
        assert_eq!(Score::of(apart).wire_bytes, 8);
        let score = Score::of(rest);
        assert_eq!((score.flows, score.foreseen, &score.leads_us[..]), (4, 2, &[20][..]));
        assert_eq!(score.error_bytes, 5 + 100 + 20 + 100 + 7);
    }
}
