//! Each row of the paper's Table II, on what every Hadoop generation really wrote in the lab.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hadoopwatch::views::{Scope, coflows, status};
use hadoopwatch_proto::{Fact, FlowRow, Kind, State};
use hadoopwatch_tests::fixture::{Fixture, forecaster, of_kind};
use xtask::judge::Subject;

const TRACKERS: [&str; 2] = ["hadoop-0.20.2", "hadoop-1.2.1"];
const YARN: [&str; 3] = ["hadoop-2.10.2", "hadoop-3.3.6", "hadoop-3.5.0"];

fn each(names: &[&str], check: impl Fn(&Fixture)) {
    for name in names {
        println!("{name}");
        check(&Fixture::open(name));
    }
}

fn each_release(check: impl Fn(&Fixture)) {
    each(&[&TRACKERS[..], &YARN].concat(), check);
}

/// The done flows of the run's main job, less the overruns.
fn done(flows: Vec<FlowRow>, fixture: &Fixture) -> Vec<FlowRow> {
    let is_wanted =
        |flow: &FlowRow| flow.job() == fixture.truth.job && flow.state() == State::Done && flow.remark() != "overrun";
    let flows: Vec<FlowRow> = flows.into_iter().filter(is_wanted).collect();
    assert!(!flows.is_empty());
    flows
}

#[test]
fn every_line_and_file_is_understood() {
    each_release(|fixture| {
        for entries in [fixture.scan(), fixture.recording()] {
            assert_eq!(
                status::rows(&Scope::of(&forecaster(&entries), None)).into_iter().find_map(|host| host.last_problem),
                None
            );
        }
    });
}

#[test]
fn partition_sizes_and_placements_give_the_captured_shuffle() {
    each_release(|fixture| {
        let remote = done(of_kind(&fixture.scan(), Kind::Shuffle), fixture).into_iter().filter(|flow| !flow.local());
        let forecast: BTreeSet<_> = remote
            .map(|flow| (flow.src.unwrap(), flow.src_host.unwrap(), flow.dst_host.unwrap(), flow.forecast_bytes))
            .collect();
        let wire =
            fixture.truth.wire.iter().filter(|flow| flow.is_whole).cloned().filter_map(|flow| match flow.subject {
                Subject::Partition { map, .. } => Some((map, flow.src_host, flow.dst_host, flow.bytes)),
                _ => None,
            });
        assert_eq!(forecast, wire.collect());
    });
}

#[test]
fn each_reducers_total_is_hadoops_own_count() {
    each(&YARN, |fixture| {
        let coflows = coflows::rows(&Scope::of(&forecaster(&fixture.scan()), Some(&fixture.truth.job)));
        let shuffles =
            coflows.into_iter().filter(|coflow| coflow.kind() == Kind::Shuffle && coflow.state() == State::Done);
        let totals: BTreeMap<_, _> = shuffles.map(|one| (one.id, one.forecast_bytes + one.local_bytes)).collect();
        assert_eq!(totals, fixture.truth.shuffle_counters);
    });
}

#[test]
fn the_probes_saw_each_fetch_start_and_end_by_seek_or_by_sendfile() {
    each_release(|fixture| {
        for flow in done(of_kind(&fixture.recording(), Kind::Shuffle), fixture) {
            assert!(flow.observed_bytes == Some(flow.forecast_bytes) && flow.lead_ms > Some(0), "{flow:?}");
        }
    });
}

#[test]
fn a_task_trackers_log_has_the_end_of_each_fetch() {
    each(&TRACKERS, |fixture| {
        for flow in done(of_kind(&fixture.scan(), Kind::Shuffle), fixture) {
            assert_eq!(flow.observed_bytes, Some(flow.forecast_bytes), "{flow:?}");
        }
    });
}

