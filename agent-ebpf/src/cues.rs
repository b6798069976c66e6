//! Tells quickly that a log line has none of the words that we parse. It errs only the other way.
//!
//! A gram is seven bytes. A line is looked at in the grams that begin at every fourth byte, and a cue can lie at four
//! offsets from those, so each cue puts four of its grams in a Bloom filter.

use zerocopy::{FromBytes, Immutable, IntoBytes};

const GRAM: usize = 7;
const STRIDE: usize = size_of::<u32>();
pub const SHORTEST_CUE: usize = GRAM + STRIDE - 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
pub struct Cues([u64; 256]);

impl Cues {
    /// `None` if one is shorter than [`SHORTEST_CUE`].
    pub fn of(cues: &[&str]) -> Option<Self> {
        let mut filter = [0; 256];
        for (cue, offset) in cues.iter().flat_map(|cue| (0..STRIDE).map(move |offset| (cue, offset))) {
            let rarest = cue.as_bytes().windows(GRAM).skip(offset).step_by(STRIDE).max_by_key(|gram| rarity(gram))?;
            let (word, bits) = place(rarest.iter().rev().fold(0, |gram, byte| gram << 8 | u64::from(*byte)));
            bits.iter().for_each(|bit| filter[word] |= 1 << bit);
        }
        Some(Self(filter))
    }

    pub fn may_be_in_text(&self, line: &[u8]) -> bool {
        let (words, rest) = line.as_chunks();
        let last = rest.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        self.may_be_in(words.iter().map(|word| u32::from_le_bytes(*word)).chain([last]))
    }

    /// `line` is its bytes in little-endian words. Whatever fills the last word can only add a false alarm.
    #[inline(always)]
    pub fn may_be_in(&self, line: impl IntoIterator<Item = u32>) -> bool {
        let mut pair = 0;
        line.into_iter().any(|next| {
            pair = pair >> 32 | u64::from(next) << 32;
            let (word, bits) = place(pair);
            bits.iter().all(|bit| self.0[word] >> bit & 1 != 0)
        })
    }
}

/// The word of the filter and the bits in it, for the gram in the low bytes.
#[inline(always)]
fn place(gram: u64) -> (usize, [u64; 3]) {
    let hash = (gram << 8).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 56) as usize, [hash >> 50 & 63, hash >> 44 & 63, hash >> 38 & 63])
}

/// Other lines share a cue's single words, and more seldom the joints between them.
fn rarity(gram: &[u8]) -> u32 {
    gram.iter()
        .zip([0, 1, 2, 3, 2, 1, 0])
        .filter(|(byte, _)| !byte.is_ascii_lowercase())
        .map(|(_, weight)| weight)
        .sum()
}
