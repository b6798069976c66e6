//! Reads a stream in Hadoop's encodings. `None` means that the stream ended first.

use super::tcp::Stream;

#[derive(Clone)]
pub struct Reader<'a> {
    stream: &'a Stream,
    at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        Self { stream, at: 0 }
    }

    /// When the next byte was sent.
    pub fn time_us(&self) -> Option<i64> {
        self.stream.time_of(self.at)
    }

    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        let taken = self.stream.bytes[self.at..].get(..usize::try_from(count).ok()?)?;
        self.at += taken.len();
        Some(taken)
    }

    /// Passes over up to `count` bytes, and says how many there were.
    pub fn skip(&mut self, count: u64) -> u64 {
        let count = count.min((self.stream.bytes.len() - self.at) as u64);
        self.at += count as usize;
        count
    }

    /// A big-endian number of `width` bytes.
    pub fn number(&mut self, width: u64) -> Option<u64> {
        Some(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Writable's variable-length number, if it is not negative.
    pub fn vlong(&mut self) -> Option<u64> {
        match self.number(1)? {
            small @ 0..=127 => Some(small),
            marker @ 136..=143 => self.number(144 - marker),
            _ => None,
        }
    }

    /// A protobuf message behind its length.
    pub fn delimited(&mut self) -> Option<&'a [u8]> {
        let length = prost::decode_length_delimiter(&self.stream.bytes[self.at..]).ok()?;
        self.skip(prost::length_delimiter_len(length) as u64);
        self.take(length as u64)
    }

    pub fn text(&mut self) -> Option<String> {
        let length = self.vlong()?;
        Some(String::from_utf8_lossy(self.take(length)?).into_owned())
    }

    /// The text up to `end`, which is passed over too.
    pub fn until(&mut self, end: &str) -> Option<String> {
        let length = self.stream.bytes[self.at..].windows(end.len()).position(|window| window == end.as_bytes())?;
        let text = self.take((length + end.len()) as u64)?;
        Some(String::from_utf8_lossy(&text[..length]).into_owned())
    }
}
