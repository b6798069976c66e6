//! Puts TCP streams together again, with the time at which each byte was first seen.

use std::collections::HashMap;
use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use pcap_file::pcap::PcapReader;

use crate::lab::fabric::NODES;

/// Below Linux's ephemeral range. It tells the server in a connection whose start was not captured.
const FIRST_CLIENT_PORT: u16 = 32768;

pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub is_from_start: bool,
    pub request: Stream,
    pub response: Stream,
}

#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    /// The end of each segment that brought new bytes, and its time.
    sent: Vec<(usize, i64)>,
}

struct Segment {
    time_us: i64,
    from: SocketAddr,
    to: SocketAddr,
    sequence: u32,
    syn: bool,
    ack: bool,
    payload: Vec<u8>,
}

impl Connection {
    pub fn bytes(&self) -> u64 {
        (self.request.bytes.len() + self.response.bytes.len()) as u64
    }
}

impl Stream {
    pub fn time_of(&self, offset: usize) -> Option<i64> {
        self.sent.get(self.sent.partition_point(|(end, _)| *end <= offset)).map(|(_, time_us)| *time_us)
    }

    /// When the last byte that was still missing was seen.
    pub fn completed_us(&self) -> Option<i64> {
        self.sent.iter().map(|(_, time_us)| *time_us).max()
    }

    fn of(segments: Vec<Segment>) -> Result<Self> {
        let Some(first) = segments.first() else { return Ok(Self::default()) };
        let (origin, is_from_start) = (first.sequence.wrapping_add(first.syn.into()), first.syn);
        let placed = segments.into_iter().filter(|segment| !segment.payload.is_empty());
        let placed = placed
            .filter_map(|one| Some((usize::try_from(one.sequence.wrapping_sub(origin).cast_signed()).ok()?, one)));
        let mut placed: Vec<(usize, Segment)> = placed.collect();
        placed.sort_by_key(|(start, segment)| (*start, segment.time_us));
        let mut stream = Self::default();
        for (start, segment) in placed {
            // Only a stream that is parsed must be whole.
            ensure!(start <= stream.bytes.len() || !is_from_start, "the capture lacks bytes before {start}");
            stream.bytes.resize(stream.bytes.len().max(start), 0);
            if let Some(new) = segment.payload.get(stream.bytes.len() - start..).filter(|new| !new.is_empty()) {
                stream.bytes.extend(new);
                stream.sent.push((stream.bytes.len(), segment.time_us));
            }
        }
        Ok(stream)
    }
}

pub fn host(address: SocketAddr) -> String {
    let node = NODES.iter().find(|node| IpAddr::V4(node.address()) == address.ip());
    node.map_or_else(|| address.ip().to_string(), |node| node.name.to_owned())
}

pub fn connections(captures: &[PathBuf]) -> Result<Vec<Connection>> {
    let mut segments = Vec::new();
    for path in captures {
        read(File::open(path)?, &mut segments).with_context(|| path.display().to_string())?;
    }
    segments.sort_by_key(|segment| segment.time_us);
    let mut groups: Vec<Vec<Segment>> = Vec::new();
    let mut open: HashMap<_, usize> = HashMap::new();
    for segment in segments {
        let ends = (segment.from.min(segment.to), segment.from.max(segment.to));
        let reuses_ports = |at: &usize| segment.syn && !segment.ack && groups[*at][0].sequence != segment.sequence;
        match open.get(&ends).filter(|at| !reuses_ports(at)) {
            Some(&at) => groups[at].push(segment),
            None => {
                open.insert(ends, groups.len());
                groups.push(vec![segment]);
            }
        }
    }
    groups.into_iter().map(connection).collect()
}

fn connection(segments: Vec<Segment>) -> Result<Connection> {
    let first = &segments[0];
    let is_from_start = first.syn && !first.ack;
    let from_client = is_from_start || first.to.port() < FIRST_CLIENT_PORT;
    let (client, server) = if from_client { (first.from, first.to) } else { (first.to, first.from) };
    let (request, response) = segments.into_iter().partition(|segment| segment.from == client);
    let stream = |segments| Stream::of(segments).with_context(|| format!("{client} to {server}"));
    Ok(Connection { client, server, is_from_start, request: stream(request)?, response: stream(response)? })
}

fn read(file: File, segments: &mut Vec<Segment>) -> Result<()> {
    let mut packets = PcapReader::new(file)?;
    while let Some(packet) = packets.next_packet() {
        let packet = packet?;
        let sliced = SlicedPacket::from_ethernet(&packet.data)?;
        if let (Some(NetSlice::Ipv4(ip)), Some(TransportSlice::Tcp(tcp))) = (sliced.net, sliced.transport) {
            segments.push(Segment {
                time_us: packet.timestamp.as_micros().try_into()?,
                from: (ip.header().source_addr(), tcp.source_port()).into(),
                to: (ip.header().destination_addr(), tcp.destination_port()).into(),
                sequence: tcp.sequence_number(),
                syn: tcp.syn(),
                ack: tcp.ack(),
                payload: tcp.payload().to_vec(),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(time_us: i64, sequence: u32, payload: &str) -> Segment {
        let end = ([10, 0, 0, 1], 1).into();
        Segment { time_us, from: end, to: end, sequence, syn: payload.is_empty(), ack: false, payload: payload.into() }
    }

    #[test]
    fn a_retransmission_counts_once_across_a_wrap_and_a_hole_is_refused() {
        let sent = || vec![segment(0, u32::MAX - 2, ""), segment(1, u32::MAX - 1, "abc"), segment(5, 0, "cde")];
        let stream = Stream::of(sent()).unwrap();
        assert_eq!(stream.bytes, b"abcde");
        assert_eq!([2, 3, 5].map(|offset| stream.time_of(offset)), [Some(1), Some(5), None]);
        assert!(Stream::of(sent().into_iter().chain([segment(6, 4, "g")]).collect()).is_err());
    }
}
