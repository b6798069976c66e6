//! HDFS's data transfer protocol, version 28: an operation, then packets of checksums and data.

use anyhow::{Context, Result};
use prost::Message;

use super::reader::Reader;
use super::tcp::{Connection, host};
use super::{Subject, WireFlow};

const VERSION: u64 = 28;
const WRITE_BLOCK: u64 = 80;
const READ_BLOCK: u64 = 81;
const COPY_BLOCK: u64 = 84;

// The fields that we need, with their numbers from Hadoop's datatransfer.proto.

#[derive(Message)]
struct ClientOperation {
    #[prost(message, required, tag = "1")]
    header: ClientHeader,
}

/// Without the client's name, this is also the whole of a COPY_BLOCK.
#[derive(Message, PartialEq)]
struct ClientHeader {
    #[prost(message, required, tag = "1")]
    base: BaseHeader,
    #[prost(string, tag = "2")]
    client: String,
}

#[derive(Message, PartialEq)]
struct BaseHeader {
    #[prost(message, required, tag = "1")]
    block: Block,
}

#[derive(Message, PartialEq)]
struct Block {
    #[prost(int64, tag = "2")]
    id: i64,
}

#[derive(Message)]
struct Response {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct PacketHeader {
    #[prost(sfixed64, tag = "1")]
    offset: i64,
    #[prost(bool, tag = "3")]
    is_last: bool,
    #[prost(sfixed32, tag = "4")]
    data_bytes: i32,
}

#[derive(Default)]
struct Packets {
    bytes: u64,
    first_us: Option<i64>,
    saw_last: bool,
}

/// An encrypted connection, or one in an older version of the protocol, has none that can be told.
pub fn flows(connection: &Connection) -> Result<Vec<WireFlow>> {
    let (mut request, mut response) = (Reader::new(&connection.request), Reader::new(&connection.response));
    let (client, server) = (host(connection.client), host(connection.server));
    let mut flows = Vec::new();
    let mut found = |subject, from: &String, to: &String, packets: &Packets, is_whole| {
        let (src_host, dst_host, bytes) = (from.clone(), to.clone(), packets.bytes);
        flows.extend(packets.first_us.map(|first_us| WireFlow {
            subject,
            src_host,
            dst_host,
            bytes,
            is_whole,
            first_us,
        }));
    };
    while let (Some(VERSION), Some(code), Some(operation)) = (request.number(2), request.number(1), request.delimited())
    {
        match code {
            WRITE_BLOCK => {
                let ClientHeader { base, client: writer } = ClientOperation::decode(operation)?.header;
                let block = base.block.id;
                let subject =
                    if writer.is_empty() { Subject::Copy { block } } else { Subject::Write { block, client: writer } };
                let sent = packets(&mut request)?;
                found(subject, &client, &server, &sent, sent.saw_last);
            }
            READ_BLOCK if is_granted(&mut response)? => {
                let ClientHeader { base, client: reader } = ClientOperation::decode(operation)?.header;
                // A client that has read to the end says so. Any other just hangs up.
                let (sent, is_whole) = (packets(&mut response)?, request.delimited().is_some());
                found(Subject::Read { block: base.block.id, client: reader }, &server, &client, &sent, is_whole);
            }
            COPY_BLOCK if is_granted(&mut response)? => {
                let (block, sent) = (ClientHeader::decode(operation)?.base.block.id, packets(&mut response)?);
                found(Subject::Copy { block }, &server, &client, &sent, sent.saw_last);
            }
            _ => break,
        }
    }
    Ok(flows)
}

fn is_granted(response: &mut Reader<'_>) -> Result<bool> {
    Ok(response.delimited().map(Response::decode).transpose()?.is_some_and(|response| response.status == 0))
}

fn packets(stream: &mut Reader<'_>) -> Result<Packets> {
    let (mut packets, mut start) = (Packets::default(), None);
    while !packets.saw_last {
        let time_us = stream.time_us();
        let (Some(length), Some(header)) = (stream.number(4), stream.number(2).and_then(|length| stream.take(length)))
        else {
            break;
        };
        let header = PacketHeader::decode(header)?;
        let data = u64::try_from(header.data_bytes)?;
        // The length counts itself, the checksums and the data.
        stream.skip(length.checked_sub(4 + data).context("a packet is shorter than its data")?);
        // After a flush, the last part of a chunk is sent again. Those bytes count once.
        let before = u64::try_from(header.offset - *start.get_or_insert(header.offset))?;
        if data > 0 {
            packets.bytes = before + stream.skip(data);
        }
        packets.first_us = packets.first_us.or(time_us.filter(|_| data > 0));
        packets.saw_last = header.is_last;
    }
    Ok(packets)
}
