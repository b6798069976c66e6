//! What one round knows. It borrows nothing, so that keeping it holds up no event.

use std::fmt::{Display, Write};
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;
use std::ops::Range;

use hadoopwatch_proto::{Carrier, FilePart, Kind, Mark, Ports};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::flow::{Flow, Sending};
use crate::forecast::Hosts;
use crate::numbering::Numbering;
use crate::optimizer::{self, Coflow, Fabric};

#[derive(Default)]
pub struct Snapshot {
    pub(super) hosts: Vec<Host>,
    pub(super) coflows: Vec<Coflow>,
    /// By the number that its coflows have.
    pub(super) jobs: FxHashMap<u64, String>,
    /// By a flow's tag.
    details: Vec<Detail>,
    /// The details' words, end to end, which spares each flow its allocations.
    text: String,
}

pub(super) struct Host {
    pub name: String,
    /// Unlike its place, this is the same in every round.
    pub number: u64,
    /// The topology lacks it.
    pub is_stray: bool,
    addresses: Vec<String>,
}

type Words = Range<usize>;

struct Detail {
    id: Words,
    kind: Kind,
    way: Option<Way>,
}

/// How the sender's kernel knows the flow.
enum Way {
    File { name: Words, offset: u64 },
    Connection { ports: Ports, peer: Words },
}

/// A number that is the same in every round.
pub(super) fn number(name: impl Hash) -> u64 {
    FxBuildHasher.hash_one(name)
}

impl Snapshot {
    /// Keeps what a mark and a row need of the flow, and gives its tag.
    pub(super) fn describe(&mut self, flow: &Flow<'_>) -> u32 {
        let way = flow.sending.and_then(|sending| match sending {
            Sending::From(offset) => Some(Way::File { name: self.keep(flow.src?), offset }),
            Sending::Anywhere(name) => Some(Way::File { name: self.keep(name), offset: 0 }),
            Sending::Connection { own_port, peer, peer_port } => {
                Some(Way::Connection { ports: Ports { own: own_port, peer: peer_port }, peer: self.keep(peer) })
            }
        });
        let id = self.keep(flow.id);
        self.details.push(Detail { id, kind: flow.kind, way });
        self.details.len() as u32 - 1
    }

    fn keep(&mut self, words: impl Display) -> Words {
        let start = self.text.len();
        let _ = write!(self.text, "{words}");
        start..self.text.len()
    }

    /// A host with no agent has no address, unless that is the name that it goes by.
    pub(super) fn name_hosts(&mut self, mut numbering: Numbering, known: &Hosts, fabric: &Fabric) {
        let host = |(at, name): (u32, &String)| Host {
            name: name.clone(),
            number: number(name),
            is_stray: fabric.is_stray(at),
            addresses: name.parse::<IpAddr>().iter().map(IpAddr::to_string).collect(),
        };
        self.hosts = (0..).zip(&numbering.names).map(host).collect();
        for (name, address) in known.addresses() {
            self.hosts
                .get_mut(numbering.of(name) as usize)
                .into_iter()
                .for_each(|host| host.addresses.push(address.into()));
        }
        self.hosts.iter_mut().for_each(|host| host.addresses.sort());
    }

    pub(super) fn id(&self, flow: &optimizer::Flow) -> &str {
        &self.text[self.detail(flow).id.clone()]
    }

    pub(super) fn kind(&self, flow: &optimizer::Flow) -> Kind {
        self.detail(flow).kind
    }

    /// Why it can have no mark, if so.
    pub(super) fn hindrance(&self, flow: &optimizer::Flow) -> Option<&'static str> {
        match self.detail(flow).way {
            None => Some("not marked until its file or connection is known"),
            Some(Way::File { .. }) if self.hosts[flow.dst as usize].addresses.is_empty() => {
                Some("not marked, since its receiver has no agent to give its address")
            }
            Some(_) => None,
        }
    }

    /// For a flow with no hindrance.
    pub(super) fn mark(&self, flow: &optimizer::Flow, dscp: u8) -> Option<Mark> {
        let (carrier, peers) = match self.detail(flow).way.as_ref()? {
            Way::File { name, offset } => {
                let part = FilePart { name: self.text[name.clone()].to_owned(), offset: *offset };
                (Carrier::File(part), self.hosts[flow.dst as usize].addresses.clone())
            }
            Way::Connection { ports, peer } => (Carrier::Ports(*ports), vec![self.text[peer.clone()].to_owned()]),
        };
        Some(Mark { peers, dscp: dscp.into(), carrier: Some(carrier) })
    }

    fn detail(&self, flow: &optimizer::Flow) -> &Detail {
        &self.details[flow.tag as usize]
    }
}
