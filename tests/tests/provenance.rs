//! Every event says whose word it is, and the rule for who may say what costs real runs no fact.

#![cfg(test)]

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;

use hadoopwatch_proto::provenance::may_say;
use hadoopwatch_proto::recording::{Entry, Reader};
use hadoopwatch_proto::{Event, Fact, Job, Source};
use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::synthetic::{PLACEMENT, index, write, write_index};
use prost::Message;
use serde_json::Value;
use xtask::lab::fabric::NODES;
use xtask::shell::workspace;

/// For each fixture, the digest of what release 0.1.0 scans. After recording a fixture again, set
/// `HADOOPWATCH_RELEASED_AGENT` to that release's agent, and the test's failure shows the new lines.
const RELEASED: &str = "\
encrypted 498 82d4f2a3
failover 345 bdd4f602
faults 1028 c772cd20
hadoop-0.20.2 259 02b309e9
hadoop-1.2.1 309 3a985708
hadoop-2.10.2 319 9ff0c629
hadoop-3.3.6 319 904bfbff
hadoop-3.5.0 666 81330395
spark-3.5.7 695 e5c1bdf4
spark-4.3.0 2437 10844406
spark-yarn 426 ec0ee0a0
storage 358 b4e23158
";

fn fixture_names() -> Vec<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(workspace().join("tests/fixtures")).unwrap() {
        if let Some(name) = entry.unwrap().file_name().to_str().unwrap().strip_suffix(".tar.gz") {
            names.push(name.to_owned());
        }
    }
    names.sort();
    names
}

/// Takes out what the release did not read: each master's queue, Spark's objects, pools, file systems, and one
/// master's final status.
fn remove_what_is_new(entries: &mut Vec<Entry>) {
    fn jobs_own_word(Entry { event, .. }: &Entry) -> Option<&Job> {
        let Some(Fact::Job(about)) = &event.fact else { return None };
        (event.provenance.as_ref()?.source() == Source::Job).then_some(about)
    }
    let is_queue = |about: &Job| about.job.starts_with("job_") && about.queue.is_some() && about.name.is_none();
    entries.retain(|entry| !jobs_own_word(entry).is_some_and(is_queue));
    entries.retain(|entry| !matches!(entry.event.fact, Some(Fact::Object(_))));

    for Entry { event, .. } in entries.iter_mut() {
        match &mut event.fact {
            Some(Fact::Receipt(receipt)) => receipt.pool = None,
            Some(Fact::BlockCopy(copy)) => copy.pool = None,
            Some(Fact::BlockRead(read)) => read.pool = None,
            Some(Fact::Split(split)) => split.pieces.iter_mut().for_each(|piece| piece.file_system = None),
            _ => {}
        }
    }

    // This application of `spark-yarn` runs in client mode. Its ApplicationMaster is the first container on worker3.
    let is_its_end = |about: &Job| about.job == "application_1798262709790_0001" && about.state().has_ended();
    let is_final_status = |entry: &Entry| entry.event.host == "worker3" && jobs_own_word(entry).is_some_and(is_its_end);
    if let Some(at) = entries.iter().position(is_final_status) {
        entries.remove(at);
    }
}

/// A line with the number of facts, and a checksum of them and their hosts, in order.
fn digest(name: &str, entries: &[Entry]) -> String {
    let mut checksum = flate2::Crc::new();
    for Entry { event, .. } in entries {
        let bare = Event { host: event.host.clone(), fact: event.fact.clone(), ..Event::default() };
        checksum.update(&bare.encode_to_vec());
    }
    format!("{name} {} {:08x}\n", entries.len(), checksum.sum())
}

/// What another build's `scan` makes of every node's files.
fn scan_with(agent: &OsStr, fixture: &Fixture) -> Vec<Entry> {
    let mut recordings = Vec::new();
    for node in NODES {
        let home = fixture.folder.path().join(node.name);
        let scan = Command::new(agent).args(["scan", "--host", node.name]).arg(home).output().unwrap();
        assert!(scan.status.success(), "{scan:?}");
        recordings.extend(scan.stdout);
    }
    Reader::new(&recordings[..]).map(Result::unwrap).collect()
}

#[test]
fn a_scan_of_real_runs_gives_the_released_facts_and_each_has_a_provenance() {
    if let Some(agent) = std::env::var_os("HADOOPWATCH_RELEASED_AGENT") {
        let scans = fixture_names().into_iter().map(|name| digest(&name, &scan_with(&agent, &Fixture::open(&name))));
        assert_eq!(scans.collect::<String>(), RELEASED, "what the released agent scans");
    }
    let mut digests = String::new();
    let mut sources = BTreeSet::new();
    for name in fixture_names() {
        let mut entries = Fixture::open(&name).scan();
        for Entry { event, .. } in &entries {
            let provenance = event.provenance.as_ref().unwrap_or_else(|| panic!("{name}: {event:?}"));
            assert!(may_say(provenance, event.fact.as_ref().unwrap()), "{name}: {event:?}");
            assert_eq!(provenance.job.is_empty(), provenance.source() != Source::Job, "{name}: {event:?}");
            sources.insert(provenance.source());
        }
        remove_what_is_new(&mut entries);
        digests += &digest(&name, &entries);
    }
    assert_eq!(digests, RELEASED);
    // Every log of the lab that gives a fact is a job's, or is named for its daemon.
    let known = [Source::Agent, Source::Job, Source::NameNode, Source::DataNode, Source::Scheduler, Source::Worker];
    assert_eq!(sources, known.into());
}

#[test]
fn a_running_agent_stamps_every_event() {
    let watched = tempfile::tempdir().unwrap();
    write(watched.path().join("application_1_0001/container_1/syslog"), PLACEMENT);
    write(
        watched.path().join("hadoop-hdfs-namenode-m1.log"),
        "completeFile: /a is closed by me\nAdding a new node: ?\n",
    );
    write_index(watched.path(), 0, &index([7]));
    let kept = tempfile::tempdir().unwrap();
    let recording = kept.path().join("recording.jsonl");
    let arguments =
        ["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--record", recording.to_str().unwrap()];
    let controller = Daemon::start("hadoopwatch", &arguments);
    let _agent = Daemon::agent(&controller.url(), watched.path(), "--backend inotify");

    let expected = BTreeSet::from(
        [
            r#"node {"source":"agent"}"#,
            r#"heartbeat {"source":"agent"}"#,
            r#"problem {"source":"agent"}"#,
            r#"file_closed {"source":"name_node"}"#,
            r#"attempt {"job":"job_1_0001","source":"job"}"#,
            r#"output {"job":"job_1_0001","source":"job"}"#,
        ]
        .map(str::to_owned),
    );
    let mut found = BTreeSet::new();
    eventually("each kind of event to be recorded", || {
        for line in std::fs::read_to_string(&recording).unwrap().lines() {
            // The header is no event, and the last line may be unfinished.
            let Ok(mut entry) = serde_json::from_str::<Value>(line) else { continue };
            entry.sort_all_objects();
            if let Some(fact) = entry["event"]["fact"].as_object() {
                found.extend(fact.keys().map(|kind| format!("{kind} {}", entry["event"]["provenance"])));
            }
        }
        found.len() >= expected.len()
    });
    assert_eq!(found, expected);
}
