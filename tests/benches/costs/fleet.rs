//! One controller under thousands of agents, each on a connection of its own, that play copies of a real job.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::{Duration, Instant};

use hadoopwatch_proto::ingest_client::IngestClient;
use hadoopwatch_proto::{Batch, Event, Fact, HEARTBEAT_SECONDS, Heartbeat, now_us};
use hadoopwatch_tests::daemons::Daemon;
use hadoopwatch_tests::feeder::{agents, event};
use hadoopwatch_tests::fixture::Fixture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use xtask::eval::charts::{self, Series};

use crate::cast::RealJob;
use crate::gauge::{self, megabytes, seconds, table};

const TASKS_PER_AGENT: u32 = 30;
const SECONDS: f64 = 8.0;
/// Of the real job's pace.
const PACES: [f64; 4] = [0.0, 0.05, 0.2, 1.0];
const FLOOD_PER_AGENT: usize = 100;
const TICK: Duration = Duration::from_millis(5);

struct Fleet<'a> {
    job: &'a RealJob,
    agents: Vec<mpsc::Sender<Batch>>,
    /// Each running copy's next event: the microsecond of job time at which it is due, the copy, and the step.
    due: BinaryHeap<Reverse<(i64, u32, usize)>>,
    job_time_us: i64,
    copies: u32,
    sent: u64,
    messages: u64,
}

pub fn run() -> String {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let (job, mut rows, mut bars) = (RealJob::of(&Fixture::open("hadoop-3.5.0")), Vec::new(), Vec::new());
    for count in [1000, 10_000] {
        let controller = gauge::controller("--retain 10 --grace 3600");
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut fleet = Fleet::start(&job, &controller, count).await;
            for pace in PACES {
                let (offered, figures) = (pace * fleet.real_rate(), fleet.measure(&controller, pace).await);
                let [events, messages, cpu, behind] = figures;
                let (resident, tasks) = (megabytes(&controller, "VmRSS"), count * TASKS_PER_AGENT);
                rows.push(format!("{count} | {tasks} | {pace} | {offered:.0} | {events:.0} | {messages:.0} | {cpu:.1} | {behind:.2} | {resident:.0}"));
                eprintln!("{}", rows[rows.len() - 1]);
                bars.extend((pace == PACES[1]).then(|| (format!("{tasks} tasks"), cpu, resident)));
            }
            fleet.settle(&controller).await;
            let (scrapes, flood) = (scrapes(&controller), fleet.flood(&controller).await);
            let dropped = fleet.sent - controller.metric("hadoopwatch_events_total").unwrap();
            rows.push(format!("{scrapes}.\n  {flood}. {dropped} of {} events were dropped", fleet.sent));
        });
    }
    let names: Vec<String> = bars.iter().map(|(name, ..)| name.clone()).collect();
    let series = [
        Series::new("CPU, %", bars.iter().map(|bar| bar.1)),
        Series::new("memory, 100 MB", bars.iter().map(|bar| bar.2 / 100.0)),
    ];
    charts::bars(
        &xtask::bench::figure("controller"),
        "One controller, at a twentieth of the lab's pace",
        "% of a core, and 100 MB",
        &names,
        &series,
    )
    .unwrap();
    let (scrapes, rows): (Vec<_>, _) = rows.into_iter().partition(|row| row.starts_with("/metrics"));
    let header = "agents | tasks | pace | events/s offered | sent | messages/s | % of a core | s behind | MB";
    format!("{}\n\n- With 1,000 agents, {}.\n- With 10,000, {}.", table(header, rows), scrapes[0], scrapes[1])
}

/// The scrape that starts a pass over the flows, and the time until that pass is served.
fn scrapes(controller: &Daemon) -> String {
    let flows = |page: &str| {
        page.lines()
            .filter_map(|line| line.strip_prefix("hadoopwatch_flows{")?.rsplit(' ').next()?.parse::<f64>().ok())
            .sum::<f64>()
    };
    let (began, mut longest) = (Instant::now(), 0.0f64);
    let mut page = String::new();
    while flows(&page) == 0.0 {
        longest = longest.max(seconds(|| page = controller.metrics()));
    }
    format!(
        "/metrics took at most {longest:.2} s, and its pass over {:.0} remote flows {:.1} s",
        flows(&page),
        began.elapsed().as_secs_f64()
    )
}

