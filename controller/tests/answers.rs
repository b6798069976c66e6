//! The operators' questions, on synthetic events.

#![cfg(test)]

mod script;

use clap::Parser;
use hadoopwatch::forecast::{Forecaster, GRACE};
use hadoopwatch::question::Ask;
use hadoopwatch::topology::Topology;
use hadoopwatch::views::{self, Scope};
use hadoopwatch_proto::Progress::{self, Failed, Killed, Running, Succeeded};
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{BlockCopy, BlockRead, Event, Fact, Fetch, Heartbeat, Receipt};
use proptest::prelude::*;
use script::{JOB, Script, address};

/// Each link carries 1,000 bytes a second, and each uplink 500.
const TOPOLOGY: &str = "host-mbps = 0.008\nuplink-mbps = 0.004
    rack = [{name='/east/1', hosts=['a']}, {name='/east/2', hosts=['b']}, {name='/west/1', hosts=['c']}]";

#[derive(Parser)]
struct Words {
    #[command(subcommand)]
    ask: Ask<Nothing>,
}

#[derive(clap::Args)]
struct Nothing {}

/// Some fields of each row, as words.
fn ask(script: &Script, line: &str, fields: &str) -> Vec<String> {
    let (question, topology) =
        (Words::parse_from(format!("- {line}").split(' ')).ask.into_parts().0, Topology::parse(TOPOLOGY).unwrap());
    let mut rows = Vec::new();
    views::answer(&Scope::new(&script.forecaster, &topology, question), &mut |row| {
        let row = serde_json::to_value(row).unwrap();
        rows.push(
            fields
                .split(' ')
                .map(|field| row.get(field).unwrap().to_string().replace('"', ""))
                .collect::<Vec<_>>()
                .join(" "),
        );
    });
    rows
}

/// a owes b 1,000 bytes and c 3,000, and b owes c 500.
fn shuffling() -> Script {
    let mut script = Script::new();
    script.index("a", "m0.0", &[1000, 3000]).index("b", "m1.0", &[70, 500]);
    script.attempt("r0.0", Running, Some("b")).attempt("r1.0", Running, Some("c"));
    script
}

fn beat(script: &mut Script, host: &str, sent_bytes: u64) {
    script.say(host, Fact::Heartbeat(Heartbeat { sent_bytes: Some(sent_bytes), ..Heartbeat::default() }));
}

#[test]
fn what_the_interfaces_count_beyond_the_flows_is_unattributed_and_unknown_without_them() {
    let mut script = shuffling();
    assert_eq!(ask(&script, "traffic", "class sent_bytes pending_bytes"), ["job 0 4500", "unattributed null null"]);
    // A flow from before the first reading is not taken from the count.
    script.fetch("a", "m0.0", "b", 0..1000, true);
    beat(&mut script, "a", 5000);
    script.fetch("a", "m0.0", "c", 1000..1400, false);
    beat(&mut script, "a", 5450);
    assert_eq!(ask(&script, "traffic", "owner sent_shuffle_bytes sent_bytes"), ["job 1400 1400", "null null 50"]);
    assert_eq!(ask(&script, "traffic --kind shuffle", "class"), ["job"]);
}

#[test]
fn the_work_of_hdfs_itself_is_never_charged_to_a_job() {
    let mut script = Script::new();
    for (block, by_balancer) in [(1, false), (2, true), (-16, false)] {
        let copied = Receipt { block, sender: address("a"), bytes: Some(100), is_copy: true, ..Receipt::default() };
        if block > 0 {
            script.say(
                "a",
                Fact::BlockCopy(BlockCopy {
                    block,
                    pool: None,
                    targets: vec!["b".into()],
                    port: 1,
                    ended: by_balancer,
                }),
            );
        }
        script.say(
            "b",
            Fact::Receipt(Receipt { sender: if by_balancer { address("b") } else { address("a") }, ..copied }),
        );
    }
    script.say(
        "a",
        Fact::BlockRead(BlockRead { block: 9, pool: None, transfer: script.transfer("c", 0..7, true), line: None }),
    );
    let classes = ["balancer 100", "erasure repair 100", "re-replication 100", "other clients 7", "unattributed null"];
    assert_eq!(ask(&script, "traffic", "class sent_bytes"), classes);
    assert_eq!(ask(&script, "reads --by block", "block reads off_rack_bytes"), ["blk_9 1 7"]);
}

