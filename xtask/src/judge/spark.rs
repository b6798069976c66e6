//! Scores a Spark application against its packets, and against Spark's own event log.
//!
//! A request names no task, so a block is for the last task to start on its receiver. That needs one core a host.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blocks::{self, Block};
use super::history::{Forecast, History};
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
    /// This counts the tasks that read a shuffle.
    pub tasks: usize,
    /// This counts those whose remote flows add up to Spark's own count of remote bytes.
    pub exact_tasks: usize,
    /// This is the error of the totals for each pair of hosts at the end, as a share of the captured bytes.
    pub pair_error: f64,
    /// This is the same for each shuffle's expected matrix, just before the shuffle's first reader was launched.
    pub expected_error: f64,
}

/// Reads the tasks that succeeded from an application's event log.
pub fn tasks(job: &str, events: &str) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for line in events.lines() {
        if line.contains("SparkListenerTaskEnd") && line.contains(r#""Reason":"Success""#) {
            let event = serde_json::from_str(line)?;
            tasks.push(ended_task(job, &event).context("a task's end lacks a field")?);
        }
    }
    Ok(tasks)
}

fn ended_task(job: &str, event: &Value) -> Option<Task> {
    let info = &event["Task Info"];
    let read = &event["Task Metrics"]["Shuffle Read Metrics"];
    // Spark calls a host by its name or by its address.
    let host = info["Host"].as_str()?;
    let node = NODES.iter().find(|node| node.address().to_string() == host);
    Some(Task {
        job: job.to_owned(),
        number: info["Task ID"].as_u64()?,
        stage: event["Stage ID"].as_u64()?,
        host: node.map_or(host, |node| node.name).to_owned(),
        launched_us: info["Launch Time"].as_i64()? * 1000,
        remote_bytes: read["Remote Bytes Read"].as_u64()?,
        local_bytes: read["Local Bytes Read"].as_u64()?,
    })
}

pub fn judge(captures: &[PathBuf], history: &History, tasks: &[Task]) -> Result<Verdict> {
    let mut blocks: Vec<Block> = tcp::connections(captures)?.iter().flat_map(blocks::blocks).collect();
    blocks.sort_by_key(|block| block.first_us);
    judge_blocks(&blocks, history, tasks)
}

/// The blocks must be in order of time.
fn judge_blocks(blocks: &[Block], history: &History, tasks: &[Task]) -> Result<Verdict> {
    let mut flows = pairing::pair(wire_flows(blocks, tasks)?, history);
    // Only the shuffle's packets are read, so any other forecast would seem never to have run.
    flows.retain(|flow| flow.kind == "shuffle");

    let forecasts: Vec<&Forecast> = history.last().filter(|row| row.kind == "shuffle" && row.is_remote()).collect();
    let readers: Vec<&Task> = tasks.iter().filter(|task| task.remote_bytes + task.local_bytes > 0).collect();
    Ok(Verdict {
        flows,
        tasks: readers.len(),
        exact_tasks: readers.iter().filter(|task| is_exact(task, &forecasts)).count(),
        pair_error: pair_error(blocks, &forecasts),
        expected_error: expected_error(blocks, history, tasks)?,
    })
}

/// Gives the name by which the views call a task.
fn task_name(number: u64) -> String {
    format!("task_{number}")
}

/// A block is for the last task that had been launched on its receiver. Spark numbers tasks in the order of launch.
fn reader_of<'a>(block: &Block, tasks: &'a [Task]) -> Result<&'a Task> {
    let launched_there = tasks.iter().filter(|task| task.host == block.dst_host && task.launched_us <= block.first_us);
    launched_there.max_by_key(|task| task.number).context("a block went to a host with no task")
}

