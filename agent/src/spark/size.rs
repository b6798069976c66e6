//! Sizes as `Utils.bytesToString` writes them: to a tenth of a binary unit.

use hadoopwatch_proto::Bounds;

pub fn bytes(figure: &str, unit: &str) -> Option<u64> {
    let figure: f64 = figure.parse().ok()?;
    Some((figure * unit_bytes(unit)?) as u64)
}

/// Gives what a rounded size can stand for.
pub fn bounds(figure: &str, unit: &str) -> Option<Bounds> {
    let unit_bytes = unit_bytes(unit)?;
    let figure: f64 = figure.parse().ok()?;
    let least = (figure - 0.05) * unit_bytes;
    let most = (figure + 0.05) * unit_bytes;
    Some(Bounds { least: least as u64, most: most.ceil() as u64 })
}

/// Spark 2 has the same units, and calls them KB, MB and so on.
fn unit_bytes(unit: &str) -> Option<f64> {
    let unit = unit.replacen('i', "", 1);
    let power = ["B", "KB", "MB", "GB", "TB", "PB"].iter().position(|known| *known == unit)?;
    Some(1024f64.powi(power as i32))
}
