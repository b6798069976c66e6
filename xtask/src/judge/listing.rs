//! Lists a verdict's flows with their names, for whoever looks into a figure.

use serde::Serialize;

use super::{Judged, Subject, Verdict};

const HEADER: &str = "kind\tjob\ttask\tsubject\tfrom\tto\tfirst_us\twire_bytes\tforecast_bytes\tlead_ms\tsource\tapart\t\
    row\trow_from\trow_bytes\trow_state\trow_remark\n";
const UNKNOWN: &str = "-";

/// Gives tab-separated lines, in the order in which the flows began. Those that never ran come last.
///
/// The columns from `row` on are of the controller's last row for the flow. A dash stands for what is not known.
pub fn flows(verdict: &Verdict) -> String {
    let mut flows: Vec<&Judged> = verdict.flows.iter().collect();
    flows.sort_by_key(|flow| flow.wire.as_ref().map_or(i64::MAX, |wire| wire.first_us));
    let mut text = HEADER.to_owned();
    for flow in flows {
        text += &line(flow);
    }
    text
}

fn line(flow: &Judged) -> String {
    let mut cells = vec![flow.kind.clone()];
    if let Some(wire) = &flow.wire {
        cells.extend([cell(&wire.job), cell(&wire.task), name(&wire.subject)]);
        cells.extend([cell(&wire.src_host), cell(&wire.dst_host), cell(wire.first_us), cell(wire.bytes)]);
    } else if let Some(row) = &flow.row {
        let (task, subject) = if row.kind == "export" { (&row.src, &row.dst) } else { (&row.dst, &row.src) };
        cells.extend([&row.job, task, subject, &row.src_host, &row.dst_host].map(cell));
        cells.extend([UNKNOWN.to_owned(), cell(0)]);
    }
    cells.push(cell(flow.forecast_bytes));
    cells.push(cell(flow.lead_us.map(|lead_us| lead_us as f64 / 1000.0)));
    cells.push(cell(source(flow)));
    cells.push(cell(flow.apart));
    match &flow.row {
        Some(row) => {
            cells.extend([cell(&row.id), cell(&row.src_host), cell(row.forecast_bytes)]);
            cells.extend([cell(&row.state), cell(&row.remark)]);
        }
        None => cells.extend([UNKNOWN; 5].map(str::to_owned)),
    }
    cells.join("\t") + "\n"
}

fn cell(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(text)) => text,
        Ok(serde_json::Value::Null) | Err(_) => UNKNOWN.to_owned(),
        Ok(number) => number.to_string(),
    }
}

fn name(subject: &Subject) -> String {
    match subject {
        Subject::Partition { map, partition } => format!("{map}/{partition}"),
        Subject::Range { shuffle, map } => format!("shuffle_{shuffle}/{map}"),
        Subject::Read { block, .. } | Subject::Write { block, .. } | Subject::Copy { block } => format!("blk_{block}"),
        Subject::Object { name } => name.clone(),
    }
}

/// Says whether the flow's source was forecast, and whether its receiver chose it at random.
fn source(flow: &Judged) -> Option<&'static str> {
    Some(match (flow.wire.as_ref()?.is_source_random, flow.is_source_hit) {
        (false, true) => "hit",
        (false, false) => "missed",
        (true, true) => "random, hit",
        (true, false) => "random, missed",
    })
}
