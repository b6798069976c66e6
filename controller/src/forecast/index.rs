//! A map's index, as a cell for each partition: where it ends, and when its usual fetch began.
//!
//! A cell has four bytes for the end, or eight if the output has 4 GiB or more, and three for the start.

use std::ops::Range;

use hadoopwatch_proto::{self as proto, MAX_PARTITIONS};

use super::Moment;

const MAX_BYTES: u64 = (1 << 40) - 1;

const START_BYTES: usize = 3;
/// A start is the milliseconds from the index to the fetch, which may be 4.6 hours, plus this. Its highest byte is
/// thus zero only where there is no fetch.
const FETCHED: i64 = 1 << 16;

#[derive(Clone)]
enum Ends {
    Narrow(Box<[u32]>),
    Wide(Box<[u64]>),
}

#[derive(Clone)]
pub struct Index {
    pub shuffle: u32,
    pub map: u32,
    /// On the wire, and before compression.
    pub bytes: u64,
    pub raw_bytes: u64,
    /// Set if a transfer may hold several partitions.
    pub file: Option<Box<str>>,
    pub received_us: i64,
    base_ms: i64,
    ends: Ends,
    /// Empty until the first fetch. Then it has each start's highest byte, each one's middle byte, and each one's lowest.
    starts: Box<[u8]>,
}

impl Index {
    pub(super) fn new(fact: &proto::Output, moment: Moment) -> Self {
        // It knows its length, so the cells are allocated once.
        let mut end = 0u64;
        let ends = fact.sizes.iter().take(MAX_PARTITIONS).map(move |size| {
            end = end.saturating_add(*size).min(MAX_BYTES);
            end
        });
        let bytes = ends.clone().max().unwrap_or(0);
        Self {
            shuffle: fact.shuffle,
            map: fact.map,
            bytes,
            raw_bytes: fact.raw_bytes,
            file: fact.file.as_deref().map(Into::into),
            received_us: moment.received_us,
            base_ms: moment.source_us / 1000,
            ends: match u32::try_from(bytes) {
                Ok(_) => Ends::Narrow(ends.map(|end| end as u32).collect()),
                Err(_) => Ends::Wide(ends.collect()),
            },
            starts: Box::default(),
        }
    }

    pub fn partitions(&self) -> u32 {
        match &self.ends {
            Ends::Narrow(ends) => ends.len() as u32,
            Ends::Wide(ends) => ends.len() as u32,
        }
    }

    pub fn size(&self, partition: u32) -> u64 {
        let extent = self.extent(partition);
        extent.end.saturating_sub(extent.start)
    }

    pub fn span(&self, partitions: Range<u32>) -> Range<u64> {
        let start = |partition: u32| self.extent(partition.min(self.partitions())).start;
        start(partitions.start)..start(partitions.end.max(partitions.start))
    }

    pub fn extent(&self, partition: u32) -> Range<u64> {
        let end = |partition: u32| match &self.ends {
            Ends::Narrow(ends) => ends.get(partition as usize).map_or(0, |end| u64::from(*end)),
            Ends::Wide(ends) => ends.get(partition as usize).map_or(0, |end| *end),
        };
        partition.checked_sub(1).map_or(0, end)..end(partition)
    }

    /// The partition that holds the byte at `offset`.
    pub fn partition_at(&self, offset: u64) -> Option<u32> {
        let before = match &self.ends {
            Ends::Narrow(ends) => ends.partition_point(|end| u64::from(*end) <= offset),
            Ends::Wide(ends) => ends.partition_point(|end| *end <= offset),
        };
        Some(before as u32).filter(|partition| *partition < self.partitions())
    }

    /// Adds each partition's size to its sum, and makes room for those that have none. Large jobs spend their time here.
    pub fn add_to(&self, sums: &mut Vec<u64>) {
        sums.resize(sums.len().max(self.partitions() as usize), 0);
        self.visit(sums.iter_mut(), |sum, size| *sum = sum.wrapping_add(size));
    }

