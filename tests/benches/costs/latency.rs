//! From the close of an index to the moment from which the controller would answer with its flows.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hadoopwatch_proto::recording::Reader;
use hadoopwatch_proto::{Fact, now_us};
use hadoopwatch_tests::daemons::eventually;
use hadoopwatch_tests::synthetic::{index, index_path};

use crate::gauge::{self, quantile, table};

const ROUNDS: usize = 4;
const MAPS: usize = 250;
const GAP: Duration = Duration::from_millis(10);
const BARE: &str = "three bare threads";

pub fn run() -> String {
    let mut backends = [("ebpf", Vec::new()), ("inotify", Vec::new()), (BARE, Vec::new())];
    for _ in 0..ROUNDS {
        for (backend, millis) in &mut backends {
            millis.extend(if *backend == BARE { bare() } else { round(backend) });
        }
    }
    let row = |(backend, millis): (&str, Vec<f64>)| {
        format!("{backend} | {} | {:.2} | {:.2}", millis.len(), quantile(&millis, 0.5), quantile(&millis, 0.99))
    };
    table("backend | indexes | median ms | p99 ms", backends.map(row))
}

/// What the machine takes to wake as many threads in turn as an index does: the watcher, the uplink and the controller.
fn bare() -> Vec<f64> {
    let (start, mut last) = mpsc::channel::<Instant>();
    for _ in 0..2 {
        let (next, receiver) = mpsc::channel();
        let earlier = std::mem::replace(&mut last, receiver);
        std::thread::spawn(move || earlier.iter().try_for_each(|began| next.send(began)));
    }
    let end = std::thread::spawn(move || last.iter().map(|began| 1e3 * began.elapsed().as_secs_f64()).collect());
    for _ in 0..MAPS {
        std::thread::sleep(GAP);
        start.send(Instant::now()).unwrap();
    }
    drop(start);
    end.join().unwrap()
}

fn round(backend: &str) -> Vec<f64> {
    let (home, elsewhere, content) = (gauge::folder(), gauge::folder(), index([1000; 100]));
    let recording = elsewhere.path().join("recording.jsonl");
    let controller = gauge::controller(&format!("--record {}", recording.display()));
    let _agent = gauge::agent(&controller, home.path(), backend);
    let closes: Vec<i64> = (0..MAPS)
        .map(|map| {
            let path = index_path(home.path(), map);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::thread::sleep(GAP);
            let mut file = File::create(path).unwrap();
            file.write_all(&content).unwrap();
            let closed_us = now_us();
            drop(file);
            std::thread::sleep(GAP);
            closed_us
        })
        .collect();
    let mut millis = Vec::new();
    eventually("every index", || {
        let entries = Reader::new(BufReader::new(File::open(&recording).unwrap())).flatten();
        let outputs = entries.filter_map(|entry| {
            if let Fact::Output(output) = entry.event.fact? { Some((output.map, entry.received_us)) } else { None }
        });
        millis = outputs.map(|(map, received_us)| (received_us - closes[map as usize]) as f64 / 1e3).collect();
        millis.len() == MAPS
    });
    millis
}
