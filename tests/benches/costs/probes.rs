//! What one agent adds to a single call.

use std::any::Any;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use hadoopwatch_agent::activity::Source;
use hadoopwatch_agent::files::Root;
use hadoopwatch_agent::frameworks::wanted;
use hadoopwatch_agent::probes::{Probes, attach_empty};
use hadoopwatch_proto::{Carrier, FilePart, Mark};
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::synthetic::{sink, write};

use crate::gauge::{self, median, quantile, seconds, spread, table};

const ROUNDS: usize = 20;
/// Rounds of which only an arm's quickest counts.
const SET: usize = 4;
const TRIES: usize = 11;
const ARMS: [&str; 4] = ["none", "empty", "ebpf", "inotify"];
const LINE: &[u8] =
    b"2026-12-25 20:55:25,504 INFO [main] org.apache.hadoop.security.SecurityUtil: Updating Configuration\n";
/// The first calls, whose baseline is inotify.
const APPENDS: usize = 3;
const CALLS: [&str; 8] = [
    "append real lines to a watched log, 1 ms apart",
    "the same, back to back",
    "only the lines with a cue, 1 ms apart",
    "write to an unwatched file",
    "open it",
    "close it, after reading",
    "close it, after writing",
    "open, write and close together",
];

pub fn run() -> String {
    let (home, controller) = (gauge::folder(), gauge::controller(""));
    let (log, other) =
        (write(home.path().join("watched/a/b/daemon.log"), ""), write(home.path().join("other/a/b/part-00000"), ""));
    let lines = real_lines();
    // By call, arm and round.
    let (mut times, mut stray) = (vec![vec![Vec::new(); ARMS.len()]; CALLS.len()], 0);
    for arm in (0..ROUNDS).flat_map(|round| (0..ARMS.len()).map(move |turn| (round + turn) % ARMS.len())) {
        fs::write(&log, "").unwrap();
        let agent = (arm > 1).then(|| gauge::agent(&controller, &home.path().join("watched"), ARMS[arm]));
        let _empty: Option<Box<dyn Any>> = (arm == 1).then(|| Box::new(attach_empty().unwrap()) as _);
        let unwatched = unwatched(&other);
        stray += agent.iter().map(|agent| agent.metric("hadoopwatch_agent_records_total").unwrap()).sum::<u64>();
        times
            .iter_mut()
            .zip(appends(&log, &lines).into_iter().chain(unwatched))
            .for_each(|(call, nanos)| call[arm].push(nanos));
    }
    let rows = CALLS.iter().zip(times).enumerate().map(|(at, (call, arms))| {
        let arms: Vec<Vec<f64>> = arms.iter().map(|rounds| quickest(rounds)).collect();
        let added =
            |arm: usize| arms[arm].iter().zip(&arms[0]).map(|(with, without)| with - without).collect::<Vec<_>>();
        let baseline = if at < APPENDS { 3 } else { 1 };
        let (ours, theirs) = (added(2), added(baseline));
        let ratio = median(&ours) / median(&theirs);
        format!(
            "{call} | {:.0} | {} | {} | {} | {ratio:.2}",
            median(&arms[0]),
            ARMS[baseline],
            spread(&theirs, 0),
            spread(&ours, 0)
        )
    });
    let calls = table("call | ns alone | baseline | ns that it adds | ns that we add | ratio", rows);
    format!("{calls}\n\nRecords from the unwatched file: {stray}.\n\n{}", sendfile(home.path()))
}

/// The least time in each set. A virtual machine's neighbours slow it for seconds on end, by more than we add to a call.
fn quickest(rounds: &[f64]) -> Vec<f64> {
    rounds.chunks(SET).map(|set| quantile(set, 0.0)).collect()
}

/// The median of several tries, in nanoseconds a call.
fn each(calls: usize, mut work: impl FnMut() -> f64) -> f64 {
    median(&(0..TRIES).map(|_| work() * 1e9 / calls as f64).collect::<Vec<_>>())
}

/// Of all a real run's logs, shuffled: any lines, and those with a cue.
fn real_lines() -> [Vec<String>; 2] {
    let (fixture, cues) = (Fixture::open("hadoop-3.5.0"), wanted().cues);
    let logs = [fixture.files("syslog"), fixture.files(".log")].concat();
    let text: String = logs.iter().map(|log| fs::read_to_string(log).unwrap()).collect();
    let mut all: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    let cued = all.iter().filter(|line| cues.iter().any(|cue| line.contains(cue))).cloned().collect();
    [all, cued]
}

