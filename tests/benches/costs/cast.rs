//! A real TeraSort's events, to be played again as another job on other hosts.

use hadoopwatch_proto::{Event, Fact};
use hadoopwatch_tests::feeder::{address, host};
use hadoopwatch_tests::fixture::Fixture;
use xtask::lab::fabric::NODES;

/// Its client writes the job's files this long before anything names the job.
const PRELUDE_US: i64 = 5_000_000;

pub struct RealJob {
    id: String,
    pub began_us: i64,
    pub seconds: f64,
    pub tasks: u32,
    /// By the second from its start. Heartbeats are left out.
    pub events: Vec<(f64, Event)>,
}

impl RealJob {
    pub fn of(fixture: &Fixture) -> Self {
        let (id, entries) = (&fixture.truth.job, fixture.recording());
        let own = || entries.iter().filter(|entry| entry.event.fact.as_ref().and_then(Fact::job) == Some(id));
        let (began_us, ended_us) =
            (own().next().unwrap().received_us - PRELUDE_US, own().next_back().unwrap().received_us);
        let is_its = |fact: &Fact| !matches!(fact, Fact::Heartbeat(_)) && fact.job().is_none_or(|job| job == id);
        let within = entries.iter().filter(|entry| (began_us..=ended_us).contains(&entry.received_us));
        let events = within.filter(|entry| entry.event.fact.as_ref().is_some_and(is_its));
        let about = &hadoopwatch_tests::fixture::forecaster(&entries).jobs()[id].about.clone();
        Self {
            id: id["job_".len()..].to_owned(),
            began_us,
            seconds: (ended_us - began_us) as f64 / 1e6 + 0.001,
            tasks: about.maps() + about.reduces(),
            events: events.map(|entry| ((entry.received_us - began_us) as f64 / 1e6, entry.event.clone())).collect(),
        }
    }

    /// One event of the copy with this number, which runs on five of `hosts` hosts, and its sender's number.
    pub fn cast(&self, step: usize, copy: u32, hosts: u32, now_us: i64) -> (u32, Event) {
        let mut event = self.events[step].1.clone();
        let number = |name: &str| {
            let role = NODES.iter().position(|node| node.name == name || name.parse() == Ok(node.address()))?;
            Some((copy.wrapping_mul(7) + role as u32 * (hosts / 5 + 1)) % hosts)
        };
        let machine = |name: &mut String| {
            let is_address = name.starts_with("10.");
            number(name).into_iter().for_each(|number| *name = if is_address { address(number) } else { host(number) });
        };
        let named = |text: &mut String| *text = text.replace(&self.id, &format!("1798232105634_{copy:07}"));
        let pathed = |path: &mut String| *path = format!("/{copy}{path}");
        let block = |block: &mut i64| *block += i64::from(copy) << 10;
        let (sender, shift_us) = (number(&event.host).unwrap(), now_us - event.source_us);
        let moved = |transfer: &mut Option<hadoopwatch_proto::Transfer>| {
            if let Some(transfer) = transfer {
                machine(&mut transfer.peer);
                // Every report of a transfer must keep one start.
                transfer.started_us += shift_us / 1_000_000_000 * 1_000_000_000;
            }
        };
        match event.fact.as_mut().unwrap() {
            Fact::Job(fact) => named(&mut fact.job),
            Fact::Attempt(fact) => {
                [&mut fact.job, &mut fact.attempt].into_iter().chain(&mut fact.container).for_each(named);
                fact.host.iter_mut().for_each(machine);
            }
            Fact::Output(fact) => [&mut fact.job, &mut fact.attempt].into_iter().for_each(named),
            Fact::Fetch(fact) => {
                [&mut fact.job, &mut fact.attempt].into_iter().for_each(named);
                moved(&mut fact.transfer);
            }
            Fact::Split(fact) => {
                [&mut fact.job].into_iter().chain(&mut fact.container).for_each(named);
                fact.hosts.iter_mut().for_each(machine);
                fact.pieces.iter_mut().for_each(|piece| pathed(&mut piece.path));
            }
            Fact::FileBlocks(fact) => {
                named(&mut fact.job);
                pathed(&mut fact.path);
                for located in &mut fact.blocks {
                    block(&mut located.block);
                    located.replicas.iter_mut().for_each(machine);
                }
            }
            Fact::Allocation(fact) => {
                fact.job.iter_mut().chain(&mut fact.attempt).for_each(named);
                pathed(&mut fact.path);
                block(&mut fact.block);
                fact.targets.iter_mut().for_each(machine);
            }
            Fact::FileClosed(fact) => pathed(&mut fact.path),
            Fact::Receipt(fact) => {
                fact.job.iter_mut().chain(&mut fact.attempt).for_each(named);
                block(&mut fact.block);
                [&mut fact.sender].into_iter().chain(&mut fact.receiver).for_each(machine);
            }
            Fact::BlockCopy(fact) => {
                block(&mut fact.block);
                fact.targets.iter_mut().for_each(machine);
            }
            Fact::BlockOpened(fact) => block(&mut fact.block),
            Fact::BlockRead(fact) => {
                block(&mut fact.block);
                moved(&mut fact.transfer);
            }
            _ => {}
        }
        (sender, Event { host: host(sender), source_us: now_us, ..event })
    }
}
