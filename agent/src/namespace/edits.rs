//! An edit log segment: a layout version and flags, then records of an opcode, a length, a
//! transaction number, a body and a CRC-32. The open segment is filled ahead with 0xff.

use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};

use super::tree::Block;
use crate::hadoop::writable::{self, Input};

/// Hadoop 2.4 gave records their length. Versions count downwards.
const OLDEST_LAYOUT: i32 = -56;
const HEADER: u64 = 8;
const FILLER: u8 = 0xff;
/// Hadoop's own limit.
const MAX_RECORD: u32 = 50 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Edit {
    MakeFolder(String),
    SetBlocks(String, Vec<Block>),
    /// The new block, after the one before it with its final size.
    AddBlock(String, Vec<Block>),
    Truncate {
        path: String,
        length: u64,
        last: Option<Block>,
    },
    Concat {
        target: String,
        sources: Vec<String>,
    },
    Delete(String),
    /// With `may_enter`, a folder at `to` receives the file and is not replaced.
    Rename {
        from: String,
        to: String,
        may_enter: bool,
    },
    /// Changes no path and no block.
    Other,
}

pub struct Segment<R> {
    file: BufReader<R>,
    offset: u64,
}

impl<R: Read + Seek> Segment<R> {
    /// Opens a segment at its start, or where an earlier reading ended.
    pub fn open(file: R, offset: Option<u64>) -> Result<Self> {
        let mut segment = Self { file: BufReader::new(file), offset: offset.unwrap_or(HEADER) };
        let mut layout = [0; 4];
        if segment.fill(&mut layout)? && layout != [FILLER; 4] {
            let layout = i32::from_be_bytes(layout);
            ensure!(layout <= OLDEST_LAYOUT, "layout version {layout} is not that of Hadoop 2.4 or later");
        }
        segment.file.seek(SeekFrom::Start(segment.offset))?;
        Ok(segment)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next transaction, or `None` at the end of what has been written.
    pub fn next_edit(&mut self) -> Result<Option<(u64, Edit)>> {
        let mut head = [0; 5];
        if !self.fill(&mut head)? || head[..2].contains(&FILLER) {
            return Ok(None);
        }
        // The length counts itself and not the checksum, and both are four bytes.
        let [opcode, length @ ..] = head;
        let length = u32::from_be_bytes(length);
        ensure!((12..=MAX_RECORD).contains(&length), "the record at byte {} claims {length} bytes", self.offset);
        let mut record = head.to_vec();
        if self.file.by_ref().take(length.into()).read_to_end(&mut record)? < length as usize {
            return Ok(None);
        }
        let (covered, checksum) = record.split_at(record.len() - 4);
        if crc32fast::hash(covered).to_be_bytes() != checksum {
            // The NameNode is part of the way through writing it over the filler.
            if checksum.ends_with(&[FILLER]) {
                return Ok(None);
            }
            bail!("the record at byte {} has a bad checksum", self.offset);
        }
        let mut body = Input::new(&covered[head.len()..]);
        let read = body.long_size().and_then(|transaction| Ok((transaction, edit(opcode, &mut body)?)));
        let read = read.with_context(|| format!("in the record at byte {}", self.offset))?;
        self.offset += record.len() as u64;
        Ok(Some(read))
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<bool> {
        match self.file.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }
}

fn edit(opcode: u8, body: &mut Input<'_>) -> writable::Result<Edit> {
    const ADD: u8 = 0;
    const RENAME_OLD: u8 = 1;
    const DELETE: u8 = 2;
    const MKDIR: u8 = 3;
    const CLOSE: u8 = 9;
    const RENAME: u8 = 15;
    const CONCAT_DELETE: u8 = 16;
    const UPDATE_BLOCKS: u8 = 25;
    const ADD_BLOCK: u8 = 33;
    const TRUNCATE: u8 = 46;
    Ok(match opcode {
        ADD | CLOSE => {
            let (_inode, path) = (body.fixed(8)?, body.short_text()?);
            let (_replicas_times_and_block_size, count) = (body.take(2 + 3 * 8)?, body.fixed(4)?);
            let blocks = body.list(count, |body| {
                let (id, bytes, _stamp) = (body.fixed(8)?, body.long_size()?, body.fixed(8)?);
                Ok(Block { id, bytes })
            })?;
            Edit::SetBlocks(path, blocks)
        }
        MKDIR => Edit::MakeFolder(body.fixed(8).and_then(|_inode| body.short_text())?),
        RENAME_OLD | RENAME => {
            Edit::Rename { from: body.short_text()?, to: body.short_text()?, may_enter: opcode == RENAME_OLD }
        }
        DELETE => Edit::Delete(body.short_text()?),
        CONCAT_DELETE => {
            let (target, count) = (body.short_text()?, body.fixed(4)?);
            Edit::Concat { target, sources: body.list(count, Input::short_text)? }
        }
        UPDATE_BLOCKS => Edit::SetBlocks(body.short_text()?, compact_blocks(body)?),
        ADD_BLOCK => Edit::AddBlock(body.short_text()?, compact_blocks(body)?),
        TRUNCATE => {
            let (path, _client, _machine) = (body.short_text()?, body.short_text()?, body.short_text()?);
            let (length, _time) = (body.long_size()?, body.fixed(8)?);
            Edit::Truncate { path, length, last: compact_blocks(body)?.pop() }
        }
        _ => Edit::Other,
    })
}

/// Each block's size and stamp are given as differences from the block before.
fn compact_blocks(body: &mut Input<'_>) -> writable::Result<Vec<Block>> {
    let (count, mut bytes) = (body.vlong()?, 0u64);
    body.list(count, |body| {
        let (id, change, _stamp) = (body.fixed(8)?, body.vlong()?, body.vlong()?);
        bytes = bytes.checked_add_signed(change).ok_or(body.error("a negative size"))?;
        Ok(Block { id, bytes })
    })
}