/// With its threads that have ended.
fn cpu_seconds(controller: &Daemon) -> f64 {
    let stat = std::fs::read_to_string(controller.proc("stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

impl<'a> Fleet<'a> {
    /// Its copies are at every stage of the job, and the controller has their events so far.
    async fn start(job: &'a RealJob, controller: &Daemon, count: u32) -> Self {
        let (mut fleet, url) = (
            Self { job, agents: Vec::new(), due: BinaryHeap::new(), job_time_us: 0, copies: 0, sent: 0, messages: 0 },
            controller.url(),
        );
        for greeting in agents(count).chunks(2) {
            let (batches, stream) = mpsc::channel(16);
            let mut requests = IngestClient::connect(url.clone())
                .await
                .unwrap()
                .report(ReceiverStream::new(stream))
                .await
                .unwrap()
                .into_inner();
            tokio::spawn(async move { while let Ok(Some(_)) = requests.message().await {} });
            fleet.agents.push(batches);
            fleet.send(fleet.agents.len() as u32 - 1, greeting.to_vec()).await;
        }
        fleet.copies = count * TASKS_PER_AGENT / job.tasks;
        for copy in 0..fleet.copies {
            let age_us = (job.seconds * 1e6 * f64::from(copy) / f64::from(fleet.copies)) as i64;
            fleet.due.push(Reverse((fleet.at_us(0) - age_us, copy, 0)));
        }
        while fleet.play(1_000_000).await {}
        fleet
    }

    fn at_us(&self, step: usize) -> i64 {
        (self.job.events[step].0 * 1e6) as i64
    }

    fn real_rate(&self) -> f64 {
        self.due.len() as f64 * self.job.events.len() as f64 / self.job.seconds
    }

    async fn send(&mut self, agent: u32, events: Vec<Event>) {
        (self.sent, self.messages) = (self.sent + events.len() as u64, self.messages + 1);
        self.agents[agent as usize].send(Batch { events }).await.unwrap();
    }

    /// Sends up to `most` events that are due, each agent's in one message, and says whether more are.
    async fn play(&mut self, most: usize) -> bool {
        for (agent, events) in self.take(most) {
            self.send(agent, events).await;
        }
        self.is_due()
    }

    fn is_due(&self) -> bool {
        self.due.peek().is_some_and(|next| next.0.0 <= self.job_time_us)
    }

    /// By agent. A copy that ends gives way to a new one.
    fn take(&mut self, most: usize) -> HashMap<u32, Vec<Event>> {
        let (mut batches, now_us): (HashMap<u32, Vec<Event>>, _) = (HashMap::new(), now_us());
        for _ in 0..most {
            let Some(Reverse((due_us, copy, step))) = self.is_due().then(|| self.due.pop()).flatten() else { break };
            let (agent, event) = self.job.cast(step, copy, self.agents.len() as u32, now_us);
            batches.entry(agent).or_default().push(event);
            let next = if step + 1 < self.job.events.len() {
                (due_us + self.at_us(step + 1) - self.at_us(step), copy, step + 1)
            } else {
                self.copies += 1;
                (due_us + self.at_us(0), self.copies, 0)
            };
            self.due.push(Reverse(next));
        }
        batches
    }

    /// Sends events that were made beforehand, a message for each agent, as fast as they are taken.
    async fn flood(&mut self, controller: &Daemon) -> String {
        self.job_time_us = i64::MAX;
        let batches = self.take(FLOOD_PER_AGENT * self.agents.len());
        let (began, sent, before) = (Instant::now(), self.sent, cpu_seconds(controller));
        for (agent, events) in batches {
            self.send(agent, events).await;
        }
        let (mut cpu, mut elapsed) = (cpu_seconds(controller), began.elapsed().as_secs_f64());
        // It has caught up when it has been all but idle for a while.
        while began.elapsed().as_secs_f64() < elapsed + 0.3 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if cpu_seconds(controller) > cpu + 0.015 {
                (cpu, elapsed) = (cpu_seconds(controller), began.elapsed().as_secs_f64());
            }
        }
        let events = (self.sent - sent) as f64;
        self.settle(controller).await;
        format!(
            "In a flood it took {:.0} events a second, at {:.1} µs of CPU each",
            events / elapsed,
            1e6 * (cpu - before) / events
        )
    }

    /// Waits until the controller has all that was sent, which a last heartbeat from each agent shows.
    async fn settle(&mut self, controller: &Daemon) {
        let stamp = self.sent;
        for agent in 0..self.agents.len() as u32 {
            let heartbeat = Heartbeat { problems: [("line".to_owned(), stamp)].into(), ..Heartbeat::default() };
            self.send(agent, vec![Event { sequence: stamp, ..event(agent, Fact::Heartbeat(heartbeat)) }]).await;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        while controller.ask("status").iter().any(|row| row["bad_lines"] != stamp) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Events and messages a second, the controller's share of a core, and how late the last event was.
    async fn measure(&mut self, controller: &Daemon, pace: f64) -> [f64; 4] {
        self.settle(controller).await;
        let (began, before, origin_us) =
            (Instant::now(), (self.sent, self.messages, cpu_seconds(controller)), self.job_time_us);
        let (mut beats, mut has_more) = (0, false);
        while began.elapsed().as_secs_f64() < SECONDS {
            tokio::time::sleep(if has_more { Duration::ZERO } else { TICK }).await;
            let elapsed = began.elapsed().as_secs_f64();
            self.job_time_us = origin_us + (pace * elapsed * 1e6) as i64;
            has_more = self.play(2000).await;
            while f64::from(beats) < elapsed * self.agents.len() as f64 / HEARTBEAT_SECONDS as f64 {
                let (agent, heartbeat) = (
                    beats % self.agents.len() as u32,
                    Heartbeat { sent_bytes: Some(self.sent), ..Heartbeat::default() },
                );
                self.send(agent, vec![Event { sequence: self.sent, ..event(agent, Fact::Heartbeat(heartbeat)) }]).await;
                beats += 1;
            }
        }
        let (elapsed, cpu) = (began.elapsed().as_secs_f64(), cpu_seconds(controller) - before.2);
        let [events, messages] = [self.sent - before.0, self.messages - before.1].map(|count| count as f64 / elapsed);
        let late_us = self.due.peek().map_or(0, |next| (self.job_time_us - next.0.0).max(0));
        self.job_time_us -= late_us;
        [events, messages, 100.0 * cpu / elapsed, if late_us > 0 { late_us as f64 / 1e6 / pace } else { 0.0 }]
    }
}
