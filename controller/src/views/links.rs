//! `links`: how long each host's link and each rack's uplinks need for what is pending.

use std::borrow::Cow;

use hadoopwatch_proto::LinkRow;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Scope;
use crate::flow::{Flow, Grain};

pub const HOST: &str = "host";
pub const UPLINK: &str = "uplink";
pub const DIRECTIONS: [&str; 2] = ["send", "receive"];

/// Pending bytes and flows, by the hosts at their ends.
#[derive(Default)]
pub struct Pending<'a>(FxHashMap<[Option<Cow<'a, str>>; 2], [u64; 2]>);

#[derive(Default)]
struct Load<'a> {
    bytes: u64,
    flows: u64,
    peers: FxHashSet<&'a str>,
}

pub fn rows(scope: &Scope<'_>) -> Vec<LinkRow> {
    let mut pending = Pending::default();
    scope.flows(Grain::Bundles, &mut |flow| pending.add(&flow));
    pending.rows(scope)
}

impl<'a> Pending<'a> {
    pub fn add(&mut self, flow: &Flow<'a>) {
        if flow.pending_bytes() > 0 && flow.is_local() != Some(true) {
            let [bytes, flows] = self.0.entry([flow.src_host.clone(), flow.dst_host.clone()]).or_default();
            (*bytes, *flows) = (bytes.saturating_add(flow.pending_bytes()), *flows + flow.count);
        }
    }

    /// The slowest to drain first. A flow with one end counts on that host, and on no uplink.
    pub fn rows(&self, scope: &Scope<'_>) -> Vec<LinkRow> {
        let (places, mut loads) = (scope.places(), FxHashMap::<_, Load<'_>>::default());
        for (ends, [bytes, flows]) in &self.0 {
            let [src, dst] = ends.each_ref().map(Option::as_deref);
            for (direction, own, peer) in [(DIRECTIONS[0], src, dst), (DIRECTIONS[1], dst, src)] {
                let Some(host) = own.filter(|host| scope.admits_host(host)) else { continue };
                let leaves_it =
                    |rack: &&str| peer.and_then(|peer| places.rack(peer)).is_some_and(|other| other != *rack);
                let uplink = places.rack(host).filter(leaves_it).filter(|_| scope.host().is_none());
                for (tier, link) in [(HOST, host)].into_iter().chain(uplink.map(|rack| (UPLINK, rack))) {
                    let load = loads.entry((tier, link, direction)).or_default();
                    (load.bytes, load.flows) = (load.bytes.saturating_add(*bytes), load.flows + flows);
                    load.peers.extend(peer);
                }
            }
        }
        let row = |((tier, link, direction), load): ((&str, &str, &str), Load<'_>)| {
            let rate = if tier == HOST { Some(places.host_rate(link)) } else { places.uplink_rate(link) };
            LinkRow {
                tier: tier.to_owned(),
                link: link.to_owned(),
                direction: direction.to_owned(),
                pending_bytes: load.bytes,
                flows: load.flows,
                peers: load.peers.len() as u64,
                bytes_per_s: rate,
                drain_seconds: rate.map(|rate| load.bytes as f64 / rate),
            }
        };
        let mut rows: Vec<LinkRow> = loads.into_iter().map(row).collect();
        rows.sort_by(|one, other| {
            let by_name = || (&one.link, &one.direction).cmp(&(&other.link, &other.direction));
            other.drain_seconds().total_cmp(&one.drain_seconds()).then_with(by_name)
        });
        rows
    }
}
