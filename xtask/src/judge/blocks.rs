//! Spark's transfers on the wire: a request names blocks, its answer names a stream, and each chunk of that is a block.
//!
//! The layouts are those of `network.protocol.Message` and `network.shuffle.protocol.BlockTransferMessage` in Spark 4.3.

use std::collections::HashMap;

use super::reader::Reader;
use super::spark::task_name;
use super::tcp::{Connection, Stream, host};
use super::{Subject, WireFlow};

// The kinds of frame that a transfer uses.
const CHUNK: u64 = 1;
const REQUEST: u64 = 3;
const RESPONSE: u64 = 4;
const FILE: u64 = 7;
const LAST_KIND: u64 = 12;
// The kinds of message, within a request's frame, that ask for blocks.
const OPEN_BLOCKS: u64 = 0;
const FETCH_SHUFFLE_BLOCKS: u64 = 9;
/// A frame begins with eight bytes of length and one of kind, and its length counts them.
const FRAME_HEADER_BYTES: u64 = 9;
/// A chunk begins with eight bytes for its stream and four for its place in the stream.
const CHUNK_HEADER_BYTES: u64 = 12;

struct Frame<'a> {
    kind: u64,
    content_bytes: u64,
    /// This reader stands at the content's first byte, and does not stop at the frame's end.
    content: Reader<'a>,
}

/// Spark listens on any free port, so its connections are told by their first frame: a small length, and a known kind.
pub fn is_sparks(connection: &Connection) -> bool {
    let first = frames(&connection.request).next();
    connection.is_from_start && first.is_some_and(|frame| frame.content_bytes < 1 << 32 && frame.kind <= LAST_KIND)
}

/// Gives a flow for each block or file that the server sent. Frames of any other kind are passed over.
pub fn flows(connection: &Connection) -> Vec<WireFlow> {
    let mut by_request = HashMap::new();
    for mut frame in frames(&connection.request) {
        if frame.kind == REQUEST
            && let Some(request_id) = frame.content.number(8)
            && let Some(subjects) = read_request(&mut frame.content)
        {
            by_request.insert(request_id, subjects);
        }
    }

    let mut by_stream = HashMap::new();
    let mut flows = Vec::new();
    for mut frame in frames(&connection.response) {
        if frame.kind == FILE {
            if let Some((name, length)) = read_file_header(&mut frame.content) {
                flows.extend(read_body(Subject::Object { name }, length, frame.content, connection));
            }
            continue;
        }
        // A response begins with its request's id, and a chunk with its stream's.
        let Some(id) = frame.content.number(8) else { continue };
        if frame.kind == RESPONSE
            && let Some(subjects) = by_request.remove(&id)
            && let Some(stream_id) = read_stream_id(&mut frame.content)
        {
            by_stream.insert(stream_id, subjects);
        } else if frame.kind == CHUNK
            && let Some(subjects) = by_stream.get(&id)
        {
            flows.extend(read_chunk(frame, subjects, connection));
        }
    }
    flows
}

fn frames(stream: &Stream) -> impl Iterator<Item = Frame<'_>> {
    let mut reader = Reader::new(stream);
    std::iter::from_fn(move || {
        let content_bytes = reader.number(8)?.checked_sub(FRAME_HEADER_BYTES)?;
        let kind = reader.number(1)?;
        let content = reader.clone();
        reader.skip(content_bytes);
        // A file follows its frame, whose length does not count it.
        if kind == FILE {
            let (_name, length) = read_file_header(&mut content.clone())?;
            reader.skip(length);
        }
        Some(Frame { kind, content_bytes, content })
    })
}

fn read_string(reader: &mut Reader<'_>) -> Option<String> {
    let length = reader.number(4)?;
    Some(String::from_utf8_lossy(reader.take(length)?).into_owned())
}

fn read_file_header(content: &mut Reader<'_>) -> Option<(String, u64)> {
    Some((read_string(content)?, content.number(8)?))
}

/// Reads a request after its id, and gives what each chunk of the answer will be.
fn read_request(request: &mut Reader<'_>) -> Option<Vec<Subject>> {
    let _body_length = request.number(4)?;
    let read_blocks = match request.number(1)? {
        OPEN_BLOCKS => read_named_blocks,
        FETCH_SHUFFLE_BLOCKS => read_shuffle_blocks,
        _ => return None,
    };
    let _application = read_string(request)?;
    let _executor = read_string(request)?;
    read_blocks(request)
}

/// The pieces of a broadcast, which are named like `broadcast_3_piece0`, have one subject.
fn read_named_blocks(request: &mut Reader<'_>) -> Option<Vec<Subject>> {
    let mut subjects = Vec::new();
    for _ in 0..request.number(4)? {
        let block = read_string(request)?;
        subjects.push(Subject::Object { name: block.split("_piece").next()?.to_owned() });
    }
    Some(subjects)
}