#[test]
fn allocations_and_data_node_lines_chain_three_hops_from_each_reducer() {
    each_release(|fixture| {
        let (scanned, mut blocks) = (fixture.scan(), BTreeMap::<_, Vec<FlowRow>>::new());
        let reducers: BTreeMap<_, _> =
            of_kind(&scanned, Kind::Shuffle).into_iter().map(|flow| (flow.dst, flow.dst_host)).collect();
        for flow in done(of_kind(&scanned, Kind::Export), fixture).into_iter().filter(|flow| flow.src.is_some()) {
            blocks.entry(flow.dst.clone()).or_default().push(flow);
        }
        assert!(blocks.len() >= 3);
        for mut hops in blocks.into_values() {
            hops.sort_by_key(|flow| flow.hop);
            assert_eq!(hops.iter().map(FlowRow::hop).collect::<Vec<_>>(), [1, 2, 3]);
            assert_eq!(hops[0].src_host, reducers[&hops[0].src]);
            assert!(
                hops.windows(2).all(
                    |pair| pair[0].dst_host == pair[1].src_host && pair[0].observed_bytes == pair[1].observed_bytes
                )
            );
        }
    });
}

#[test]
fn the_hops_are_the_captured_writes() {
    each(&YARN, |fixture| {
        let hops = of_kind(&fixture.scan(), Kind::Export);
        let writes = fixture.truth.wire.iter().filter_map(|flow| match &flow.subject {
            Subject::Write { block, client } if client.contains("attempt") => Some((format!("blk_{block}"), flow)),
            _ => None,
        });
        let writes: Vec<_> = writes.collect();
        assert!(writes.len() >= 6);
        for (block, wire) in writes {
            let hop = hops.iter().find(|hop| hop.dst() == block && hop.dst_host() == wire.dst_host).unwrap();
            assert_eq!((hop.src_host(), hop.observed_bytes()), (&*wire.src_host, wire.bytes));
        }
    });
}

#[test]
fn the_splits_alone_add_up_to_the_input() {
    each_release(|fixture| {
        let logs: String = [fixture.files("syslog"), fixture.files(".log")]
            .concat()
            .iter()
            .map(|log| fs::read_to_string(log).unwrap())
            .collect();
        let stated = logs
            .split_once(&format!("Input size for job {} = ", fixture.truth.job))
            .unwrap()
            .1
            .split('.')
            .next()
            .unwrap();
        let imports = done(of_kind(&fixture.scan(), Kind::Import), fixture);
        assert_eq!(imports.iter().map(|flow| flow.forecast_bytes).sum::<u64>().to_string(), stated);
    });
}

#[test]
fn a_maps_own_log_gives_its_split_when_job_split_is_missing() {
    each(&YARN, |fixture| {
        let volumes = || {
            done(of_kind(&fixture.scan(), Kind::Import), fixture)
                .into_iter()
                .map(|flow| (flow.dst, flow.forecast_bytes))
                .collect::<Vec<_>>()
        };
        let with_files = volumes();
        [fixture.files("job.split"), fixture.files("job.splitmetainfo")]
            .concat()
            .iter()
            .for_each(|file| fs::remove_file(file).unwrap());
        assert_eq!(volumes(), with_files);
    });
}

#[test]
fn the_probes_saw_each_located_block_read_as_forecast() {
    each_release(|fixture| {
        for flow in done(of_kind(&fixture.recording(), Kind::Import), fixture) {
            // TeraSort's reader skips to its first whole record.
            assert!(
                flow.src().starts_with("blk_") && flow.observed_bytes().abs_diff(flow.forecast_bytes) < 512,
                "{flow:?}"
            );
        }
    });
}

#[test]
fn locality_is_what_the_job_tracker_chose() {
    each(&TRACKERS, |fixture| {
        let log = fs::read_to_string(&fixture.files("jobtracker-master.log")[0]).unwrap();
        for flow in
            done(of_kind(&fixture.recording(), Kind::Import), fixture).iter().filter(|flow| flow.dst().ends_with("_0"))
        {
            let task = flow.dst().replace("attempt", "task");
            let chosen =
                log.lines().find(|line| line.contains("Choosing ") && line.contains(&task[..task.len() - 2])).unwrap();
            assert_eq!(flow.local(), chosen.contains("data-local"), "{flow:?}");
        }
    });
}

#[test]
fn an_old_data_nodes_log_has_the_end_of_each_read() {
    each(&TRACKERS, |fixture| {
        let mut entries = fixture.scan();
        entries.extend(
            fixture.recording().into_iter().filter(|entry| matches!(entry.event.fact, Some(Fact::FileBlocks(_)))),
        );
        for flow in done(of_kind(&entries, Kind::Import), fixture) {
            assert_eq!(flow.observed_bytes, Some(flow.forecast_bytes), "{flow:?}");
        }
    });
}
