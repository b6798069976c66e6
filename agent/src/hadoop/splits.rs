//! The files that describe maps' input. Entry i is map i. The caller fills in the job and the map.

use hadoopwatch_proto::{Piece, Split};

use super::uri::FileUri;
use super::writable::{Input, Result};

/// `job.split`: each split's class and fields, with no length. So reading ends at a class that we
/// do not know, and those maps' splits come from their own logs.
pub fn of_job(file: &[u8]) -> Result<Vec<Split>> {
    let mut input = Input::new(file);
    input.expect(b"SPL\0\0\0\x01")?;
    let mut splits = Vec::new();
    while !input.is_empty() {
        input.allow(1)?;
        let class = input.text()?;
        let Some(split) = fields(&class, &mut input)? else { break };
        splits.push(split);
    }
    Ok(splits)
}

/// `job.splitmetainfo`: each split's hosts, its offset in job.split, and its length.
pub fn hosts(file: &[u8]) -> Result<Vec<Split>> {
    let mut input = Input::new(file);
    input.expect(b"META-SPL\x01")?;
    let count = input.vlong()?;
    input.list(count, |input| {
        let count = input.vlong()?;
        let (hosts, _offset) = (input.list(count, Input::text)?, input.vlong()?);
        Ok(Split { hosts, bytes: Some(input.vlong()?.max(0).unsigned_abs()), ..Split::default() })
    })
}

/// 0.20's `split.dta`: one split's class, the length of its fields, and the fields.
pub fn of_task(file: &[u8]) -> Result<Option<Split>> {
    let mut input = Input::new(file);
    let class = input.text()?;
    if input.fixed(4)? == 0 { Ok(None) } else { fields(&class, &mut input) }
}

fn fields(class: &str, input: &mut Input<'_>) -> Result<Option<Split>> {
    let pieces = match class.strip_prefix("org.apache.hadoop.") {
        Some("mapred.FileSplit" | "mapreduce.lib.input.FileSplit") => {
            // Before Hadoop 2, mapred.FileSplit gave its path a two-byte length. Read as a vlong,
            // its first byte would be the length of a path too short to have a scheme.
            let uri = if input.peek().is_some_and(|byte| byte < 6) { input.short_text()? } else { input.text()? };
            vec![(uri, input.long_size()?, input.long_size()?)]
        }
        Some("mapred.lib.CombineFileSplit" | "mapreduce.lib.input.CombineFileSplit") => {
            let _total = input.fixed(8)?;
            let count = input.fixed(4)?;
            let lengths = input.list(count, Input::long_size)?;
            let count = input.fixed(4)?;
            let uris = input.list(count, Input::text)?;
            let count = input.fixed(4)?;
            let offsets = input.list(count, Input::long_size)?;
            uris.into_iter().zip(offsets).zip(lengths).map(|((uri, offset), bytes)| (uri, offset, bytes)).collect()
        }
        _ => return Ok(None),
    };
    let pieces = pieces.into_iter().filter_map(|(uri, offset, bytes)| piece(&uri, offset, bytes));
    Ok(Some(Split { pieces: pieces.collect(), ..Split::default() }))
}

/// `None` for a file that is not in HDFS, such as one in an object store.
pub fn piece(uri: &str, offset: u64, bytes: u64) -> Option<Piece> {
    let FileUri { file_system, path } = FileUri::parse(uri)?;
    Some(Piece { file_system, path, offset, bytes })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text(text: &str) -> Vec<u8> {
        [&[text.len() as u8], text.as_bytes()].concat()
    }

    fn synthetic() -> Vec<u8> {
        let longs =
            |numbers: [i64; 2]| [&[0, 0, 0, 2][..], &numbers[0].to_be_bytes(), &numbers[1].to_be_bytes()].concat();
        let class = text("org.apache.hadoop.mapreduce.lib.input.CombineFileSplit");
        let paths = [vec![0, 0, 0, 2], text("hdfs://ha/a b"), text("s3a://bucket/c")].concat();
        [b"SPL\0\0\0\x01".to_vec(), class, vec![0; 8], longs([5, 6]), paths, longs([7, 8]), text("com.example.Own")]
            .concat()
    }

    #[test]
    fn a_combined_split_keeps_its_hdfs_pieces_and_an_unknown_class_ends_the_file() {
        let splits = of_job(&synthetic()).unwrap();
        assert_eq!(splits.len(), 1);
        assert_eq!(
            splits[0].pieces,
            [Piece { file_system: Some("hdfs://ha".into()), path: "/a b".into(), offset: 7, bytes: 5 }]
        );
        assert_eq!(of_job(&synthetic()[..80]).unwrap_err().to_string(), "at byte 74: truncated");
    }

    #[test]
    fn a_file_of_countless_tiny_splits_is_refused_at_once() {
        let file = [&b"META-SPL\x01\x8d\x10\0\0"[..], &[0; 3 << 20]].concat();
        assert!(hosts(&file).unwrap_err().to_string().starts_with("at byte 13: more than"));
    }

    proptest! {
        #[test]
        fn damage_never_makes_more_splits_than_bytes(at: prop::sample::Index, byte: u8, noise: Vec<u8>) {
            let mut file = synthetic();
            *at.get_mut(&mut file) = byte;
            prop_assert!(of_job(&file).unwrap_or_default().len() <= 2);
            prop_assert!(hosts(&[b"META-SPL\x01", &noise[..]].concat()).unwrap_or_default().len() <= noise.len());
            prop_assert!(of_task(&noise).unwrap_or_default().is_none());
        }
    }
}