/// The request lists the maps, and then for each map the partitions that are wanted.
fn read_shuffle_blocks(request: &mut Reader<'_>) -> Option<Vec<Subject>> {
    let shuffle = request.number(4)?;
    let mut maps = Vec::new();
    for _ in 0..request.number(4)? {
        maps.push(request.number(8)?);
    }
    let mut partition_counts = Vec::new();
    for _ in 0..request.number(4)? {
        let count = request.number(4)?;
        request.take(4 * count)?;
        partition_counts.push(count);
    }
    // The last byte is 1 in a batch. Two numbers are then one block: the ends of a run of partitions.
    let numbers_per_block = 1 + request.number(1)?;

    let mut subjects = Vec::new();
    for (map, count) in maps.into_iter().zip(partition_counts) {
        let subject = Subject::Range { shuffle, map: task_name(map) };
        subjects.extend(std::iter::repeat_n(subject, (count / numbers_per_block) as usize));
    }
    Some(subjects)
}

/// Reads a response after its id.
fn read_stream_id(response: &mut Reader<'_>) -> Option<u64> {
    let _body_length = response.number(4)?;
    let _message_kind = response.number(1)?;
    response.number(8)
}

/// Reads a chunk after its stream's id.
fn read_chunk(mut frame: Frame<'_>, subjects: &[Subject], connection: &Connection) -> Option<WireFlow> {
    let index = frame.content.number(4)?;
    let length = frame.content_bytes.checked_sub(CHUNK_HEADER_BYTES)?;
    read_body(subjects.get(index as usize)?.clone(), length, frame.content, connection)
}

/// If the connection ends within the body, the bytes so far count.
fn read_body(subject: Subject, length: u64, mut body: Reader<'_>, connection: &Connection) -> Option<WireFlow> {
    let first_us = body.time_us()?;
    let bytes = body.skip(length);
    // An executor takes a broadcast from the driver or from any executor that has it.
    let is_source_random = subject.kind() == "broadcast";
    let flow = WireFlow::new(subject, host(connection.server), host(connection.client), bytes, first_us);
    Some(WireFlow { is_whole: bytes == length, is_source_random, ..flow })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each field is a number and its width in bytes.
    fn frame(kind: u64, fields: &[(u64, usize)], data_bytes: usize) -> Vec<u8> {
        let mut content = Vec::new();
        for (number, width) in fields {
            content.extend(&number.to_be_bytes()[8 - width..]);
        }
        content.resize(content.len() + data_bytes, 0);
        let length = FRAME_HEADER_BYTES + content.len() as u64;
        [&length.to_be_bytes()[..], &[kind as u8], &content].concat()
    }

    /// Asks maps 10 and 11 of shuffle 3 for partitions 0 and 1, and is sent chunks 0 and 1, of 20 and 30 bytes.
    fn maps_and_bytes(is_batch: bool) -> Vec<(Subject, u64)> {
        let head = [(77, 8), (0, 4), (FETCH_SHUFFLE_BLOCKS, 1), (0, 4), (0, 4), (3, 4)];
        let maps = [(2, 4), (10, 8), (11, 8)];
        let partitions = [(2, 4), (0, 4), (1, 4)];
        let fields = [&head[..], &maps, &[(2, 4)], &partitions, &partitions, &[(is_batch.into(), 1)]].concat();
        let response = [
            frame(RESPONSE, &[(77, 8), (0, 4), (3, 1), (500, 8)], 0),
            frame(CHUNK, &[(500, 8), (0, 4)], 20),
            frame(CHUNK, &[(999, 8), (0, 4)], 5),
            frame(CHUNK, &[(500, 8), (1, 4)], 30),
        ];
        found(frame(REQUEST, &fields, 0), response.concat())
    }

    fn found(request: Vec<u8>, response: Vec<u8>) -> Vec<(Subject, u64)> {
        let connection = Connection {
            client: ([10, 0, 0, 1], 40_000).into(),
            server: ([10, 0, 0, 2], 7337).into(),
            is_from_start: true,
            first_us: 0,
            request: Stream::with_bytes(request),
            response: Stream::with_bytes(response),
        };
        flows(&connection).into_iter().map(|flow| (flow.subject, flow.bytes)).collect()
    }

    fn string(text: &str) -> Vec<(u64, usize)> {
        [(text.len() as u64, 4)].into_iter().chain(text.bytes().map(|byte| (byte.into(), 1))).collect()
    }

    #[test]
    fn a_chunk_is_one_partition_or_in_a_batch_one_run_of_them() {
        let of = |map| Subject::Range { shuffle: 3, map: task_name(map) };
        assert_eq!(maps_and_bytes(false), [(of(10), 20), (of(10), 30)]);
        assert_eq!(maps_and_bytes(true), [(of(10), 20), (of(11), 30)]);
    }

    #[test]
    fn a_file_follows_its_frame_and_a_broadcasts_piece_has_the_broadcasts_name() {
        let head = [(77, 8), (0, 4), (OPEN_BLOCKS, 1), (0, 4), (0, 4), (1, 4)];
        let request = frame(REQUEST, &[&head[..], &string("broadcast_3_piece1")].concat(), 0);
        let response = [
            frame(FILE, &[string("/jars/a.jar"), vec![(40, 8)]].concat(), 0),
            vec![9; 40],
            frame(RESPONSE, &[(77, 8), (0, 4), (3, 1), (500, 8)], 0),
            frame(CHUNK, &[(500, 8), (0, 4)], 20),
        ];
        let object = |name: &str| Subject::Object { name: name.into() };
        assert_eq!(found(request, response.concat()), [(object("/jars/a.jar"), 40), (object("broadcast_3"), 20)]);
    }
}