/// All the blocks that one task fetches from one map are one flow, which begins with the first of them.
fn wire_flows(blocks: &[Block], tasks: &[Task]) -> Result<Vec<WireFlow>> {
    let mut flows = BTreeMap::new();
    for block in blocks {
        let reader = reader_of(block, tasks)?;
        let subject = Subject::Range { map: task_name(block.map), reader: task_name(reader.number) };
        let flow = flows.entry(subject.clone()).or_insert_with(|| WireFlow {
            subject,
            pool: None,
            src_host: block.src_host.clone(),
            dst_host: block.dst_host.clone(),
            bytes: 0,
            is_whole: true,
            first_us: block.first_us,
        });
        flow.bytes += block.bytes;
    }
    Ok(flows.into_values().collect())
}

fn is_exact(task: &Task, remote_forecasts: &[&Forecast]) -> bool {
    let name = task_name(task.number);
    let own = remote_forecasts.iter().filter(|row| row.dst.as_ref() == Some(&name));
    own.map(|row| row.forecast_bytes).sum::<u64>() == task.remote_bytes
}

/// All shuffles share one matrix here.
fn pair_error(blocks: &[Block], remote_forecasts: &[&Forecast]) -> f64 {
    let mut error = MatrixError::default();
    for forecast in remote_forecasts {
        error.add_forecast(None, forecast);
    }
    for block in blocks {
        error.add_captured(None, block);
    }
    error.share()
}

/// Each shuffle has a matrix of its own here, from the `expected` flows that stood before any reader had a host.
fn expected_error(blocks: &[Block], history: &History, tasks: &[Task]) -> Result<f64> {
    let mut error = MatrixError::default();
    for (shuffle, launched_us) in first_launches(blocks, tasks)? {
        for forecast in history.at(launched_us) {
            if is_expected_flow_of(shuffle, forecast) {
                error.add_forecast(Some(shuffle), forecast);
            }
        }
    }
    for block in blocks {
        error.add_captured(Some(block.shuffle), block);
    }
    Ok(error.share())
}

/// For each shuffle, says when the stage that fetched its first block launched its first task.
fn first_launches(blocks: &[Block], tasks: &[Task]) -> Result<BTreeMap<u64, i64>> {
    let mut launches = BTreeMap::new();
    for block in blocks {
        if launches.contains_key(&block.shuffle) {
            continue;
        }
        let reader = reader_of(block, tasks)?;
        let of_stage = tasks.iter().filter(|task| task.stage == reader.stage);
        let launched_us = of_stage.map(|task| task.launched_us).fold(reader.launched_us, i64::min);
        launches.insert(block.shuffle, launched_us);
    }
    Ok(launches)
}

/// A row has no field for its shuffle, but an expected flow's id has the shuffle's number after the first slash.
fn is_expected_flow_of(shuffle: u64, row: &Forecast) -> bool {
    row.has_remark("expected") && row.is_remote() && row.id.split('/').nth(1) == Some(&shuffle.to_string())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cell<'a> {
    /// This is `None` where all shuffles share one matrix.
    shuffle: Option<u64>,
    src_host: Option<&'a str>,
    dst_host: Option<&'a str>,
}

/// Compares a forecast matrix with the captured one. Errors cancel within a cell, and never between cells.
#[derive(Default)]
struct MatrixError<'a> {
    /// Each cell holds its forecast bytes less its captured bytes.
    excess: BTreeMap<Cell<'a>, f64>,
    captured_bytes: f64,
}

impl<'a> MatrixError<'a> {
    fn add_forecast(&mut self, shuffle: Option<u64>, row: &'a Forecast) {
        let cell = Cell { shuffle, src_host: row.src_host.as_deref(), dst_host: row.dst_host.as_deref() };
        *self.excess.entry(cell).or_default() += row.forecast_bytes as f64;
    }

    fn add_captured(&mut self, shuffle: Option<u64>, block: &'a Block) {
        let cell = Cell { shuffle, src_host: Some(&block.src_host), dst_host: Some(&block.dst_host) };
        *self.excess.entry(cell).or_default() -= block.bytes as f64;
        self.captured_bytes += block.bytes as f64;
    }

