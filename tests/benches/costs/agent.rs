//! An agent's CPU and memory while a real job's file activity is replayed under it, many times over.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hadoopwatch_proto::{Fact, Transfer};
use hadoopwatch_tests::fixture::Fixture;
use hadoopwatch_tests::synthetic::{sink, write};
use xtask::eval::charts::{self, Series};

use crate::cast::RealJob;
use crate::gauge::{self, cpu_seconds, megabytes, own_cpu_seconds, table};

const SECONDS: f64 = 20.0;
const WARM_UP: f64 = 5.0;
const DAY: f64 = 86_400.0;

enum Act {
    Append(PathBuf, String),
    Publish(PathBuf, Vec<u8>),
    Send(PathBuf, u64),
}

/// What the job did on all workers, by the second from its start.
struct Activity {
    acts: Vec<(f64, Act)>,
    seconds: f64,
    /// Containers that ran at once, on average.
    tasks: f64,
}

/// Its backend and its tasks. The first two are drawn.
const ARMS: [(&str, f64); 3] = [("ebpf", 3.0), ("ebpf", 30.0), ("inotify", 30.0)];

struct Cost {
    acts_per_s: f64,
    events_per_s: f64,
    /// In percent of a core: the agent's, and what the writers lose.
    own: f64,
    writers: f64,
    resident_mb: f64,
}

pub fn run() -> String {
    let activity = activity(&Fixture::open("hadoop-3.5.0"));
    let costs = ARMS.map(|(backend, tasks)| measure(&activity, backend, tasks));
    let column = |name: &str, value: fn(&Cost) -> f64| Series::new(name, costs[..2].iter().map(value));
    let names: Vec<String> = ARMS[..2].iter().map(|(_, tasks)| format!("{tasks} tasks")).collect();
    let series = [column("CPU, %", |cost| cost.own + cost.writers), column("memory, MB", |cost| cost.resident_mb)];
    charts::bars(&xtask::bench::figure("agent"), "One agent, with its probes", "% of a core, and MB", &names, &series)
        .unwrap();
    let row = |((backend, tasks), Cost { acts_per_s, events_per_s, own, writers, resident_mb })| {
        format!(
            "{backend} | {tasks} | {acts_per_s:.0} | {events_per_s:.0} | {own:.2} | {writers:.2} | {:.2} | {resident_mb:.1}",
            own + writers
        )
    };
    let header = "backend | tasks | lines, files and transfers/s | events/s | agent, % of a core | added to the writers | both | MB";
    table(header, ARMS.into_iter().zip(costs).map(row))
}

fn measure(activity: &Activity, backend: &str, tasks: f64) -> Cost {
    let (home, controller) = (gauge::folder(), gauge::controller(""));
    let (alone, _) = replay(activity, tasks, &home.path().join("alone"), || ());
    fs::remove_dir_all(home.path().join("alone")).unwrap();
    let (agent, mut before) = (gauge::agent(&controller, home.path(), backend), (0, 0.0));
    let events = || agent.metric("hadoopwatch_agent_events_total").unwrap();
    let (watched, acts) =
        replay(activity, tasks, &home.path().join("watched"), || before = (events(), cpu_seconds(&agent)));
    let [own, writers] = [cpu_seconds(&agent) - before.1, watched - alone].map(|seconds| 100.0 * seconds / SECONDS);
    assert!(controller.status()["lost"] == 0 && !controller.ask("jobs").is_empty());
    let [acts_per_s, events_per_s] = [acts, events() - before.0].map(|count| count as f64 / SECONDS);
    Cost { acts_per_s, events_per_s, own, writers, resident_mb: megabytes(&agent, "VmRSS") }
}

/// The time of day at the start of a line of log4j's.
fn stamp(line: &str) -> Option<f64> {
    let parts = line.get(11..23)?.replace(',', ".");
    parts.split(':').try_fold(0.0, |sum, part| Some(60.0 * sum + part.parse::<f64>().ok()?))
}

