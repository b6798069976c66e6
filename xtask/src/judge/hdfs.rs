//! HDFS's data transfer protocol, version 28: an operation, then packets of checksums and data.

use anyhow::{Context, Result};
use prost::Message;

use super::reader::Reader;
use super::tcp::{Connection, host};
use super::{Subject, WireFlow};

const VERSION: u64 = 28;
/// A client that must authenticate begins with this number, in place of the version.
const SASL_MAGIC: u64 = 0xDEAD_BEEF;
const WRITE_BLOCK: u64 = 80;
const READ_BLOCK: u64 = 81;
const COPY_BLOCK: u64 = 84;
/// The status of a response that data follows.
const SUCCESS: i32 = 0;
/// A packet's length counts these bytes of its own.
const LENGTH_BYTES: u64 = 4;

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
    #[prost(string, tag = "1")]
    pool: String,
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

/// A client's request, which begins each use of a connection.
struct Operation<'a> {
    time_us: i64,
    code: u64,
    message: &'a [u8],
}

/// The sum of the packets that carried one block, or a part of it.
#[derive(Default)]
struct Packets {
    /// This counts the block's data, without headers and checksums.
    bytes: u64,
    /// This is when the first packet with data began, if there was one.
    first_us: Option<i64>,
    saw_last: bool,
}

/// What one operation moved.
struct Transfer {
    subject: Subject,
    pool: String,
    is_from_client: bool,
    packets: Packets,
    is_whole: bool,
}

/// Gives a flow for each operation that moved data. A client may use one connection for several in turn.
///
/// An encrypted connection, or one in an older version of the protocol, has no flow that can be told.
pub fn flows(connection: &Connection) -> Result<Vec<WireFlow>> {
    let mut request = Reader::new(&connection.request);
    let mut response = Reader::new(&connection.response);
    skip_sasl(&mut request, &mut response);
    let mut flows = Vec::new();
    while let Some(operation) = next_operation(&mut request) {
        let transfer = match operation.code {
            WRITE_BLOCK => write_block(operation.message, &mut request)?,
            READ_BLOCK if is_granted(&mut response)? => read_block(operation.message, &mut request, &mut response)?,
            COPY_BLOCK if is_granted(&mut response)? => copy_block(operation.message, &mut response)?,
            // After a refusal or any other operation, we cannot tell where the next one would begin.
            _ => break,
        };
        let Some(first_us) = transfer.packets.first_us else { continue };
        let sender = if transfer.is_from_client { connection.client } else { connection.server };
        let receiver = if transfer.is_from_client { connection.server } else { connection.client };
        let is_read = operation.code == READ_BLOCK;
        flows.push(WireFlow {
            pool: Some(transfer.pool),
            is_whole: transfer.is_whole,
            asked_us: is_read.then_some(operation.time_us),
            ..WireFlow::new(transfer.subject, host(sender), host(receiver), transfer.packets.bytes, first_us)
        });
    }
    Ok(flows)
}

/// Each side sends two messages in the handshake (`SaslDataTransferClient.doSaslHandshake`, Hadoop 3.5). If it only
/// authenticates, the protocol then goes on as without it.
fn skip_sasl(request: &mut Reader<'_>, response: &mut Reader<'_>) {
    if request.clone().number(4) == Some(SASL_MAGIC) {
        request.skip(4);
        for _ in 0..2 {
            request.delimited();
            response.delimited();
        }
    }
}

/// An operation is two bytes of version, one of code, and a protobuf message behind its length.
fn next_operation<'a>(request: &mut Reader<'a>) -> Option<Operation<'a>> {
    let time_us = request.time_us()?;
    if request.number(2)? != VERSION {
        return None;
    }
    let code = request.number(1)?;
    let message = request.delimited()?;
    Some(Operation { time_us, code, message })
}

fn is_granted(response: &mut Reader<'_>) -> Result<bool> {
    match response.delimited() {
        Some(message) => Ok(Response::decode(message)?.status == SUCCESS),
        None => Ok(false),
    }
}

