//! What a test needs to know of each captured packet.

use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use pcap_file::pcap::PcapReader;

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub dscp: u8,
    pub ecn: u8,
    pub payload: usize,
    pub is_reset: bool,
}

impl Packet {
    /// `None` unless it is TCP. A wrong IPv4 checksum fails the test.
    pub fn of(frame: &[u8]) -> Option<Self> {
        let sliced = SlicedPacket::from_ethernet(frame).unwrap();
        let Some(TransportSlice::Tcp(tcp)) = sliced.transport else { return None };
        let (from, to, class): (IpAddr, IpAddr, u8) = match sliced.net? {
            NetSlice::Ipv4(ip) => {
                let header = ip.header();
                assert_eq!(header.header_checksum(), header.to_header().calc_header_checksum());
                (header.source_addr().into(), header.destination_addr().into(), header.slice()[1])
            }
            NetSlice::Ipv6(ip) => {
                (ip.header().source_addr().into(), ip.header().destination_addr().into(), ip.header().traffic_class())
            }
            NetSlice::Arp(_) => return None,
        };
        let (from, to) = ((from, tcp.source_port()).into(), (to, tcp.destination_port()).into());
        Some(Self { from, to, dscp: class >> 2, ecn: class & 3, payload: tcp.payload().len(), is_reset: tcp.rst() })
    }

    /// The last packet of a file that is still being written may be cut short, and is left out.
    pub fn all_in(capture: &Path) -> Vec<Self> {
        let mut reader = PcapReader::new(File::open(capture).unwrap()).unwrap();
        std::iter::from_fn(|| Some(Self::of(&reader.next_packet()?.ok()?.data))).flatten().collect()
    }
}