fn activity(fixture: &Fixture) -> Activity {
    let job = RealJob::of(fixture);
    let (mut acts, mut task_seconds) = (Vec::new(), 0.0);
    let relative = |path: &Path| path.strip_prefix(&fixture.folder).unwrap().to_owned();
    let since_start = |time_of_day: f64| (time_of_day - job.began_us as f64 / 1e6).rem_euclid(DAY);
    for log in [fixture.files("syslog"), fixture.files(".log")]
        .concat()
        .iter()
        .filter(|log| !relative(log).starts_with("master"))
    {
        let (mut at, first) = (DAY, acts.len());
        for line in fs::read_to_string(log).unwrap().split_inclusive('\n') {
            at = stamp(line).map_or(at, since_start);
            acts.extend((at < job.seconds).then(|| (at, Act::Append(relative(log), line.to_owned()))));
        }
        if let (true, [(began, _), .., (ended, _)]) = (log.ends_with("syslog"), &acts[first..]) {
            task_seconds += ended - began;
        }
    }
    let indexes = fixture.files("file.out.index");
    let index = |attempt: &str| indexes.iter().find(|path| path.parent().unwrap().ends_with(attempt)).unwrap();
    let sent = |path: PathBuf, transfer: &Option<Transfer>| {
        transfer.as_ref().filter(|one| one.ended).map(|one| Act::Send(path, one.bytes))
    };
    for (at, event) in &job.events {
        let act = match &event.fact {
            Some(Fact::Output(output)) => {
                Some(Act::Publish(relative(index(&output.attempt)), fs::read(index(&output.attempt)).unwrap()))
            }
            Some(Fact::Fetch(fetch)) => sent(relative(index(&fetch.attempt)).with_extension(""), &fetch.transfer),
            Some(Fact::BlockRead(read)) => sent(format!("BP-1/blk_{}", read.block).into(), &read.transfer),
            _ => None,
        };
        acts.extend(act.map(|act| (*at, act)));
    }
    Activity { acts, seconds: job.seconds, tasks: task_seconds / job.seconds }
}

/// Gives the CPU seconds that the replay has taken since it called `begin`, and its acts in that time.
fn replay(activity: &Activity, tasks: f64, home: &Path, begin: impl FnOnce()) -> (f64, u64) {
    // Copies run side by side, out of step, and a little slower than the job if their number is not whole.
    let copies = (tasks / activity.tasks).ceil();
    let (pace, mut due) = (tasks / activity.tasks / copies, Vec::new());
    for copy in 0..copies as u32 {
        let shift = (0.4 + f64::from(copy) / copies) * activity.seconds;
        due.extend(activity.acts.iter().map(|(at, act)| ((at - shift).rem_euclid(activity.seconds) / pace, copy, act)));
    }
    due.retain(|(at, ..)| *at < WARM_UP + SECONDS);
    due.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (socket, mut logs, mut begin) = (sink("127.0.0.1").0, HashMap::new(), Some(begin));
    let (began, mut before, mut acts) = (Instant::now(), 0.0, 0);
    let sleep_until = |at: f64| std::thread::sleep(Duration::from_secs_f64(at).saturating_sub(began.elapsed()));
    for (at, copy, act) in due {
        if let Some(begin) = begin.take_if(|_| at >= WARM_UP) {
            sleep_until(WARM_UP);
            begin();
            (before, acts) = (own_cpu_seconds(), 0);
        }
        sleep_until(at);
        let place = |path: &Path| home.join(copy.to_string()).join(path);
        match act {
            Act::Append(path, line) => {
                let open = || File::options().append(true).open(write(place(path), "")).unwrap();
                logs.entry((copy, path)).or_insert_with(open).write_all(line.as_bytes()).unwrap();
            }
            Act::Publish(path, content) => {
                fs::rename(write(place(path).with_extension("draft"), content), place(path)).unwrap();
            }
            Act::Send(path, bytes) => {
                // A call for each 64 KiB, as a DataNode makes. One byte stands for each, since the probes see only calls.
                let calls = bytes.div_ceil(64 << 10) as usize;
                let file = File::open(write(place(path), vec![0; calls])).unwrap();
                (0..calls).for_each(|_| _ = rustix::fs::sendfile(&socket, &file, None, 1).unwrap());
            }
        }
        acts += 1;
    }
    sleep_until(WARM_UP + SECONDS);
    (own_cpu_seconds() - before, acts)
}
