//! Files that other projects published, against their known answers. `HADOOPWATCH_PUBLIC_DATA`
//! names a folder with `coflow/`, `hdfs-namespace/` and `hadoop-0.20/`; docs/lab.md says where they come from.

#![cfg(test)]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Cursor;
use std::path::PathBuf;
use std::process::Command;

use hadoopwatch::views::{Scope, flows};
use hadoopwatch_agent::namespace::edits::{Edit, Segment};
use hadoopwatch_agent::namespace::{Block, Entry, Tree, image};
use hadoopwatch_proto::Kind;
use hadoopwatch_proto::recording::Reader;
use hadoopwatch_tests::fixture::forecaster;
use xtask::shell::{Run, binary};

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HADOOPWATCH_PUBLIC_DATA").expect("HADOOPWATCH_PUBLIC_DATA is not set")).join(name)
}

/// The contents of each element of that name in Hadoop's XML dumps, in which they do not nest.
fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("<{name}>");
    xml.split(&start).skip(1).map(|rest| rest.split_once(&format!("</{name}>")).unwrap().0).collect()
}

fn blocks(xml: &str, id: &str, bytes: &str) -> Vec<Block> {
    let pairs = elements(xml, id).into_iter().zip(elements(xml, bytes));
    pairs.map(|(id, bytes)| Block { id: id.parse().unwrap(), bytes: bytes.parse().unwrap() }).collect()
}

#[test]
#[ignore = "needs HADOOPWATCH_PUBLIC_DATA"]
fn public_data_edit_logs_match_their_xml_twins() {
    for (release, records, added) in [("2.4.1", 75, 10), ("2.7.3-hdp", 91, 12), ("3.1.1-hdp", 121, 15)] {
        let name = format!("hdfs-namespace/editsStored-{release}");
        let mut segment = Segment::open(File::open(data(&name)).unwrap(), None).unwrap();
        let edits: Vec<(u64, Edit)> = std::iter::from_fn(|| segment.next_edit().unwrap()).collect();
        assert_eq!(edits.len(), records);
        assert_eq!(edits.iter().filter(|(_, edit)| matches!(edit, Edit::AddBlock(..))).count(), added);
        let xml = fs::read_to_string(data(&format!("{name}.xml"))).unwrap();
        for ((transaction, edit), record) in edits.into_iter().zip(elements(&xml, "RECORD")) {
            let text = |name: &str| elements(record, name)[0].to_owned();
            let blocks = blocks(record, "BLOCK_ID", "NUM_BYTES");
            let expected = match &*text("OPCODE") {
                "OP_ADD" | "OP_CLOSE" | "OP_UPDATE_BLOCKS" => Edit::SetBlocks(text("PATH"), blocks),
                "OP_ADD_BLOCK" => Edit::AddBlock(text("PATH"), blocks),
                "OP_MKDIR" => Edit::MakeFolder(text("PATH")),
                "OP_DELETE" => Edit::Delete(text("PATH")),
                code @ ("OP_RENAME" | "OP_RENAME_OLD") => {
                    Edit::Rename { from: text("SRC"), to: text("DST"), may_enter: code != "OP_RENAME" }
                }
                "OP_CONCAT_DELETE" => Edit::Concat {
                    target: text("TRG"),
                    sources: elements(record, "SOURCE1")
                        .into_iter()
                        .chain(elements(record, "SOURCE2"))
                        .map(Into::into)
                        .collect(),
                },
                "OP_TRUNCATE" => Edit::Truncate {
                    path: text("SRC"),
                    length: text("NEWLENGTH").parse().unwrap(),
                    last: blocks.last().copied(),
                },
                _ => Edit::Other,
            };
            assert_eq!((transaction.to_string(), edit), (text("TXID"), expected));
        }
    }
}

/// Each file's blocks, and the number of folders.
fn loaded(name: &str) -> (Vec<Vec<Block>>, usize) {
    let mut tree = Tree::new(&[], 1 << 20);
    image::load(Cursor::new(fs::read(data(&format!("hdfs-namespace/{name}"))).unwrap()), &mut tree).unwrap();
    let files = tree
        .entries()
        .values()
        .filter_map(|entry| if let Entry::File(blocks) = entry { Some(blocks.clone()) } else { None });
    let files: Vec<_> = files.collect();
    let folders = tree.entries().len() - files.len();
    (files, folders)
}