#[test]
fn only_what_crosses_between_zones_has_a_price_and_a_short_matrix_loses_no_byte() {
    let script = shuffling();
    assert_eq!(
        ask(&script, "matrix --by zone --price 1e6", "src dst pending_bytes cost"),
        ["/east /east 1000 null", "/east /west 3500 3.5"]
    );
    assert_eq!(
        ask(&script, "matrix --top 1", "src_host dst_host pending_bytes"),
        ["a (others) 4000", "(others) (others) 500"]
    );
}

#[test]
fn a_link_drains_at_its_own_rate() {
    let links = ask(&shuffling(), "links --top 3", "tier link direction peers drain_seconds");
    assert_eq!(links, ["uplink /east/1 send 2 8.0", "uplink /west/1 receive 2 7.0", "host a send 2 4.0"]);
}

#[test]
fn a_bad_sender_stands_out_by_its_failed_slow_and_overdue_flows() {
    let mut script = shuffling();
    let troubles = |script: &Script| ask(script, "peers --by source", "src failed_flows slow_flows overdue_flows");
    assert_eq!(troubles(&script), ["a 0 0 0", "b 0 0 0"]);
    script.fetch("a", "m0.0", "b", 0..10, true).fetch("a", "m0.0", "c", 1000..1001, false).fetch(
        "b",
        "m1.0",
        "c",
        70..500,
        false,
    );
    beat(&mut script, "a", 0);
    assert_eq!(troubles(&script), ["a 1 1 0", "b 0 0 0"]);
    script.fetch("b", "m1.0", "c", 70..570, true).now_us += 30_000_000;
    beat(&mut script, "a", 0);
    assert_eq!(ask(&script, "peers --attempt r1.0", "src dst overdue_flows"), ["a c 1", "b c 0"]);
}

#[test]
fn a_host_is_safe_to_drain_once_its_output_is_fetched_and_unknown_while_its_agent_is_silent() {
    let mut script = shuffling();
    let drain = |script: &Script, host: &str| {
        ask(script, &format!("drain {host}"), "verdict running_tasks held_bytes unfetched_bytes")
    };
    assert_eq!([drain(&script, "a"), drain(&script, "c")], [["busy 0 4000 4000"], ["busy 1 0 0"]]);
    script.fetch("a", "m0.0", "b", 0..1000, true).fetch("a", "m0.0", "c", 1000..4000, true);
    assert_eq!(drain(&script, "a"), ["safe 0 4000 0"]);
    script.forecaster.advance(script.now_us + 11_000_000);
    assert_eq!([drain(&script, "a"), drain(&script, "far")], [["unknown null null null"]; 2]);
}

#[test]
fn a_snapshot_stays_as_it_was() {
    let mut script = shuffling();
    let earlier = Script { forecaster: script.forecaster.clone(), ..Script::default() };
    script.fetch("a", "m0.0", "c", 1000..4000, true).end(Killed);
    assert_eq!([&earlier, &script].map(|one| ask(one, "jobs", "pending_bytes")), [["4500"], ["0"]]);
}

const HOSTS: [&str; 4] = ["a", "b", "c", "blind"];

