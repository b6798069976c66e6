//! Spark's shuffle on the wire: a request names blocks, its answer names a stream, and each chunk of that is a block.

use std::collections::HashMap;

use super::reader::Reader;
use super::tcp::{Connection, host};

/// Kinds of frame, and of message in an RPC.
const CHUNK: u64 = 1;
const REQUEST: u64 = 3;
const RESPONSE: u64 = 4;
const FETCH_SHUFFLE_BLOCKS: u64 = 9;
/// A frame's length and its kind.
const HEADER: u64 = 9;

pub struct Block {
    pub shuffle: u64,
    /// The number of the task that wrote it.
    pub map: u64,
    pub src_host: String,
    pub dst_host: String,
    pub bytes: u64,
    pub first_us: i64,
}

/// Another program's connection has none.
pub fn blocks(connection: &Connection) -> Vec<Block> {
    let (mut requests, mut streams, mut blocks) = (HashMap::new(), HashMap::new(), Vec::new());
    frames(Reader::new(&connection.request), |kind, _, frame| {
        let id = frame.number(8).filter(|_| kind == REQUEST)?;
        requests.insert(id, fetched(frame)?).map(drop)
    });
    frames(Reader::new(&connection.response), |kind, length, frame| {
        let id = frame.number(8)?;
        if kind == RESPONSE {
            let asked = requests.remove(&id)?;
            frame.take(5)?;
            streams.insert(frame.number(8)?, asked);
        } else if kind == CHUNK {
            let (shuffle, maps) = streams.get(&id)?;
            let map = *maps.get(frame.number(4)? as usize)?;
            let (src_host, dst_host, first_us) = (host(connection.server), host(connection.client), frame.time_us()?);
            blocks.push(Block {
                shuffle: *shuffle,
                map,
                src_host,
                dst_host,
                bytes: frame.skip(length.checked_sub(12)?),
                first_us,
            });
        }
        Some(())
    });
    blocks
}

/// Gives each frame's kind, the length of its content, and a reader at that.
fn frames<'a>(mut stream: Reader<'a>, mut each: impl FnMut(u64, u64, &mut Reader<'a>) -> Option<()>) {
    while let (Some(length), Some(kind)) = (stream.number(8).and_then(|all| all.checked_sub(HEADER)), stream.number(1))
    {
        each(kind, length, &mut stream.clone());
        stream.skip(length);
    }
}

/// The shuffle, and each block's map. In a batch, two numbers are one block: the ends of a run of partitions.
fn fetched(request: &mut Reader<'_>) -> Option<(u64, Vec<u64>)> {
    request.take(4)?;
    request.number(1).filter(|kind| *kind == FETCH_SHUFFLE_BLOCKS)?;
    for _application_and_executor in 0..2 {
        let length = request.number(4)?;
        request.take(length)?;
    }
    let shuffle = request.number(4)?;
    let maps: Vec<u64> = (0..request.number(4)?).map(|_| request.number(8)).collect::<Option<_>>()?;
    let counts = (0..request.number(4)?).map(|_| request.number(4).filter(|count| request.take(4 * count).is_some()));
    let counts: Vec<u64> = counts.collect::<Option<_>>()?;
    let per_block = 1 + request.number(1)?;
    let blocks =
        maps.into_iter().zip(counts).flat_map(|(map, count)| std::iter::repeat_n(map, (count / per_block) as usize));
    Some((shuffle, blocks.collect()))
}
