//! The ways in which a driver divides shuffles among a stage's tasks.

use std::ops::Range;

use hadoopwatch_proto::Coalescing;

use super::Shuffle;

pub(super) const ALL_MAPS: Range<u32> = 0..u32::MAX;
/// Two neighbouring pieces of a skewed partition are joined if both fit this share of the target, or one that.
const JOINED: (f64, f64) = (1.2, 0.2);
/// No partition is split that would take a layout past this many tasks.
const MAX_TASKS: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Read {
    pub shuffle: u32,
    pub partitions: Range<u32>,
    pub maps: Range<u32>,
}

/// What each task reads.
pub(super) type Layout = Vec<Vec<Read>>;

/// The shuffles that a stage reads side by side. There is at least one.
pub(super) type Sides<'s, 'a> = [&'s Shuffle<'a>];

fn whole(sides: &Sides<'_, '_>, partitions: Range<u32>) -> Vec<Read> {
    sides.iter().map(|side| Read { shuffle: side.id, partitions: partitions.clone(), maps: ALL_MAPS }).collect()
}

/// Each task reads its own partition.
pub(super) fn plain(sides: &Sides<'_, '_>) -> Layout {
    (0..sides[0].partitions).map(|partition| whole(sides, partition..partition + 1)).collect()
}

/// Each task reads as many partitions as the next. It is the estimate when nothing else fits.
pub(super) fn even(sides: &Sides<'_, '_>, tasks: u32) -> Layout {
    divided(sides[0].partitions, tasks).map(|partitions| whole(sides, partitions)).collect()
}

/// A join has become a broadcast, so tasks read maps' outputs whole, or in equal parts.
pub(super) fn by_map(shuffle: &Shuffle<'_>, tasks: u32) -> Option<Layout> {
    let maps = shuffle.maps.unwrap_or(shuffle.maps_seen() as u32).max(1);
    let read = |maps: Range<u32>, partitions: Range<u32>| vec![Read { shuffle: shuffle.id, partitions, maps }];
    let parts = |map: u32| divided(shuffle.partitions, tasks / maps).map(move |part| read(map..map + 1, part));
    match tasks {
        // That is the same as reading by partition.
        _ if tasks == 1 => None,
        _ if tasks < maps => Some(divided(maps, tasks).map(|maps| read(maps, 0..shuffle.partitions)).collect()),
        _ => tasks.is_multiple_of(maps).then(|| (0..maps).flat_map(parts).collect()),
    }
}

/// The longer runs come first.
fn divided(count: u32, runs: u32) -> impl Iterator<Item = Range<u32>> {
    let start = move |run: u32| run * (count / runs) + run.min(count % runs);
    (0..runs).map(move |run| start(run)..start(run + 1))
}

/// Neighbouring partitions are packed up to the target. On each side, those over its limit are split by map instead.
pub(super) fn adaptive(sides: &Sides<'_, '_>, limits: &[u64], how: &Coalescing) -> Layout {
    let told = |partition: usize| sides.iter().map(move |side| side.told().get(partition).copied().unwrap_or(0));
    let sums: Vec<u64> = (0..sides[0].told().len()).map(|at| told(at).fold(0, u64::saturating_add)).collect();
    let packed = |run: Range<u32>| packed(&sums, run, how).into_iter().map(|partitions| whole(sides, partitions));
    let targets: Vec<u64> = sides.iter().zip(limits).map(|(side, limit)| piece_bytes(side, *limit, how)).collect();
    let (mut layout, mut start) = (Layout::new(), 0);
    for partition in 0..sums.len() as u32 {
        let mut tasks = vec![whole(sides, partition..partition + 1)];
        for (at, _) in told(partition as usize).zip(limits).enumerate().filter(|(_, (size, limit))| size > *limit) {
            let sizes: Vec<u64> = sides[at].latest().map(|writer| writer.told(partition)).collect();
            let pieces = pieces(&sizes, targets[at]);
            let with = |reads: &Vec<Read>, maps: &Range<u32>| {
                let mut reads = reads.clone();
                reads[at].maps = maps.clone();
                reads
            };
            if pieces.len() > 1 && layout.len() + pieces.len() * tasks.len() <= MAX_TASKS {
                tasks = tasks.iter().flat_map(|reads| pieces.iter().map(|maps| with(reads, maps))).collect();
            }
        }
        if tasks.len() > 1 {
            layout.extend(packed(start..partition).chain(tasks));
            start = partition + 1;
        }
    }
    layout.extend(packed(start..sums.len() as u32));
    if layout.is_empty() { even(sides, 1) } else { layout }
}