#[derive(Clone, Debug)]
enum Step {
    Index { map: usize, retry: usize },
    Attempt { id: String, state: Progress, host: usize },
    Fetch { map: usize, partition: u64, to: usize, bytes: u64, ended: bool },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let state = prop::sample::select(vec![Running, Running, Succeeded, Failed]);
    let step = prop_oneof![
        (0..4usize, 0..2usize).prop_map(|(map, retry)| Step::Index { map, retry }),
        ("[mrr][0-2]\\.[001]", state, 0..4usize).prop_map(|(id, state, host)| Step::Attempt { id, state, host }),
        (0..3usize, 0..3u64, 0..3usize, prop::sample::select(vec![4, 10, 10]), any::<bool>())
            .prop_map(|(map, partition, to, bytes, ended)| Step::Fetch { map, partition, to, bytes, ended }),
    ];
    prop::collection::vec(step, 0..25)
}

proptest! {
    #[test]
    fn a_view_says_the_same_from_the_totals_as_from_the_flows(steps in steps()) {
        let mut script = Script::new();
        for step in steps {
            match step {
                Step::Index { map, retry } => script.index(HOSTS[(map + retry) % 4], &format!("m{map}.{retry}"), &[10; 3]),
                Step::Attempt { id, state, host } => script.attempt(&id, state, Some(HOSTS[host])),
                Step::Fetch { map, partition, to, bytes, ended } => {
                    script.fetch(HOSTS[map], &format!("m{map}.0"), HOSTS[to], 10 * partition..10 * partition + bytes, ended)
                }
            };
        }
        // A span that has every flow makes a view derive them all, and sum those.
        for (view, fields) in [
            ("matrix", "src_host dst_host forecast_bytes pending_bytes observed_bytes"),
            ("links", "tier link direction pending_bytes flows peers"),
            ("traffic", "class sent_bytes pending_bytes"),
            ("traffic --host b --state done", "class sent_bytes"),
            ("jobs --kind shuffle", "flows local_bytes forecast_bytes pending_bytes observed_bytes"),
        ] {
            prop_assert_eq!(ask(&script, view, fields), ask(&script, &format!("{view} --until 2100-01-01T00:00Z"), fields));
        }
    }

    /// Whenever the budget runs out, and though every report is sent again.
    #[test]
    fn a_job_that_keeps_only_its_sums_has_the_same_matrix_and_skew(
        maps in prop::collection::vec((0..3usize, prop::array::uniform3((1..99u64, any::<bool>()))), 1..8),
        budget in 0..20usize,
    ) {
        let [whole, summed] = [1 << 20, budget * maps.len()].map(|budget| {
            let (mut script, mut reports) = (Script::around(Forecaster::new(GRACE, budget)), Vec::new());
            (0..3).for_each(|reducer| _ = script.attempt(&format!("r{reducer}.0"), Running, Some(HOSTS[reducer])));
            for (map, (host, cells)) in maps.iter().enumerate() {
                let (attempt, mut offset) = (format!("m{map}.0"), 0);
                script.index(HOSTS[*host], &attempt, &cells.map(|(size, _)| size));
                for (reducer, (size, is_fetched)) in cells.iter().enumerate() {
                    let transfer = script.transfer(HOSTS[reducer], offset..offset + size, true);
                    let fact = Some(Fact::Fetch(Fetch { job: JOB.into(), attempt: attempt.clone(), transfer, shuffle: None }));
                    let event = Event { host: HOSTS[*host].into(), epoch: map as u64 / 2, sequence: 1 + reports.len() as u64, fact, ..Event::default() };
                    if *is_fetched {
                        reports.push(Entry { received_us: script.now_us, event });
                        script.forecaster.handle(&reports[reports.len() - 1]);
                    }
                    offset += size;
                }
            }
            reports.iter().for_each(|entry| script.forecaster.handle(entry));
            let matrix = ask(&script, "matrix", "src_host dst_host forecast_bytes pending_bytes observed_bytes");
            (ask(&script, "jobs", "remark")[0].starts_with("only its sums"), (matrix, ask(&script, "skew", "bytes largest_bytes partitions"), ask(&script, "jobs", "flows")))
        });
        prop_assert_eq!((whole.0, summed.0), (false, true));
        prop_assert_eq!(whole.1, summed.1);
    }
}
