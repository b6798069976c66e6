//! What it costs to count a host's TCP connections, when there are many and they come and go quickly.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use hadoopwatch_tests::collector::Collector;
use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::neighbour::{FAR, Neighbour};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::gauge::{self, cpu_seconds, median, megabytes, own_cpu_seconds, spread, table};

const OPEN: usize = 10_000;
/// The connections go to this many services in turn.
const SERVICES: usize = 100;
const TICK: Duration = Duration::from_millis(10);
/// With these, each second has 1,000 new connections, and each open one carries something every five seconds.
const NEW_PER_TICK: usize = 10;
const STIRRED_PER_TICK: usize = 20;
const TICKS: u32 = 2400;
const ROUNDS: usize = 3;
const QUESTION: [u8; 100] = [7; 100];
const ANSWER: [u8; 1000] = [7; 1000];

struct Load {
    services: Vec<TcpListener>,
    open: Vec<TcpStream>,
}

/// What one run of the load has shown. The shares are in percent of a core.
struct Run {
    agent_share: f64,
    /// This is the load's time in its short connections, which includes that of the probes.
    load_share: f64,
    resident_mb: f64,
    new_per_second: f64,
    looks_per_second: f64,
    lost: u64,
}

pub fn run() -> String {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let far = Neighbour::plug_in();
    let listen = || far.run(|| (0..SERVICES).map(|_| TcpListener::bind((FAR, 0)).unwrap()).collect::<Vec<_>>());
    // These never accept, which spares half of the descriptors. The kernel takes the connections and their bytes for them.
    let sinks = listen();
    let load = Load { services: listen(), open: sinks.iter().cycle().take(OPEN).map(connect).collect() };

    let mut off = Vec::new();
    let mut on = Vec::new();
    for _ in 0..ROUNDS {
        off.push(measure(&load, false));
        on.push(measure(&load, true));
    }
    let added = |figure: fn(&Run) -> f64| -> Vec<f64> {
        on.iter().zip(&off).map(|(on, off)| figure(on) - figure(off)).collect()
    };
    let usual = |figure: fn(&Run) -> f64| median(&on.iter().map(figure).collect::<Vec<_>>());
    let row = format!(
        "{OPEN} | {:.0} | {} | {} | {:.1} | {:.1} | {}",
        usual(|run| run.new_per_second),
        spread(&added(|run| run.agent_share), 2),
        spread(&added(|run| run.load_share), 2),
        median(&added(|run| run.resident_mb)),
        1.0 / usual(|run| run.looks_per_second),
        on.iter().map(|run| run.lost).sum::<u64>(),
    );
    table(
        "open | new/s | added to the agent, % of a core | added to the load | MB added | s between looks | lost",
        [row],
    )
}

fn measure(load: &Load, is_counting: bool) -> Run {
    let folder = gauge::folder();
    let collector = Collector::start();
    let options = format!("--backend ebpf --cpu-budget 100 --sockets={is_counting}");
    let mut agent = Daemon::agent(&collector.url, folder.path(), &options);
    let metric = |name: &str| agent.metric(&format!("hadoopwatch_agent_{name}")).unwrap();
    eventually("the agent", || metric("rescans_total") == 1 && metric("sees_closes") == u64::from(is_counting));
    // A connection's first payload is reported with its port. That happens once, and is not what is measured.
    load.open.iter().for_each(ask);
    let looks_at_start = metric("socket_looks_total");
    eventually("a look", || !is_counting || metric("socket_looks_total") > looks_at_start);
    std::thread::sleep(Duration::from_secs(1));

    let looks_before = metric("socket_looks_total");
    let cpu_before = cpu_seconds(&agent);
    let began = Instant::now();
    let load_cpu = load.apply();
    let seconds = began.elapsed().as_secs_f64();
    let agent_cpu = cpu_seconds(&agent) - cpu_before;
    let looks = metric("socket_looks_total") - looks_before;
    let resident_mb = megabytes(&agent, "VmRSS");

    // An open connection's bytes count once they are acknowledged, which the far host may put off.
    std::thread::sleep(Duration::from_millis(500));
    agent.signal(Signal::TERM);
    assert!(agent.wait().success());
    let lost = collector.heartbeat().unwrap().counting.map_or(0, |counting| counting.lost);
    if is_counting {
        check_totals(&collector, lost);
    }
    Run {
        agent_share: 100.0 * agent_cpu / seconds,
        load_share: 100.0 * load_cpu / seconds,
        resident_mb,
        new_per_second: f64::from(TICKS) * NEW_PER_TICK as f64 / seconds,
        looks_per_second: looks as f64 / seconds,
        lost,
    }
}

/// Every message must have been counted in full, unless the agent has owned up to a loss for it.
fn check_totals(collector: &Collector, lost: u64) {
    let answers = TICKS as usize * NEW_PER_TICK;
    let questions = answers + OPEN + TICKS as usize * STIRRED_PER_TICK;
    let mut sums = collector.sums();
    sums.retain(|sum| sum.peer == FAR);
    let sent: u64 = sums.iter().map(|sum| sum.sent_bytes).sum();
    let received: u64 = sums.iter().map(|sum| sum.received_bytes).sum();
    for (counted, messages, each) in [(sent, questions, QUESTION.len()), (received, answers, ANSWER.len())] {
        let carried = (messages * each) as u64;
        let allowed = carried.saturating_sub(lost * each as u64)..=carried;
        assert!(allowed.contains(&counted), "{counted} bytes were counted, and not {allowed:?}");
    }
}

impl Load {
    /// Gives the CPU's seconds that the short connections have taken.
    fn apply(&self) -> f64 {
        let mut services = self.services.iter().cycle();
        let mut open = self.open.iter().cycle();
        let mut cpu = 0.0;
        let began = Instant::now();
        for tick in 1..=TICKS {
            let cpu_before = own_cpu_seconds();
            for service in services.by_ref().take(NEW_PER_TICK) {
                exchange(service);
            }
            cpu += own_cpu_seconds() - cpu_before;
            open.by_ref().take(STIRRED_PER_TICK).for_each(ask);
            std::thread::sleep((TICK * tick).saturating_sub(began.elapsed()));
        }
        cpu
    }
}

fn connect(service: &TcpListener) -> TcpStream {
    TcpStream::connect(service.local_addr().unwrap()).unwrap()
}

fn ask(mut client: &TcpStream) {
    client.write_all(&QUESTION).unwrap();
}

/// Makes one short connection.
fn exchange(service: &TcpListener) {
    let mut client = connect(service);
    let (mut server, _) = service.accept().unwrap();
    ask(&client);
    server.read_exact(&mut [0; QUESTION.len()]).unwrap();
    server.write_all(&ANSWER).unwrap();
    client.read_exact(&mut [0; ANSWER.len()]).unwrap();
}