/// The client sends a block down one hop of a pipeline. A DataNode that replicates a block gives no client name.
fn write_block(message: &[u8], request: &mut Reader<'_>) -> Result<Transfer> {
    let ClientHeader { base, client } = ClientOperation::decode(message)?.header;
    let Block { pool, id: block } = base.block;
    let subject = if client.is_empty() { Subject::Copy { block } } else { Subject::Write { block, client } };
    let packets = read_packets(request)?;
    Ok(Transfer { subject, pool, is_from_client: true, is_whole: packets.saw_last, packets })
}

/// The server sends a range of a block. Its last packet proves nothing, since that may still lie in a socket's buffer.
/// A client that has read to the end sends a status, and any other just hangs up.
fn read_block(message: &[u8], request: &mut Reader<'_>, response: &mut Reader<'_>) -> Result<Transfer> {
    let ClientHeader { base, client } = ClientOperation::decode(message)?.header;
    let packets = read_packets(response)?;
    let is_whole = request.delimited().is_some();
    let Block { pool, id: block } = base.block;
    Ok(Transfer { subject: Subject::Read { block, client }, pool, is_from_client: false, packets, is_whole })
}

/// The server sends a whole block to a DataNode that the balancer has chosen.
fn copy_block(message: &[u8], response: &mut Reader<'_>) -> Result<Transfer> {
    let Block { pool, id: block } = ClientHeader::decode(message)?.base.block;
    let packets = read_packets(response)?;
    Ok(Transfer { subject: Subject::Copy { block }, pool, is_from_client: false, is_whole: packets.saw_last, packets })
}