fn appends(path: &Path, [all, cued]: &[Vec<String>; 2]) -> [f64; APPENDS] {
    let log = File::options().append(true).open(path).unwrap();
    let append = |line: &String| (&log).write_all(line.as_bytes()).unwrap();
    let after_a_pause = |line: &String| {
        // Spinning keeps the writer's core as warm as a busy task's.
        let began = Instant::now();
        while began.elapsed() < Duration::from_millis(1) {}
        seconds(|| append(line))
    };
    // A mean, since the few lines that wake the agent are what counts.
    let spaced = |lines: &[String]| {
        let mut batches = lines.chunks(lines.len() / TRIES);
        each(lines.len() / TRIES, || batches.next().unwrap().iter().map(after_a_pause).sum())
    };
    [spaced(&all[..1100]), each(5000, || seconds(|| all[..5000].iter().for_each(append))), spaced(&cued[..220])]
}

fn unwatched(path: &Path) -> [f64; 5] {
    const OPEN: usize = 500;
    let open = |to_write: bool| File::options().read(true).write(to_write).open(path).unwrap();
    let many = |to_write: bool| (0..OPEN).map(|_| open(to_write)).collect::<Vec<_>>();
    let close = |to_write: bool| {
        each(OPEN, || {
            let files = many(to_write);
            seconds(|| drop(files))
        })
    };
    let (file, mut held) = (open(true), Vec::new());
    [
        each(5000, || seconds(|| (0..5000).for_each(|_| file.write_all_at(LINE, 0).unwrap()))),
        each(OPEN, || {
            held.clear();
            seconds(|| held.extend((0..OPEN).map(|_| open(false))))
        }),
        close(false),
        close(true),
        each(2000, || seconds(|| (0..2000).for_each(|_| open(true).write_all(LINE).unwrap()))),
    ]
}

fn sendfile(home: &Path) -> String {
    const BYTES: u64 = 64 << 20;
    let (data, socket) = (write(home.join("watched/blk_7"), vec![7; BYTES as usize]), sink("127.0.0.1").0);
    let nanos = |piece: usize| {
        let once = || {
            let (file, mut offset) = (File::open(&data).unwrap(), 0);
            while offset < BYTES {
                rustix::fs::sendfile(&socket, &file, Some(&mut offset), piece).unwrap();
            }
        };
        each(1, || seconds(once))
    };
    let (pieces, mut rounds) =
        ([("64 KiB, as from a DataNode", 64 << 10), ("the whole file, as in a shuffle", BYTES as usize)], Vec::new());
    for _ in 0..ROUNDS {
        let without = pieces.map(|(_, piece)| nanos(piece));
        let empty = attach_empty().map(|_programs| pieces.map(|(_, piece)| nanos(piece))).unwrap();
        let mut probes = Probes::attach(&wanted(), 1 << 20, true).unwrap();
        probes.watch(&Root::open(&home.join("watched")).unwrap()).unwrap();
        let carrier = Some(Carrier::File(FilePart { name: "blk_7".into(), offset: 0 }));
        let mut marker = probes.mark(&["lo".into()]).unwrap();
        let with = pieces.map(|(_, piece)| {
            marker.replace(&[Mark { peers: vec!["127.0.0.1".into()], dscp: 5, carrier: carrier.clone() }]).unwrap();
            nanos(piece)
        });
        assert!(!probes.wait(Duration::ZERO).unwrap().is_empty());
        rounds.push([without, empty, with]);
    }
    let rows = pieces.iter().enumerate().map(|(at, (name, _))| {
        let arms = [0, 1, 2].map(|arm| quickest(&rounds.iter().map(|round| round[arm][at]).collect::<Vec<_>>()));
        let share = |arm: usize| {
            spread(&arms[arm].iter().zip(&arms[0]).map(|(with, without)| 100.0 * without / with).collect::<Vec<_>>(), 1)
        };
        format!("{name} | {:.0} | {} | {}", 8.0 * BYTES as f64 / median(&arms[0]), share(1), share(2))
    });
    table("each sendfile takes | Gb/s with no agent | % of that, with empty programs | watched and marked", rows)
}
