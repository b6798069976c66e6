//! A shuffle index: where each partition begins and where the last ends, as big-endian numbers of eight bytes.

use anyhow::{Context, Result, ensure};
use hadoopwatch_proto::MAX_PARTITIONS;

pub const MAX_BYTES: usize = 8 * (MAX_PARTITIONS + 1);

/// Each partition's size.
pub fn parse(content: &[u8]) -> Result<Vec<u64>> {
    let (words, rest) = content.as_chunks();
    ensure!(rest.is_empty() && words.len() > 1, "{} bytes, which is not two or more offsets", content.len());
    let offsets: Vec<u64> = words.iter().map(|word| u64::from_be_bytes(*word)).collect();
    ensure!(offsets[0] == 0, "byte 0: the first offset is not zero");
    let size = |(at, ends): (usize, &[u64])| {
        ends[1].checked_sub(ends[0]).with_context(|| format!("byte {}: an offset below the one before", 8 * at))
    };
    (1..).zip(offsets.windows(2)).map(size).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn index(offsets: &[u64]) -> Vec<u8> {
        offsets.iter().flat_map(|offset| offset.to_be_bytes()).collect()
    }

    #[test]
    fn damage_is_named() {
        assert_eq!(parse(&index(&[0, 5, 5, 12])).unwrap(), [5, 0, 7]);
        for (content, words) in [
            (vec![0; 17], "17 bytes"),
            (index(&[0]), "8 bytes"),
            (index(&[1, 2]), "byte 0"),
            (index(&[0, 9, 8]), "byte 16"),
        ] {
            assert!(parse(&content).unwrap_err().to_string().contains(words), "{words}");
        }
    }

    proptest! {
        #[test]
        fn the_sizes_add_up_to_the_last_offset(mut offsets in prop::collection::vec(any::<u64>(), 1..20)) {
            offsets.push(0);
            offsets.sort_unstable();
            prop_assert_eq!(parse(&index(&offsets)).unwrap().iter().sum::<u64>(), offsets[offsets.len() - 1]);
        }
    }
}
