//! Pairs the wire's flows with the forecasts, and scores them. docs/accuracy.md has the definitions.

use std::collections::BTreeSet;

use super::history::{Forecast, History};
use super::{Subject, WireFlow};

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
}

impl Judged {
    pub fn wire_bytes(&self) -> u64 {
        self.wire.as_ref().map_or(0, |wire| wire.bytes)
    }
}

pub fn against(mut wire: Vec<WireFlow>, history: &History) -> Vec<Judged> {
    // Of several tries at one flow, the first whole one is the flow, and the others are refetches.
    wire.sort_by_key(|flow| (!flow.is_whole, flow.first_us));
    let mut paired = BTreeSet::new();
    let mut judged = Vec::new();
    for flow in &wire {
        let mut rows = history.last().filter(|row| describes(row, flow)).peekable();
        let is_known = rows.peek().is_some();
        let row = rows
            .filter(|row| !paired.contains(&row.id))
            .min_by_key(|row| row.observed_bytes.map(|seen| seen.abs_diff(flow.bytes)));
        paired.extend(row.map(|row| row.id.clone()));
        let apart = match row {
            None if is_known => Some("refetched"),
            Some(row) if row.state == "cancelled" && !flow.is_whole => Some("of killed attempts"),
            _ => None,
        };
        judged.push(ran(flow, row, apart, history));
    }
    let idle = history.last().filter(|row| row.local == Some(false) && !paired.contains(&row.id));
    judged.extend(idle.map(|row| Judged {
        kind: row.kind.clone(),
        apart: (row.state == "cancelled").then_some("of killed attempts"),
        wire: None,
        row: Some(row.clone()),
        forecast_bytes: row.forecast_bytes,
        lead_us: None,
    }));
    judged
}

fn describes(row: &Forecast, flow: &WireFlow) -> bool {
    let names_it = match &flow.subject {
        Subject::Partition { map, partition } => {
            row.src.as_ref() == Some(map)
                && row.dst.as_ref().is_some_and(|dst| dst.contains(&format!("_r_{partition:06}_")))
        }
    };
    names_it && row.dst_host.as_ref() == Some(&flow.dst_host)
}

fn ran(flow: &WireFlow, row: Option<&Forecast>, apart: Option<&'static str>, history: &History) -> Judged {
    let held = || history.before(row.map_or("", |row| &row.id), flow.first_us);
    let is_right = |(_, held): &(i64, &Forecast)| {
        (held.src_host.as_ref(), held.dst_host.as_ref()) == (Some(&flow.src_host), Some(&flow.dst_host))
            && held.forecast_bytes.abs_diff(flow.bytes) <= flow.bytes / 10
    };
    Judged {
        kind: "shuffle".to_owned(),
        apart,
        wire: Some(flow.clone()),
        row: row.cloned(),
        forecast_bytes: held().next().map_or(0, |(_, held)| held.forecast_bytes),
        lead_us: held().take_while(is_right).last().map(|(since_us, _)| flow.first_us - since_us),
    }
}

#[derive(Debug, Default)]
pub struct Score {
    /// Flows that ran.
    pub flows: u64,
    /// Of those, the ones with any forecast before their first packet, and their bytes.
    pub foreseen: u64,
    pub foreseen_bytes: u64,
    pub wire_bytes: u64,
    pub forecast_bytes: u64,
    error_bytes: u64,
    early_bytes: u64,
    /// Of the flows that were forecast in advance, in rising order.
    pub leads_us: Vec<i64>,
}

impl Score {
    pub fn of<'a>(flows: impl IntoIterator<Item = &'a Judged>) -> Self {
        let mut score = Self::default();
        for flow in flows {
            let (bytes, is_foreseen) = (flow.wire_bytes(), flow.wire.is_some() && flow.forecast_bytes > 0);
            score.flows += u64::from(flow.wire.is_some());
            score.foreseen += u64::from(is_foreseen);
            score.foreseen_bytes += if is_foreseen { bytes } else { 0 };
            score.wire_bytes += bytes;
            score.forecast_bytes += flow.forecast_bytes;
            score.error_bytes += flow.forecast_bytes.abs_diff(bytes);
            score.early_bytes += flow.lead_us.map_or(0, |_| bytes);
            score.leads_us.extend(flow.lead_us);
        }
        score.leads_us.sort_unstable();
        score
    }

    /// Not a number when no flow ran, which passes no comparison.
    pub fn volume_error(&self) -> f64 {
        self.error_bytes as f64 / self.wire_bytes as f64
    }

    pub fn in_advance(&self) -> f64 {
        self.leads_us.len() as f64 / self.flows as f64
    }

    pub fn in_advance_by_bytes(&self) -> f64 {
        self.early_bytes as f64 / self.wire_bytes as f64
    }

    /// By nearest rank.
    pub fn lead_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (quantile * self.leads_us.len() as f64).ceil() as usize;
        self.leads_us.get(rank.saturating_sub(1)).map(|lead| *lead as f64 / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::history::Change;

    fn forecast(at_us: i64, map: &str, dst_host: Option<&str>, forecast_bytes: u64) -> Change {
        let flow = Forecast {
            id: map.into(),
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
        let judged = against([&wire[..], &[sent("good", 40, 8)]].concat(), &history);
        let (apart, rest): (Vec<_>, Vec<_>) = judged.iter().partition(|flow| flow.apart.is_some());
        assert_eq!(Score::of(apart).wire_bytes, 8);
        let score = Score::of(rest);
        assert_eq!((score.flows, score.foreseen, &score.leads_us[..]), (4, 2, &[20][..]));
        assert_eq!(score.error_bytes, 5 + 100 + 20 + 100 + 7);
    }
}
