//! The agent's reading of real logs, beside `grep -F` for the same cues.

use std::fs::{self, File};
use std::process::Command;

use hadoopwatch_agent::files::Root;
use hadoopwatch_agent::frameworks::{Class, wanted};
use hadoopwatch_agent::observer::Observer;
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::synthetic::write;
use xtask::shell::Run;

use crate::gauge::{self, median, seconds, spread, table};

const BYTES: usize = 16 << 20;
/// Each kind of log: the run that it is from, and what its files' names have.
const KINDS: [(&str, &str, &str); 7] = [
    ("all of a Hadoop run", "hadoop-3.5.0", "log"),
    ("tasks and their master", "hadoop-3.5.0", "syslog"),
    ("NodeManager", "hadoop-3.5.0", "-nodemanager-"),
    ("ResourceManager", "hadoop-3.5.0", "-resourcemanager-"),
    ("NameNode", "hadoop-3.5.0", "-namenode-"),
    ("DataNode", "hadoop-3.5.0", "-datanode-"),
    ("Spark's executors", "spark-3.5.7", "stderr"),
];

pub fn run() -> String {
    table("log | % of lines with a cue | grep -F, MB/s | ours | ratio", KINDS.map(measure))
}

fn measure((kind, run, name): (&str, &str, &str)) -> String {
    let (fixture, home) = (Fixture::open(run), gauge::folder());
    let logs = fixture.files("").into_iter().filter(|path| path.file_name().unwrap().to_string_lossy().contains(name));
    let real: Vec<u8> = logs.flat_map(|path| fs::read(path).unwrap()).collect();
    let text = real.repeat(BYTES.div_ceil(real.len()));
    let (log, found) = (write(home.path().join("all.log"), &text), home.path().join("found"));
    let (words, place) =
        (write(home.path().join("words"), wanted().cues.join("\n")), Root::open(home.path()).unwrap().place("all.log"));
    let rounds = [(); 7].map(|()| {
        let mut grep = Command::new("grep");
        grep.env("LC_ALL", "C").args(["-a", "-F", "-f"]).args([&words, &log]).stdout(File::create(&found).unwrap());
        let mut observer = Observer::new(|_, fact| drop(std::hint::black_box(fact)));
        [seconds(|| drop(grep.run())), seconds(|| observer.consume(&place, Class::Log, 0))]
            .map(|took| text.len() as f64 / 1e6 / took)
    });
    let lines = |text: &[u8]| text.split(|byte| *byte == b'\n').skip(1).count() as f64;
    let cued = 100.0 * lines(&fs::read(found).unwrap()) / lines(&text);
    let ([theirs, ours], ratios) =
        ([0, 1].map(|arm| median(&rounds.map(|round| round[arm]))), rounds.map(|[theirs, ours]| ours / theirs));
    format!("{kind} | {cued:.0} | {theirs:.0} | {ours:.0} | {}", spread(&ratios, 2))
}