/// Reads up to the last packet or the stream's end. A packet is laid out like this:
///
/// ```text
/// length (4 bytes) | header's length (2 bytes) | header | checksums | data
/// ```
///
/// The first length counts itself, the checksums and the data, but not the header.
fn read_packets(stream: &mut Reader<'_>) -> Result<Packets> {
    let mut packets = Packets::default();
    let mut first_offset = None;
    while !packets.saw_last {
        let time_us = stream.time_us();
        let length = stream.number(LENGTH_BYTES);
        let header = stream.number(2).and_then(|header_length| stream.take(header_length));
        let (Some(length), Some(header)) = (length, header) else { break };
        let header = PacketHeader::decode(header)?;

        let data_bytes = u64::try_from(header.data_bytes)?;
        let checksum_bytes =
            length.checked_sub(LENGTH_BYTES + data_bytes).context("a packet is shorter than its data")?;
        stream.skip(checksum_bytes);

        // After a flush, the last part of a chunk is sent again. So that those bytes count once, the total is not a sum
        // of packets, but how far into the block this one reaches from where the first began.
        let start = *first_offset.get_or_insert(header.offset);
        let bytes_before = u64::try_from(header.offset - start)?;
        if data_bytes > 0 {
            // The stream may end within the data.
            packets.bytes = bytes_before + stream.skip(data_bytes);
            packets.first_us = packets.first_us.or(time_us);
        }
        packets.saw_last = header.is_last;
    }
    Ok(packets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::tcp::Stream;

    const CLIENT: &str = "10.0.0.1";
    const SERVER: &str = "10.0.0.2";

    /// An operation on block 7.
    fn operation(code: u64, client: &str) -> Vec<u8> {
        let header =
            ClientHeader { base: BaseHeader { block: Block { pool: "BP-1".into(), id: 7 } }, client: client.into() };
        let message = match code {
            COPY_BLOCK => header.encode_length_delimited_to_vec(),
            _ => ClientOperation { header }.encode_length_delimited_to_vec(),
        };
        [vec![0, VERSION as u8, code as u8], message].concat()
    }

    fn status(status: i32) -> Vec<u8> {
        Response { status }.encode_length_delimited_to_vec()
    }

    /// It has four bytes of checksums.
    fn packet(offset: i64, data_bytes: i32, is_last: bool) -> Vec<u8> {
        let header = PacketHeader { offset, is_last, data_bytes }.encode_to_vec();
        let body = vec![0; 4 + data_bytes as usize];
        let length = (4 + body.len() as u32).to_be_bytes();
        let header_length = (header.len() as u16).to_be_bytes();
        [&length[..], &header_length, &header, &body].concat()
    }

    fn flows_of(request: &[Vec<u8>], response: &[Vec<u8>]) -> Vec<WireFlow> {
        let connection = Connection {
            client: format!("{CLIENT}:40000").parse().unwrap(),
            server: format!("{SERVER}:9866").parse().unwrap(),
            is_from_start: true,
            first_us: 0,
            request: Stream::with_bytes(request.concat()),
            response: Stream::with_bytes(response.concat()),
        };
        flows(&connection).unwrap()
    }

    #[test]
    fn a_write_starts_at_its_first_data_and_counts_flushed_bytes_once() {
        let request = [operation(WRITE_BLOCK, "w"), packet(0, 0, false), packet(0, 600, false), packet(512, 188, true)];
        let flow = flows_of(&request, &[]).remove(0);
        assert_eq!(flow.subject, Subject::Write { block: 7, client: "w".into() });
        assert_eq!(flow.src_host, CLIENT);
        assert_eq!(flow.bytes, 700);
        assert_eq!(flow.first_us as usize, request[..2].concat().len());
        assert!(flow.is_whole);
    }

    #[test]
    fn a_write_with_no_client_and_a_copy_are_replication_in_opposite_directions() {
        let pushed = flows_of(&[operation(WRITE_BLOCK, ""), packet(0, 10, true)], &[]).remove(0);
        let pulled = flows_of(&[operation(COPY_BLOCK, "")], &[status(SUCCESS), packet(0, 10, true)]).remove(0);
        assert_eq!([pushed.subject, pulled.subject], [Subject::Copy { block: 7 }, Subject::Copy { block: 7 }]);
        assert_eq!([pushed.src_host, pulled.src_host], [CLIENT, SERVER]);
    }

    #[test]
    fn a_read_is_whole_only_if_its_client_says_so() {
        let request = [operation(READ_BLOCK, "r"), status(6), operation(READ_BLOCK, "r")];
        let response = [status(SUCCESS), packet(512, 30, true), status(SUCCESS), packet(0, 40, true)];
        let found: Vec<_> = flows_of(&request, &response).iter().map(|flow| (flow.bytes, flow.is_whole)).collect();
        assert_eq!(found, [(30, true), (40, false)]);
    }

    #[test]
    fn a_read_after_a_sasl_handshake_is_a_flow_with_its_pool() {
        let request = [vec![0xDE, 0xAD, 0xBE, 0xEF, 1, 9, 2, 9, 9], operation(READ_BLOCK, "r"), status(6)];
        let response = [vec![3, 9, 9, 9, 1, 9], status(SUCCESS), packet(0, 40, true)];
        let flow = flows_of(&request, &response).remove(0);
        assert_eq!(flow.block(), Some(("BP-1", 7)));
        assert_eq!(flow.bytes, 40);
    }

    #[test]
    fn a_packet_that_breaks_off_counts_as_far_as_it_got() {
        let mut broken = packet(0, 100, false);
        broken.truncate(broken.len() - 30);
        let flow = flows_of(&[operation(WRITE_BLOCK, "w"), broken], &[]).remove(0);
        assert_eq!(flow.bytes, 70);
        assert!(!flow.is_whole);
    }

    #[test]
    fn a_refusal_an_empty_block_and_another_version_have_no_flow() {
        assert!(flows_of(&[operation(READ_BLOCK, "r")], &[status(1), packet(0, 10, true)]).is_empty());
        assert!(flows_of(&[operation(WRITE_BLOCK, "w"), packet(0, 0, true)], &[]).is_empty());
        let mut older = operation(WRITE_BLOCK, "w");
        older[1] = 17;
        assert!(flows_of(&[older, packet(0, 10, true)], &[]).is_empty());
    }
}
