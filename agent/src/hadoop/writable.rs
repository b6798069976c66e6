//! Reads Hadoop's Writable encodings from memory. Fixed-width numbers are big-endian.

const MAX_ITEMS: i64 = 500_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {at}: {cause}")]
pub struct Error {
    at: usize,
    cause: &'static str,
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Input<'a> {
    bytes: &'a [u8],
    at: usize,
    items: i64,
}

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, items: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.at == self.bytes.len()
    }

    pub fn error(&self, cause: &'static str) -> Error {
        Error { at: self.at, cause }
    }

    pub fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let taken = self.bytes[self.at..].get(..count).ok_or(self.error("truncated"))?;
        self.at += count;
        Ok(taken)
    }

    pub fn expect(&mut self, header: &[u8]) -> Result<()> {
        let error = self.error("not the header of this format's known version");
        if self.take(header.len())? == header { Ok(()) } else { Err(error) }
    }

    /// A number of up to eight bytes. Only one of eight can be negative.
    pub fn fixed(&mut self, width: usize) -> Result<i64> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | i64::from(*byte)))
    }

    /// One byte for -112 to 127. Otherwise that byte gives the sign, and the width of what follows.
    pub fn vlong(&mut self) -> Result<i64> {
        match i64::from(self.fixed(1)? as i8) {
            small @ -112.. => Ok(small),
            marker @ -120.. => self.fixed((-112 - marker) as usize),
            marker => Ok(!self.fixed((-120 - marker) as usize)?),
        }
    }

    pub fn size(&mut self, read: impl FnOnce(&mut Self) -> Result<i64>) -> Result<u64> {
        let error = self.error("a negative size");
        read(self)?.try_into().map_err(|_| error)
    }

    pub fn long_size(&mut self) -> Result<u64> {
        self.size(|input| input.fixed(8))
    }

    /// A `Text`: a vlong length, then UTF-8.
    pub fn text(&mut self) -> Result<String> {
        let length = self.size(Self::vlong)?;
        Ok(String::from_utf8_lossy(self.take(length as usize)?).into_owned())
    }

    /// The older `UTF8`: a two-byte length, then each UTF-16 unit encoded by itself.
    pub fn short_text(&mut self) -> Result<String> {
        let (length, error) = (self.fixed(2)?, self.error("not text"));
        Ok(cesu8::from_cesu8(self.take(length as usize)?).map_err(|_| error)?.into_owned())
    }

    /// Counts items against the limit. An item can take far more memory than bytes.
    pub fn allow(&mut self, count: i64) -> Result<()> {
        self.items = self.items.saturating_add(count.max(0));
        if self.items <= MAX_ITEMS {
            Ok(())
        } else {
            Err(self.error("more than 500,000 splits, hosts, files or blocks"))
        }
    }

    pub fn list<T>(&mut self, count: i64, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.allow(count)?;
        (0..count).map(|_| item(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vlongs_of_every_shape() {
        let cases: [(&[u8], i64); 6] = [
            (&[0x7f], 127),
            (&[0x90], -112),
            (&[0x8f, 0x80], 128),
            (&[0x8c, 1, 0, 0, 0], 1 << 24),
            (&[0x87, 0x70], -113),
            (&[0x80, 0x7f, 255, 255, 255, 255, 255, 255, 255], i64::MIN),
        ];
        for (bytes, number) in cases {
            assert_eq!(Input::new(bytes).vlong(), Ok(number));
            assert!(Input::new(&bytes[..bytes.len() - 1]).vlong().is_err());
        }
    }
}
