//! The agents, and the many names of each host.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hadoopwatch_proto::{Event, Fact, Heartbeat, Node, Problem};
use rustc_hash::FxHashMap;

use super::clock::{Clock, ClockId};
use super::meter::Meter;
use super::{ByName, Moment, named, raise};

/// How long an agent may be away, unless the operator says otherwise. Its host is then taken to have failed.
pub const GRACE: Duration = Duration::from_secs(60);
const EPOCHS: usize = 16;
const SCAN: &str = "scan";

#[derive(Clone, Default)]
pub struct Hosts {
    grace: Duration,
    agents: ByName<Agent>,
    clocks: FxHashMap<ClockId, Arc<Clock>>,
    /// `None` for an alias that several hosts claim, such as a container bridge's address.
    aliases: Arc<HashMap<String, Option<String>>>,
    /// By the name or address that came with the rack.
    racks: Arc<BTreeMap<String, String>>,
}

#[derive(Clone, Default)]
pub struct Agent {
    pub backend: String,
    pub version: String,
    pub observes: bool,
    /// Of the report that gave those three: whether it was a live agent's, and when it arrived.
    described: (bool, i64),
    pub heard_us: i64,
    /// When it was last heard from, other than to say that it is detached.
    watched_us: i64,
    pub heartbeat: Latest<Heartbeat>,
    pub problem: Latest<Problem>,
    pub meter: Meter,
    /// The sequence number of its last report of a fetch, in each of its latest epochs.
    last_fetches: BTreeMap<u64, u64>,
}

impl Agent {
    /// Not a scan, of which nothing more is expected.
    pub fn is_live(&self) -> bool {
        self.backend != SCAN
    }
}

/// The value that the agent sent last, whichever arrived last.
#[derive(Clone, Default)]
pub struct Latest<T> {
    epoch: u64,
    sequence: u64,
    received_us: i64,
    pub value: Option<T>,
}

impl<T: Clone> Latest<T> {
    /// Epochs are times on the agent's clock, which may have been set back between them.
    fn offer(&mut self, event: &Event, Moment { received_us, .. }: Moment, value: &T) {
        let is_later = match event.epoch == self.epoch {
            true => event.sequence >= self.sequence,
            false => received_us >= self.received_us,
        };
        if is_later {
            *self = Self { epoch: event.epoch, sequence: event.sequence, received_us, value: Some(value.clone()) };
        }
    }
}

impl Hosts {
    pub(super) fn new(grace: Duration) -> Self {
        Self { grace, ..Self::default() }
    }

    /// Notes what the event says about its sender, `host` in lower case. False for a fetch that is being sent again.
    pub(super) fn heard_from(&mut self, host: &str, event: &Event, moment: Moment) -> bool {
        if !self.agents.contains_key(host) {
            self.claim(host, host);
        }
        let agent = named(&mut self.agents, host);
        agent.heard_us = agent.heard_us.max(moment.received_us);
        if !matches!(&event.fact, Some(Fact::Heartbeat(Heartbeat { detached: Some(_), .. }))) {
            agent.watched_us = agent.watched_us.max(moment.received_us);
        }
        match &event.fact {
            Some(Fact::Heartbeat(heartbeat)) => {
                Arc::make_mut(self.clocks.entry(moment.clock).or_default()).hear(event.epoch, moment);
                heartbeat.sent_bytes.into_iter().for_each(|bytes| agent.meter.read(event.epoch, bytes, moment));
                agent.heartbeat.offer(event, moment, heartbeat);
            }
            Some(Fact::Problem(problem)) => agent.problem.offer(event, moment, problem),
            Some(Fact::Node(Node { aliases, backend, observes, version, locates: _ })) => {
                let described = (backend != SCAN, moment.received_us);
                if !backend.is_empty() && (agent.backend.is_empty() || described >= agent.described) {
                    (agent.backend, agent.version) = (backend.clone(), version.clone());
                    (agent.observes, agent.described) = (*observes, described);
                }
                aliases.iter().for_each(|alias| self.claim(&alias.to_lowercase(), host));
            }
            Some(Fact::Rack(fact)) => {
                raise(Arc::make_mut(&mut self.racks).entry(fact.host.to_lowercase()).or_default(), &fact.rack);
            }
            Some(Fact::Fetch(_)) => {
                let last = agent.last_fetches.entry(event.epoch).or_default();
                let is_news = event.sequence > *last;
                *last = event.sequence.max(*last);
                if agent.last_fetches.len() > EPOCHS {
                    agent.last_fetches.pop_first();
                }
                return is_news;
            }
            _ => {}
        }
        true
    }

    pub fn agents(&self) -> &ByName<Agent> {
        &self.agents
    }

