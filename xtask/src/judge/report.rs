//! A verdict as Markdown tables, which read well in a terminal too.

use std::collections::BTreeSet;

use comfy_table::{CellAlignment, Table, presets};

use super::{Judged, Score, Verdict, spark};

/// Text in the first `text_columns`, and figures in the rest.
pub fn table(header: &[&str], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(text_columns).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{:.2}%", 100.0 * share) } else { "-".to_owned() }
}

pub fn millis(time_ms: Option<f64>) -> String {
    time_ms.map_or("-".to_owned(), |time| format!("{time:.*}", usize::from(time < 100.0)))
}

/// Nothing is set apart.
pub fn spark_table(verdicts: &[(&str, spark::Verdict)]) -> Table {
    let header = [
        "application",
        "remote MB",
        "tasks exact",
        "volume error",
        "bytes in advance",
        "lead p5, ms",
        "p50",
        "host pairs' error",
        "expected matrix's error",
    ];
    let row = |(name, verdict): &(&str, spark::Verdict)| {
        let score = Score::of(&verdict.flows);
        vec![
            (*name).to_owned(),
            format!("{:.1}", score.wire_bytes as f64 / 1e6),
            format!("{} of {}", verdict.exact_tasks, verdict.tasks),
            percent(score.volume_error()),
            percent(score.in_advance_by_bytes()),
            millis(score.lead_ms(0.05)),
            millis(score.lead_ms(0.5)),
            percent(verdict.pair_error),
            percent(verdict.expected_error),
        ]
    };
    table(&header, 1, verdicts.iter().map(row))
}

impl Verdict {
    /// The flows of one kind that the targets apply to.
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Judged> {
        self.flows.iter().filter(move |flow| flow.kind == kind && flow.apart.is_none())
    }

    pub fn tcp_bytes(&self) -> u64 {
        Score::of(&self.flows).wire_bytes + self.other_bytes.values().sum::<u64>()
    }

    pub fn coverage(&self) -> f64 {
        Score::of(&self.flows).foreseen_bytes as f64 / self.tcp_bytes() as f64
    }

    /// Each flow's forecast beside its packets, in the order in which they ran.
    pub fn flows_table(&self, kind: &str) -> Table {
        let mut flows: Vec<_> = self.of_kind(kind).filter_map(|flow| Some((flow, flow.wire.as_ref()?))).collect();
        flows.sort_by_key(|(_, wire)| wire.first_us);
        let rows = flows.into_iter().map(|(flow, wire)| {
            // An attempt's last three parts are enough within one job.
            let short = |end: Option<&String>| end.map_or("-", |id| id.splitn(4, '_').last().unwrap_or(id)).to_owned();
            let row = flow.row.as_ref();
            vec![
                short(row.and_then(|row| row.src.as_ref())),
                short(row.and_then(|row| row.dst.as_ref())),
                wire.src_host.clone(),
                wire.dst_host.clone(),
                flow.forecast_bytes.to_string(),
                wire.bytes.to_string(),
                millis(flow.lead_us.map(|lead| lead as f64 / 1000.0)),
            ]
        });
        table(&["source", "destination", "from", "to", "forecast bytes", "captured bytes", "lead ms"], 4, rows)
    }

    /// For each kind: the flows that the targets apply to, those set apart, and all together.
    pub fn scores_table(&self) -> Table {
        let lines: BTreeSet<_> = self.flows.iter().map(|flow| (&flow.kind, flow.apart)).collect();
        let mut rows = Vec::new();
        for (at, &(kind, apart)) in lines.iter().enumerate() {
            let of_kind = self.flows.iter().filter(|flow| flow.kind == *kind);
            let name = apart.map_or(kind.clone(), |why| format!("{kind}, {why}"));
            rows.push(score_row(name, &Score::of(of_kind.clone().filter(|flow| flow.apart == apart))));
            if apart.is_some() && lines.iter().nth(at + 1).is_none_or(|next| next.0 != kind) {
                rows.push(score_row(format!("{kind}, all in"), &Score::of(of_kind)));
            }
        }
        let header = [
            "remote flows",
            "ran",
            "forecast",
            "captured bytes",
            "volume error",
            "in advance",
            "by bytes",
            "lead ms: min",
            "p10",
            "median",
            "p90",
            "max",
        ];
        table(&header, 1, rows)
    }

    pub fn coverage_table(&self) -> Table {
        let score = Score::of(&self.flows);
        let flows = [
            ("forecast flows", score.foreseen_bytes),
            ("flows with no forecast", score.wire_bytes - score.foreseen_bytes),
        ];
        let parts = flows.into_iter().chain(self.other_bytes.iter().map(|(what, bytes)| (*what, *bytes)));
        let row = |(what, bytes): (&str, u64)| {
            vec![what.to_owned(), bytes.to_string(), percent(bytes as f64 / self.tcp_bytes() as f64)]
        };
        table(&["TCP payload", "bytes", "share"], 1, parts.map(row))
    }
}

fn score_row(name: String, score: &Score) -> Vec<String> {
    let counts = [score.flows, score.foreseen, score.wire_bytes].map(|count| count.to_string());
    let shares = [score.volume_error(), score.in_advance(), score.in_advance_by_bytes()].map(percent);
    let leads = [0.0, 0.1, 0.5, 0.9, 1.0].map(|quantile| millis(score.lead_ms(quantile)));
    [name].into_iter().chain(counts).chain(shares).chain(leads).collect()
}
