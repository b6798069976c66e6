//! The agents, and the many names of each host.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use hadoopwatch_proto::{Event, Fact, Heartbeat, Node, Problem};

use super::{Moment, raise};

/// A host whose agent has been silent this long has failed, and what it was sending is given up.
const LOST_US: i64 = 60_000_000;

#[derive(Default)]
pub struct Hosts {
    agents: BTreeMap<String, Agent>,
    /// `None` for an alias that several hosts claim, such as a container bridge's address.
    aliases: HashMap<String, Option<String>>,
    /// By the name or address that came with the rack.
    racks: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Agent {
    pub backend: String,
    pub observes: bool,
    pub heard_us: i64,
    /// Our clock minus the agent's: the least that any heartbeat took to arrive.
    pub offset_us: Option<i64>,
    pub heartbeat: Latest<Heartbeat>,
    pub problem: Latest<Problem>,
}

/// The value that the agent sent last, whichever arrived last.
#[derive(Default)]
pub struct Latest<T> {
    stamp: (u64, u64),
    pub value: Option<T>,
}

impl<T: Clone> Latest<T> {
    fn offer(&mut self, event: &Event, value: &T) {
        if (event.epoch, event.sequence) >= self.stamp {
            *self = Self { stamp: (event.epoch, event.sequence), value: Some(value.clone()) };
        }
    }
}

impl Hosts {
    /// Notes what the event says about its sender, and gives the sender's name.
    pub(super) fn heard_from(&mut self, event: &Event, moment: Moment) -> String {
        let host = event.host.to_lowercase();
        if !self.agents.contains_key(&host) {
            self.claim(&host, &host);
        }
        let agent = self.agents.entry(host.clone()).or_default();
        agent.heard_us = agent.heard_us.max(moment.received_us);
        match &event.fact {
            Some(Fact::Heartbeat(heartbeat)) => {
                let offset = moment.received_us.saturating_sub(moment.source_us);
                agent.offset_us = Some(agent.offset_us.map_or(offset, |known| known.min(offset)));
                agent.heartbeat.offer(event, heartbeat);
            }
            Some(Fact::Problem(problem)) => agent.problem.offer(event, problem),
            Some(Fact::Node(Node { aliases, backend, observes, locates: _ })) => {
                if (*observes, backend) > (agent.observes, &agent.backend) {
                    (agent.observes, agent.backend) = (*observes, backend.clone());
                }
                aliases.iter().for_each(|alias| self.claim(&alias.to_lowercase(), &host));
            }
            Some(Fact::Rack(fact)) => raise(self.racks.entry(fact.host.to_lowercase()).or_default(), &fact.rack),
            _ => {}
        }
        host
    }

    pub fn agents(&self) -> &BTreeMap<String, Agent> {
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
    pub(super) fn racks(&self) -> HashMap<&str, &str> {
        self.racks.iter().map(|(host, rack)| (self.resolve(host), rack.as_str())).collect()
    }

    pub(super) fn is_lost(&self, host: &str, now_us: i64) -> bool {
        self.agents.get(host).is_some_and(|agent| agent.observes && now_us.saturating_sub(agent.heard_us) > LOST_US)
    }

    /// A time on `host`'s clock, on ours.
    pub(super) fn our_time(&self, host: &str, source_us: i64) -> i64 {
        source_us.saturating_add(self.agents.get(host).and_then(|agent| agent.offset_us).unwrap_or(0))
    }

    fn claim(&mut self, alias: &str, host: &str) {
        for name in [Some(alias), short(alias)].into_iter().flatten() {
            let owner = self.aliases.entry(name.to_owned()).or_insert_with(|| Some(host.to_owned()));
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
            hosts.heard_from(&event, Moment { source_us: 0, received_us: 0 });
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
