//! Scores a Spark application against its packets, and against Spark's own event log.
//!
//! A request names no task, so a block is for the last task to start on its receiver. That needs one core a host.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blocks::{self, Block};
use super::history::History;
use super::{Judged, Subject, WireFlow, pairing, tcp};
use crate::lab::fabric::NODES;

/// A task that succeeded, as Spark counted it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub job: String,
    pub number: u64,
    pub stage: u64,
    pub host: String,
    pub launched_us: i64,
    pub remote_bytes: u64,
    pub local_bytes: u64,
}

pub struct Verdict {
    pub flows: Vec<Judged>,
    /// Those that read a shuffle, and of them the ones whose remote flows add up to Spark's count.
    pub tasks: usize,
    pub exact_tasks: usize,
    /// As shares of the captured bytes: the error of the totals for each pair of hosts, at the end, and of the
    /// expected matrix just before each shuffle's first reader is launched.
    pub pair_error: f64,
    pub expected_error: f64,
}

pub fn tasks(job: &str, events: &str) -> Result<Vec<Task>> {
    let task = |event: Value| {
        let (info, read) = (&event["Task Info"], &event["Task Metrics"]["Shuffle Read Metrics"]);
        let name = info["Host"].as_str()?;
        let node = NODES.iter().find(|node| node.address().to_string() == name);
        Some(Task {
            job: job.to_owned(),
            number: info["Task ID"].as_u64()?,
            stage: event["Stage ID"].as_u64()?,
            host: node.map_or(name, |node| node.name).to_owned(),
            launched_us: info["Launch Time"].as_i64()? * 1000,
            remote_bytes: read["Remote Bytes Read"].as_u64()?,
            local_bytes: read["Local Bytes Read"].as_u64()?,
        })
    };
    let ends =
        events.lines().filter(|line| line.contains("SparkListenerTaskEnd") && line.contains(r#""Reason":"Success""#));
    ends.map(|line| task(serde_json::from_str(line)?).context("a task's end lacks a field")).collect()
}

pub fn judge(captures: &[PathBuf], history: &History, tasks: &[Task]) -> Result<Verdict> {
    let mut blocks: Vec<Block> = tcp::connections(captures)?.iter().flat_map(blocks::blocks).collect();
    blocks.sort_by_key(|block| block.first_us);
    let (mut wire, mut launches) = (BTreeMap::new(), BTreeMap::new());
    for Block { shuffle, map, src_host, dst_host, bytes, first_us } in &blocks {
        let there = tasks.iter().filter(|task| task.host == *dst_host && task.launched_us <= *first_us);
        let reader = there.max_by_key(|task| task.number).context("a block went to a host with no task")?;
        let subject = Subject::Range { map: format!("task_{map}"), reader: format!("task_{}", reader.number) };
        let (src_host, dst_host, first_us) = (src_host.clone(), dst_host.clone(), *first_us);
        let new = WireFlow { subject: subject.clone(), src_host, dst_host, bytes: 0, is_whole: true, first_us };
        wire.entry(subject).or_insert(new).bytes += bytes;
        let stage = tasks.iter().filter(|task| task.stage == reader.stage);
        launches.entry(*shuffle).or_insert_with(|| stage.map(|task| task.launched_us).min().unwrap_or(first_us));
    }
    let mut flows = pairing::pair(wire.into_values().collect(), history);
    flows.retain(|flow| flow.kind == "shuffle");

    let remote = || history.last().filter(|row| row.kind == "shuffle" && row.local == Some(false));
    let is_exact = |task: &&Task| {
        let own = remote().filter(|row| row.dst == Some(format!("task_{}", task.number)));
        own.map(|row| row.forecast_bytes).sum::<u64>() == task.remote_bytes
    };
    let readers = || tasks.iter().filter(|task| task.remote_bytes + task.local_bytes > 0);
    let pairs = remote().map(|row| (0, row.src_host.as_deref(), row.dst_host.as_deref(), row.forecast_bytes));
    let expected = launches.iter().flat_map(|(shuffle, launched_us)| {
        let held = history
            .at(*launched_us)
            .filter(|row| row.remark.as_deref() == Some("expected") && row.local == Some(false));
        let own = held.filter(move |row| row.id.split('/').nth(1) == Some(&shuffle.to_string()));
        own.map(move |row| (*shuffle, row.src_host.as_deref(), row.dst_host.as_deref(), row.forecast_bytes))
    });
    Ok(Verdict {
        flows,
        tasks: readers().count(),
        exact_tasks: readers().filter(is_exact).count(),
        pair_error: matrix_error(pairs, &blocks, |_| 0),
        expected_error: matrix_error(expected, &blocks, |block| block.shuffle),
    })
}

/// Each forecast has the number of its matrix, its hosts and its bytes.
fn matrix_error<'a>(
    forecasts: impl Iterator<Item = (u64, Option<&'a str>, Option<&'a str>, u64)>,
    blocks: &'a [Block],
    matrix_of: fn(&Block) -> u64,
) -> f64 {
    let mut cells: BTreeMap<_, f64> = BTreeMap::new();
    forecasts.for_each(|(matrix, src, dst, bytes)| *cells.entry((matrix, src, dst)).or_default() += bytes as f64);
    for block in blocks {
        *cells.entry((matrix_of(block), Some(&*block.src_host), Some(&*block.dst_host))).or_default() -=
            block.bytes as f64;
    }
    cells.values().map(|error| error.abs()).sum::<f64>() / blocks.iter().map(|block| block.bytes as f64).sum::<f64>()
}