    /// The name under which a host is shown. One without an agent keeps the name that it came with.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        if self.agents.contains_key(name) {
            return name;
        }
        let claimed = self.aliases.get(name).or_else(|| {
            // worker1.a is the agent that calls itself worker1, but not the one called worker1.b.
            self.aliases.get(short(name)?).filter(|host| host.as_deref().is_some_and(|host| short(host).is_none()))
        });
        claimed.and_then(Option::as_deref).unwrap_or(name)
    }

    /// The host at the other end of one of `reporter`'s sockets.
    pub(super) fn peer<'a>(&'a self, reporter: &'a str, address: IpAddr) -> Cow<'a, str> {
        if address.is_loopback() {
            return reporter.into();
        }
        let text = address.to_string();
        self.aliases.get(&text).and_then(Option::as_deref).map_or(text.into(), Cow::from)
    }

    /// The addresses that are one host's alone, by the name under which it is shown.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, &str)> {
        let addresses = self.aliases.iter().filter(|(alias, _)| alias.parse::<IpAddr>().is_ok());
        addresses.filter_map(|(address, host)| Some((host.as_deref()?, address.as_str())))
    }

    pub fn observes(&self, host: &str) -> bool {
        self.agents.get(host).is_some_and(|agent| agent.observes)
    }

    /// A host that `reporter`'s log names. A loopback address there is the reporter itself.
    pub(super) fn named_by<'a>(&'a self, reporter: &'a str, name: &'a str) -> &'a str {
        if name.parse().is_ok_and(|address: IpAddr| address.is_loopback()) { reporter } else { self.resolve(name) }
    }

    /// Racks by the names under which hosts are shown.
    pub fn racks(&self) -> HashMap<&str, &str> {
        self.racks.iter().map(|(host, rack)| (self.resolve(host), rack.as_str())).collect()
    }

    /// Its agent has been silent or detached for longer than the grace period.
    pub(super) fn is_lost(&self, host: &str, now_us: i64) -> bool {
        let grace_us = i64::try_from(self.grace.as_micros()).unwrap_or(i64::MAX);
        let agent = self.agents.get(host);
        agent.is_some_and(|agent| agent.described.0 && now_us.saturating_sub(agent.watched_us) > grace_us)
    }

    pub(super) fn lost(&self, now_us: i64) -> HashSet<&str> {
        self.agents.keys().map(String::as_str).filter(|host| self.is_lost(host, now_us)).collect()
    }

    /// Our clock minus the host's, at its last heartbeat.
    pub fn offset_us(&self, host: &str) -> Option<i64> {
        self.clocks.get(&ClockId::of(host))?.latest_offset_us()
    }

    /// A time on `host`'s clock, on ours.
    pub(super) fn our_time(&self, host: &str, source_us: i64) -> i64 {
        self.when(Moment { source_us, clock: ClockId::of(host), received_us: 0 })
    }

    /// When a fact came to be, on our clock. Only such times can be compared between hosts.
    pub(super) fn when(&self, Moment { source_us, clock, .. }: Moment) -> i64 {
        source_us.saturating_add(self.clocks.get(&clock).and_then(|clock| clock.offset_us(source_us)).unwrap_or(0))
    }

    /// Like `when`, but with one offset for each clock, so that it keeps the order of one host's facts.
    pub(super) fn rank(&self, Moment { source_us, clock, .. }: Moment) -> i64 {
        source_us.saturating_add(self.clocks.get(&clock).and_then(|clock| clock.latest_offset_us()).unwrap_or(0))
    }

    /// Forgets hosts that have left, so that a cluster whose nodes come and go does not fill the memory.
    pub(super) fn expire(&mut self, has_left: impl Fn(i64) -> bool, is_old: impl Fn(i64) -> bool) {
        for agent in self.agents.values_mut().filter(|agent| agent.meter.span().is_some_and(|span| is_old(span.start)))
        {
            Arc::make_mut(agent).meter.forget(&is_old);
        }
        for (host, _) in self.agents.extract_if(.., |_, agent| has_left(agent.heard_us)) {
            self.clocks.remove(&ClockId::of(&host));
            Arc::make_mut(&mut self.aliases).retain(|_, owner| owner.as_ref() != Some(&host));
        }
    }

    fn claim(&mut self, alias: &str, host: &str) {
        for name in [Some(alias), short(alias)].into_iter().flatten() {
            let owner =
                Arc::make_mut(&mut self.aliases).entry(name.to_owned()).or_insert_with(|| Some(host.to_owned()));
            owner.take_if(|owner| owner != host);
        }
    }
}

/// A qualified name without its domain.
fn short(name: &str) -> Option<&str> {
    name.split_once('.').filter(|_| name.parse::<IpAddr>().is_err()).map(|(first, _)| first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_joined_only_where_they_are_unambiguous() {
        let mut hosts = Hosts::default();
        for (host, aliases) in [("W1", ["10.0.0.1", "172.17.0.1"]), ("w2.a.org", ["10.0.0.2", "172.17.0.1"])] {
            let node = Node { aliases: aliases.map(str::to_owned).into(), ..Node::default() };
            let event = Event { host: host.into(), fact: Some(Fact::Node(node)), ..Event::default() };
            hosts.heard_from(&host.to_lowercase(), &event, Moment::default());
        }
        for (name, host) in [
            ("10.0.0.1", "w1"),
            ("w1.a.org", "w1"),
            ("w2", "w2.a.org"),
            ("w2.b.org", "w2.b.org"),
            ("172.17.0.1", "172.17.0.1"),
            ("10.0.0.9", "10.0.0.9"),
        ] {
            assert_eq!(hosts.resolve(name), host);
        }
        assert_eq!(hosts.peer("w1", "127.0.1.1".parse().unwrap()), "w1");
    }
}
