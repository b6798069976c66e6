//! Replays a recording for the judge, and prints what the controller held: `replayer RECORDING SINCE_US HOST...`.
//!
//! This is a program of its own, so that the judge links nothing of the product. Each line of its output is one of:
//!
//! | Line | Says |
//! |---|---|
//! | `{"change": {"at_us", "id", "flow"}}` | A flow that is newer than that time has appeared or changed. A null flow has gone |
//! | `{"traffic": {"is_final", "host", "row"}}` | A row of `traffic`, at that time or at the end, in all or for a host |

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};

use anyhow::{Result, bail};
use hadoopwatch::forecast::Forecaster;
use hadoopwatch::replay::Input;
use hadoopwatch::topology::Topology;
use hadoopwatch::views::{Scope, flows, traffic};
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{FlowRow, Question};
use serde_json::json;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [recording, since_us, hosts @ ..] = &arguments[..] else { bail!("expected RECORDING SINCE_US HOST...") };
    let since_us: i64 = since_us.parse()?;
    let mut entries = Vec::new();
    Input::open(recording.as_ref())?.replay(&mut |entry| entries.push(entry))?;
    let (earlier, later) = entries.split_at(entries.partition_point(|entry| entry.received_us < since_us));

    let mut out = BufWriter::new(io::stdout().lock());
    let mut forecaster = Forecaster::default();
    for entry in earlier {
        forecaster.handle(entry);
    }
    print_traffic(&forecaster, false, hosts, &mut out)?;
    print_changes(&mut forecaster, later, &mut out)?;
    print_traffic(&forecaster, true, hosts, &mut out)?;
    Ok(out.flush()?)
}

/// Derives every flow again after each batch, so it suits only small recordings.
fn print_changes(forecaster: &mut Forecaster, entries: &[Entry], out: &mut impl Write) -> Result<()> {
    let mut before = flows::rows(&Scope::of(forecaster, None));
    let earlier_ids: HashSet<String> = before.iter().map(|row| row.id.clone()).collect();
    for batch in entries.chunk_by(|one, next| one.received_us == next.received_us) {
        for entry in batch {
            forecaster.handle(entry);
        }
        let now = flows::rows(&Scope::of(forecaster, None));
        let at_us = forecaster.now_us();
        let (old, new) = differing_parts(&before, &now);
        let mut old: HashMap<&str, &FlowRow> = old.iter().map(|row| (row.id.as_str(), row)).collect();
        for row in new {
            if old.remove(row.id.as_str()) != Some(row) && !earlier_ids.contains(&row.id) {
                writeln!(out, "{}", json!({"change": {"at_us": at_us, "id": row.id, "flow": row}}))?;
            }
        }
        for id in old.into_keys().filter(|id| !earlier_ids.contains(*id)) {
            writeln!(out, "{}", json!({"change": {"at_us": at_us, "id": id, "flow": null}}))?;
        }
        before = now;
    }
    Ok(())
}

/// Leaves out the rows with which both lists begin, and those with which both end.
fn differing_parts<'a>(old: &'a [FlowRow], new: &'a [FlowRow]) -> (&'a [FlowRow], &'a [FlowRow]) {
    let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    (&old[..old.len() - tail], &new[..new.len() - tail])
}

fn print_traffic(forecaster: &Forecaster, is_final: bool, hosts: &[String], out: &mut impl Write) -> Result<()> {
    let topology = Topology::default();
    for host in hosts.iter().map(Some).chain([None]) {
        let question = Question { host: host.cloned(), ..Question::default() };
        for row in traffic::rows(&Scope::new(forecaster, &topology, question)) {
            writeln!(out, "{}", json!({"traffic": {"is_final": is_final, "host": host, "row": row}}))?;
        }
    }
    Ok(())
}