/// A run that stays below the least size joins its smaller neighbour, and one that is empty gets no task.
fn packed(sums: &[u64], all: Range<u32>, how: &Coalescing) -> Vec<Range<u32>> {
    let (mut runs, mut open): (Vec<(Range<u32>, u64)>, _) = (Vec::new(), (all.start..all.start, 0u64));
    for partition in all {
        let size = sums[partition as usize];
        if !open.0.is_empty() && open.1.saturating_add(size) > how.target_bytes {
            let closed = std::mem::replace(&mut open, (partition..partition, 0));
            match runs.last_mut() {
                _ if closed.1 >= how.least_bytes => runs.extend((closed.1 > 0).then_some(closed)),
                Some((last, bytes)) if *bytes < size => {
                    (last.end, *bytes) = (partition, bytes.saturating_add(closed.1));
                }
                _ => open = closed,
            }
        }
        (open.0.end, open.1) = (partition + 1, open.1.saturating_add(size));
    }
    match runs.last_mut() {
        Some((last, _)) if open.1 < how.least_bytes => last.end = open.0.end,
        _ => runs.extend((open.1 > 0).then_some(open)),
    }
    runs.into_iter().map(|(run, _)| run).collect()
}

/// The advisory size, or the mean of the partitions that are not skewed.
fn piece_bytes(side: &Shuffle<'_>, limit: u64, how: &Coalescing) -> u64 {
    let usual = side.told().iter().copied().filter(|size| *size <= limit);
    how.advisory_bytes.max(usual.clone().fold(0, u64::saturating_add) / usual.count().max(1) as u64)
}

/// Runs of maps that each hold about `target` of one partition.
fn pieces(sizes: &[u64], target: u64) -> Vec<Range<u32>> {
    let (mut filled, target): (Vec<(Range<u32>, f64)>, _) = (Vec::new(), target as f64);
    for (map, size) in (0..).zip(sizes.iter().map(|size| *size as f64)) {
        match filled.last_mut() {
            Some((run, bytes)) if *bytes + size <= target => (run.end, *bytes) = (map + 1, *bytes + size),
            _ => filled.push((map..map + 1, size)),
        }
    }
    filled.dedup_by(|next, last| {
        let joins = last.1 + next.1 < JOINED.0 * target || last.1.min(next.1) < JOINED.1 * target;
        if joins {
            (last.0.end, last.1) = (next.0.end, last.1 + next.1);
        }
        joins
    });
    filled.into_iter().map(|(run, _)| run).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pack(sums: &[u64], target_bytes: u64, least_bytes: u64) -> Vec<Range<u32>> {
        packed(sums, 0..sums.len() as u32, &Coalescing { target_bytes, least_bytes, ..Coalescing::default() })
    }

    #[test]
    fn a_small_run_joins_its_smaller_neighbour() {
        assert_eq!(pack(&[60, 30, 20, 90], 100, 0), [0..2, 2..3, 3..4]);
        assert_eq!(pack(&[98, 5, 200, 99], 100, 10), [0..2, 2..3, 3..4]);
        assert_eq!(pack(&[200, 5, 98, 99], 100, 10), [0..1, 1..3, 3..4]);
        assert_eq!(pack(&[99, 99, 5], 100, 10), [0..1, 1..3]);
        assert_eq!(pack(&[0, 200, 0, 200], 100, 0), [1..2, 3..4]);
    }

    #[test]
    fn a_skewed_partition_has_no_tiny_piece() {
        assert_eq!(pieces(&[50, 50, 60, 60, 55, 90, 15], 100), [0..2, 2..3, 3..5, 5..7]);
    }

    proptest! {
        #[test]
        fn every_byte_is_read_once(sizes in prop::collection::vec(0..50u64, 1..40), target in 1..99u64, least in 0..20u64, tasks in 1..9u32) {
            for runs in [pack(&sizes, target, least), pieces(&sizes, target), divided(sizes.len() as u32, tasks).collect()] {
                prop_assert!(runs.windows(2).all(|two| two[0].end <= two[1].start));
                prop_assert_eq!(runs.into_iter().flatten().map(|at| sizes[at as usize]).sum::<u64>(), sizes.iter().sum::<u64>());
            }
        }
    }
}