#[test]
#[ignore = "needs HADOOPWATCH_PUBLIC_DATA"]
fn public_data_images_have_their_files_folders_and_bytes() {
    for name in ["fsi_small_h2x.img", "fsi_small_h3_2.img"] {
        let (files, folders) = loaded(name);
        assert_eq!(
            (files.len(), folders, files.concat().iter().map(|block| block.bytes).sum::<u64>()),
            (16, 14, 356_417_536),
            "{name}"
        );
    }
    let (files, folders) = loaded("fsimage_0000000000000061740");
    let xml = fs::read_to_string(data("hdfs-namespace/fsimage_0000000000000061740.xml")).unwrap();
    let (mut ours, mut theirs) = (files.concat(), blocks(&elements(&xml, "block").concat(), "id", "numBytes"));
    [&mut ours, &mut theirs].into_iter().for_each(|blocks| blocks.sort_by_key(|block| block.id));
    assert_eq!((files.len(), folders, ours.len()), (100, 116, 100));
    assert_eq!(ours, theirs);
}

#[test]
#[ignore = "needs HADOOPWATCH_PUBLIC_DATA"]
fn public_data_trace_of_hadoop_0_20_has_its_fetches_reads_and_writes() {
    let mut recording = Vec::new();
    hadoopwatch_agent::scan::run(Some("one".into()), &[data("hadoop-0.20/ClientTrace.log")], &mut recording).unwrap();
    let entries: Vec<_> = Reader::new(&recording[..]).map(Result::unwrap).collect();
    let flows = flows::rows(&Scope::of(&forecaster(&entries), None));
    let sum = |kind: Kind, on_wire: fn(u64) -> u64| {
        let bytes: Vec<u64> =
            flows.iter().filter(|flow| flow.kind() == kind).map(|flow| on_wire(flow.observed_bytes())).collect();
        (bytes.len(), bytes.iter().sum::<u64>())
    };
    assert_eq!(sum(Kind::Shuffle, |bytes| bytes), (80, 105_098_599));
    assert_eq!(sum(Kind::Import, |bytes| bytes + 4 * bytes.div_ceil(512)), (10, 106_132_038));
    assert_eq!(sum(Kind::Export, |bytes| bytes), (8, 105_309_054));
    assert!(flows.iter().all(|flow| flow.local == Some(true)));

    let (mut ours, mut theirs) = (BTreeMap::new(), BTreeMap::new());
    for flow in flows.iter().filter(|flow| flow.kind() == Kind::Shuffle) {
        *ours.entry(flow.src()).or_insert(0) += flow.observed_bytes();
    }
    let matrix = fs::read_to_string(data("hadoop-0.20/chukwa-map-reduce-bytes.tsv")).unwrap();
    for cells in matrix.lines().map(|line| line.split('\t').collect::<Vec<_>>()) {
        *theirs.entry(cells[0]).or_insert(0) += cells[2].parse::<u64>().unwrap();
    }
    assert_eq!(ours, theirs);
}

/// The trace is simulated by the built binary. Its alone times come from another program, in steps of 8 ms.
#[test]
#[ignore = "needs HADOOPWATCH_PUBLIC_DATA"]
fn public_data_facebook_trace_no_coflow_beats_its_time_alone_and_default_beats_sincronia() {
    let reference = fs::read_to_string(data("coflow/lower_bound.csv")).unwrap();
    let alone = reference.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<f64>().unwrap());
    let times = |policy: &str| {
        let mut simulate = Command::new(binary("hadoopwatch"));
        simulate.args(["simulate", "--port-rate", "131072000", "--output", "json", "--policy", policy, "--trace"]);
        let rows = simulate.arg(data("coflow/FB2010-1Hr-150-0.txt")).text().unwrap();
        let time = |row| serde_json::from_str::<serde_json::Value>(row).unwrap()["cct_ms"].as_f64().unwrap();
        let mut times: Vec<f64> = rows.lines().map(time).collect();
        assert_eq!(times.len(), 526);
        assert!(times.iter().zip(alone.clone()).all(|(time, alone)| *time > alone - 8.0), "{policy}");
        times.sort_by(f64::total_cmp);
        (times.iter().sum::<f64>() / 526.0, times[499])
    };
    let ((mean, p95), (rival, _)) = (times("default"), times("sincronia"));
    assert!(mean <= 21_800.0 && p95 <= 40_000.0 && mean < rival, "{mean} {p95} {rival}");
}
