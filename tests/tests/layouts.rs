//! Real runs' logs, as people and their collectors save them.

#![cfg(test)]

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use hadoopwatch::views::{Scope, flows, status};
use hadoopwatch_proto::FlowRow;
use hadoopwatch_tests::fixture::{Fixture, forecaster};

type Layout = fn(&str) -> Vec<u8>;

const LAYOUTS: [(&str, Layout); 4] = [
    ("syslog, saved on Windows", |line| {
        let line = line.replace("NM: [worker", "NM: [WORKER").replace("tracker_w", "tracker_W");
        format!("Dec 25 10:00:00 node hadoop[7]: {line} \r\n\r\n").into()
    }),
    ("compose, with a thread named in Latin-1", |line| [b"worker-1  | [caf\xe9] ", line.as_bytes(), b"\n"].concat()),
    ("a vendor's, with the source after the message", |line| format!("[INFO ] | {line} | Source.java:12\n").into()),
    ("Docker's JSON", |line| {
        let text = serde_json::to_string(&format!("{line}\n")).unwrap();
        let text = text.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        format!("{{\"log\":{text},\"stream\":\"stderr\",\"time\":\"2026-12-25T10:00:00.1Z\"}}\n").into()
    }),
];

/// Estimates go by the files' times, which saving changes, and some ids by a line's checksum.
fn described(fixture: &Fixture) -> Vec<String> {
    let forecaster = forecaster(&fixture.scan());
    let problems = status::rows(&Scope::of(&forecaster, None)).into_iter().filter_map(|host| host.last_problem);
    let flows = flows::rows(&Scope::of(&forecaster, None)).into_iter().map(|flow| {
        assert_eq!((flow.started_at_ms, flow.ended_at_ms), (None, None), "a scan knows no times: {flow:?}");
        let mut flow = FlowRow { id: String::new(), ..flow };
        if flow.hop.is_some() {
            flow = FlowRow { forecast_bytes: 0, low_bytes: None, high_bytes: None, ..flow };
        }
        format!("{flow:?}")
    });
    let mut rows: Vec<String> = flows.chain(problems).collect();
    rows.sort();
    rows
}

fn assert_same_after(what: &str, save: impl Fn(&Path, String)) {
    for name in ["hadoop-0.20.2", "hadoop-3.5.0", "spark-3.5.7"] {
        let fixture = Fixture::open(name);
        let clean = described(&fixture);
        for path in ["syslog", ".log", "stderr"].into_iter().flat_map(|ending| fixture.files(ending)) {
            save(&path, fs::read_to_string(&path).unwrap());
        }
        let saved = described(&fixture);
        assert_eq!(saved.iter().find(|row| clean.binary_search(row).is_err()), None, "{name}: {what}");
        assert_eq!(saved.len(), clean.len(), "{name}: {what}");
    }
}

#[test]
fn another_layout_gives_the_same_flows() {
    for (what, layout) in LAYOUTS {
        assert_same_after(what, |path, text| {
            let lines: Vec<u8> = text.lines().flat_map(layout).collect();
            fs::write(path, ["\u{feff}".as_bytes(), lines.trim_ascii_end()].concat()).unwrap();
        });
    }
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzipped_logs_give_the_same_flows() {
    assert_same_after("gzip, in two members", |path, text| {
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        fs::write(format!("{}.gz", path.display()), [gzip(first), gzip(second)].concat()).unwrap();
        fs::remove_file(path).unwrap();
    });
}

#[test]
fn a_log_that_cannot_be_unpacked_is_named() {
    for (name, cause) in
        [("old.log.1.gz", "old.log.1.gz: "), ("old.log.xz", "old.log.xz: compressed, and not with gzip")]
    {
        let fixture = Fixture::open("hadoop-0.20.2");
        fs::write(fixture.folder.path().join("master").join(name), &gzip(b"a line\n")[..12]).unwrap();
        assert!(
            status::rows(&Scope::of(&forecaster(&fixture.scan()), None))[0].last_problem().contains(cause),
            "{name}"
        );
    }
}
