//! A map's index, as a cell for each partition: where it ends, and when its usual fetch began.
//!
//! A cell has four bytes for the end, or eight if the output has 4 GiB or more, and three for the start.

use std::ops::Range;

use hadoopwatch_proto::{self as proto, MAX_PARTITIONS};

use super::Moment;

const MAX_BYTES: u64 = (1 << 40) - 1;

/// One more than the milliseconds from the index to the fetch, which may be 4.6 hours. Zero for no fetch.
type Start = [u8; 3];
const UNFETCHED: Start = [0; 3];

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
    /// Empty until the first fetch.
    starts: Box<[Start]>,
}

impl Index {
    pub(super) fn new(fact: &proto::Output, moment: Moment) -> Self {
        let ends = fact.sizes.iter().take(MAX_PARTITIONS).scan(0u64, |end, size| {
            *end = end.saturating_add(*size).min(MAX_BYTES);
            Some(*end)
        });
        let mut wide = Vec::with_capacity(fact.sizes.len().min(MAX_PARTITIONS));
        wide.extend(ends);
        let bytes = wide.last().copied().unwrap_or(0);
        Self {
            shuffle: fact.shuffle,
            map: fact.map,
            bytes,
            raw_bytes: fact.raw_bytes,
            file: fact.file.as_deref().map(Into::into),
            received_us: moment.received_us,
            base_ms: moment.source_us / 1000,
            ends: match u32::try_from(bytes) {
                Ok(_) => Ends::Narrow(wide.iter().map(|end| *end as u32).collect()),
                Err(_) => Ends::Wide(wide.into()),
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

    /// Adds each partition's size to its sum, and makes room for those that have none.
    pub fn add_to(&self, sums: &mut Vec<u64>) {
        sums.resize(sums.len().max(self.partitions() as usize), 0);
        self.visit(sums, |sum, size, _| *sum = sum.saturating_add(size));
    }

    /// Gives each partition's slot its size, and whether it has had its usual fetch. Large jobs spend their time here.
    #[inline]
    pub fn visit<T>(&self, slots: &mut [T], mut each: impl FnMut(&mut T, u64, bool)) {
        let mut last = 0;
        let mut cell = |(at, slot): (usize, &mut T), end: u64| {
            let is_fetched = self.starts.get(at).is_some_and(|start| *start != UNFETCHED);
            each(slot, end - std::mem::replace(&mut last, end), is_fetched);
        };
        let slots = slots.iter_mut().enumerate();
        match &self.ends {
            Ends::Narrow(ends) => slots.zip(ends).for_each(|(slot, end)| cell(slot, (*end).into())),
            Ends::Wide(ends) => slots.zip(ends).for_each(|(slot, end)| cell(slot, *end)),
        }
    }

    /// When the usual fetch began, on the serving host's clock.
    pub fn fetched_ms(&self, partition: u32) -> Option<i64> {
        let [low, middle, high] = *self.starts.get(partition as usize)?;
        Some(self.base_ms + i64::from(u32::from_le_bytes([low, middle, high, 0]).checked_sub(1)?))
    }

    /// False if the cell is taken, or has no room for that time.
    pub fn set_fetched(&mut self, partition: u32, started_ms: i64) -> bool {
        let stored = started_ms.saturating_sub(self.base_ms).saturating_add(1);
        if !(1..1 << 24).contains(&stored) || self.fetched_ms(partition).is_some() {
            return false;
        }
        if self.starts.is_empty() {
            self.starts = vec![UNFETCHED; self.partitions() as usize].into();
        }
        let [low, middle, high, ..] = stored.to_le_bytes();
        self.starts.get_mut(partition as usize).map(|start| *start = [low, middle, high]).is_some()
    }

    /// What its cells take once they are fetched.
    pub fn cell_bytes(&self) -> usize {
        let end = if matches!(self.ends, Ends::Narrow(_)) { size_of::<u32>() } else { size_of::<u64>() };
        self.partitions() as usize * (end + size_of::<Start>())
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
