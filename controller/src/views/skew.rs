//! `skew`: each shuffle's largest partition beside the others, from the first map's end on.

use hadoopwatch_proto::SkewRow;

use super::Scope;
use crate::forecast::Shuffle;

pub fn rows(scope: &Scope<'_>) -> Vec<SkewRow> {
    scope
        .jobs()
        .into_iter()
        .flat_map(|(id, job)| job.shuffles().into_values().map(|shuffle| row(id, &shuffle)))
        .collect()
}

fn row(job: &str, shuffle: &Shuffle<'_>) -> SkewRow {
    let mut sizes: Vec<(u64, u32)> = shuffle.sizes().into_iter().zip(0..).collect();
    sizes.sort_unstable();
    let bytes = sizes.iter().map(|(size, _)| *size).fold(0, u64::saturating_add);
    let (largest_bytes, largest_partition) = sizes.last().copied().unwrap_or_default();
    SkewRow {
        job: job.to_owned(),
        shuffle: shuffle.id,
        maps: shuffle.maps,
        maps_seen: shuffle.maps_seen() as u64,
        partitions: shuffle.partitions,
        bytes,
        median_bytes: sizes.get(sizes.len() / 2).map_or(0, |(size, _)| *size),
        largest_partition,
        largest_bytes,
        skew: (bytes > 0).then(|| largest_bytes as f64 * sizes.len() as f64 / bytes as f64),
    }
}