    /// Gives the error as a share of the captured bytes. It is not finite if nothing was captured.
    fn share(&self) -> f64 {
        let error_bytes: f64 = self.excess.values().map(|excess| excess.abs()).sum();
        error_bytes / self.captured_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::history::Change;

    /// A task of stage 1.
    fn task(number: u64, host: &str, launched_us: i64, remote_bytes: u64) -> Task {
        Task { job: "app".into(), number, stage: 1, host: host.into(), launched_us, remote_bytes, local_bytes: 0 }
    }

    /// A block of map 0 in shuffle 3, from host a to host b.
    fn block(first_us: i64, bytes: u64) -> Block {
        Block { shuffle: 3, map: 0, src_host: "a".into(), dst_host: "b".into(), bytes, first_us }
    }

    /// A shuffle flow from host a to host b. It is an expected one if it has no reader.
    fn forecast(at_us: i64, id: &str, reader: Option<u64>, forecast_bytes: u64) -> Change {
        let flow = Forecast {
            id: id.into(),
            kind: "shuffle".into(),
            src: Some(task_name(0)),
            dst: reader.map(task_name),
            src_host: Some("a".into()),
            dst_host: Some("b".into()),
            local: Some(false),
            forecast_bytes,
            remark: if reader.is_none() { Some("expected".into()) } else { None },
            ..Forecast::default()
        };
        Change { at_us, id: id.into(), flow: Some(flow) }
    }

    #[test]
    fn blocks_go_to_the_last_task_launched_on_their_receiver_and_add_up_by_map() {
        let tasks = [task(5, "b", 10, 0), task(6, "c", 15, 0), task(7, "b", 30, 0)];
        let flows = wire_flows(&[block(20, 1), block(25, 2), block(30, 4)], &tasks).unwrap();
        let found: Vec<_> = flows.into_iter().map(|flow| (flow.subject, flow.first_us, flow.bytes)).collect();
        let read_by = |reader| Subject::Range { map: task_name(0), reader: task_name(reader) };
        assert_eq!(found, [(read_by(5), 20, 3), (read_by(7), 30, 4)]);
        assert!(wire_flows(&[block(9, 1)], &tasks).is_err());
    }

    #[test]
    fn errors_cancel_within_a_pair_of_hosts_but_leave_their_tasks_inexact() {
        let tasks = [task(0, "a", 0, 0), task(5, "b", 10, 40), task(6, "b", 30, 40), task(7, "b", 50, 20)];
        let history = History::new(vec![
            forecast(10, "x", Some(5), 30),
            forecast(30, "y", Some(6), 50),
            forecast(50, "z", Some(7), 20),
        ]);
        let verdict = judge_blocks(&[block(20, 40), block(40, 40), block(60, 20)], &history, &tasks).unwrap();
        assert_eq!(verdict.tasks, 3);
        assert_eq!(verdict.exact_tasks, 1);
        assert_eq!(verdict.pair_error, 0.0);
    }

    #[test]
    fn the_expected_matrix_is_the_shuffles_own_from_before_its_stages_first_launch() {
        let tasks = [task(4, "c", 10, 0), task(5, "b", 20, 100)];
        let history = History::new(vec![
            forecast(5, "app/3/a/b", None, 75),
            forecast(5, "app/4/a/b", None, 999),
            forecast(15, "app/3/a/b", None, 100),
        ]);
        assert_eq!(expected_error(&[block(30, 100)], &history, &tasks).unwrap(), 0.25);
    }

    #[test]
    fn only_tasks_that_succeeded_are_read_from_the_event_log() {
        let event = serde_json::json!({
            "Event": "SparkListenerTaskEnd",
            "Stage ID": 2,
            "Task End Reason": {"Reason": "Success"},
            "Task Info": {"Task ID": 9, "Host": NODES[1].address().to_string(), "Launch Time": 7},
            "Task Metrics": {"Shuffle Read Metrics": {"Remote Bytes Read": 30, "Local Bytes Read": 4}},
        })
        .to_string();
        let found = tasks("app", &format!("{event}\n{}", event.replace("Success", "TaskKilled"))).unwrap();
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].host, NODES[1].name);
        assert_eq!(found[0].launched_us, 7000);
        assert!(tasks("app", &event.replace("Stage ID", "Stage")).is_err());
    }
}
