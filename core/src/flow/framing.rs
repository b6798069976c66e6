//! What HDFS adds to a block's bytes on the wire, with its default settings.
//!
//! A packet holds 126 chunks of 512 bytes, each with a checksum of 4, under a header of 31
//! (`DFSOutputStream.computePacketChunkSize` and `PacketHeader` in Hadoop 3.5).

use crate::units::Bytes;

const PACKET_DATA: u128 = 126 * 512;
const PACKET: u128 = 126 * (512 + 4) + 31;

/// Gives the payload that carries some of a block's bytes.
pub fn with_framing(data: Bytes) -> Bytes {
    scale(data, PACKET, PACKET_DATA)
}

/// Gives the bytes of a block that some payload has carried.
pub fn without_framing(payload: Bytes) -> Bytes {
    scale(payload, PACKET_DATA, PACKET)
}

fn scale(bytes: Bytes, times: u128, over: u128) -> Bytes {
    u64::try_from(u128::from(bytes.0) * times / over).map_or(Bytes::MAX, Bytes)
}