    /// Adds one, and its size, for each partition that has had its usual fetch.
    pub fn add_fetched_to(&self, counts: &mut [u32], sums: &mut [u64]) {
        let highest = &self.starts[..self.starts.len() / START_BYTES];
        counts.iter_mut().zip(highest).for_each(|(count, byte)| *count += u32::from(*byte != 0));
        self.visit(sums.iter_mut().zip(highest), |(sum, byte), size| {
            *sum = sum.wrapping_add(if *byte == 0 { 0 } else { size });
        });
    }

    /// In a form that the compiler can vectorise.
    #[inline]
    fn visit<T>(&self, mut slots: impl Iterator<Item = T>, mut each: impl FnMut(T, u64)) {
        slots.next().into_iter().for_each(|first| each(first, self.size(0)));
        match &self.ends {
            Ends::Narrow(ends) => {
                slots.zip(ends.windows(2)).for_each(|(slot, two)| each(slot, (two[1] - two[0]).into()));
            }
            Ends::Wide(ends) => slots.zip(ends.windows(2)).for_each(|(slot, two)| each(slot, two[1] - two[0])),
        }
    }

    /// When the usual fetch began, on the serving host's clock.
    pub fn fetched_ms(&self, partition: u32) -> Option<i64> {
        let stored =
            self.start_places(partition).try_fold(0, |sum, at| Some(sum << 8 | i64::from(*self.starts.get(at)?)))?;
        (stored >= FETCHED).then(|| self.base_ms + stored - FETCHED)
    }

    /// False if the cell is taken, or has no room for that time.
    pub fn set_fetched(&mut self, partition: u32, started_ms: i64) -> bool {
        let stored = started_ms.saturating_sub(self.base_ms).saturating_add(FETCHED);
        let is_free = partition < self.partitions() && self.fetched_ms(partition).is_none();
        if !is_free || !(FETCHED..1 << (8 * START_BYTES)).contains(&stored) {
            return false;
        }
        if self.starts.is_empty() {
            self.starts = vec![0; START_BYTES * self.partitions() as usize].into();
        }
        self.start_places(partition).rev().zip(stored.to_le_bytes()).for_each(|(at, byte)| self.starts[at] = byte);
        true
    }

    /// Highest first. For a partition that there is not, the last is out of bounds.
    fn start_places(&self, partition: u32) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let width = self.partitions() as usize;
        (0..START_BYTES).map(move |byte| byte * width + partition as usize)
    }

    /// What its cells take once they are fetched.
    pub fn cell_bytes(&self) -> usize {
        let end = if matches!(self.ends, Ends::Narrow(_)) { size_of::<u32>() } else { size_of::<u64>() };
        self.partitions() as usize * (end + START_BYTES)
    }

    pub fn drop_cells(&mut self) {
        (self.ends, self.starts) = (Ends::Narrow(Box::default()), Box::default());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_start_comes_back_from_its_own_cell_only_or_is_refused(
            partition in 0..5u32,
            started_ms in prop_oneof![-2..2i64, 0..1i64 << 24, (1 << 24) - FETCHED - 2..(1 << 24) - FETCHED + 2],
        ) {
            let mut index = Index::new(&proto::Output { sizes: vec![6; 4], ..proto::Output::default() }, Moment::default());
            let is_kept = index.set_fetched(partition, started_ms);
            prop_assert_eq!(is_kept, partition < 4 && (0..(1 << 24) - FETCHED).contains(&started_ms));
            for other in 0..9 {
                prop_assert_eq!(index.fetched_ms(other), (is_kept && other == partition).then_some(started_ms));
            }
        }

        #[test]
        fn cells_of_either_width_give_back_their_sizes(
            sizes in prop::collection::vec(prop_oneof![0..9u64, (1u64 << 31) - 2..(1 << 31) + 2], 0..6),
        ) {
            let index = Index::new(&proto::Output { sizes: sizes.clone(), ..proto::Output::default() }, Moment::default());
            let mut summed = Vec::new();
            index.add_to(&mut summed);
            prop_assert_eq!(&summed, &sizes);
            for (partition, size) in (0..).zip(sizes) {
                prop_assert_eq!(index.size(partition), size);
                prop_assert!(size == 0 || index.partition_at(index.extent(partition).end - 1) == Some(partition));
            }
        }
    }
}
