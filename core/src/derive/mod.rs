//! Derives flows from the facts and the plans. Nothing here is kept, and nothing here knows a framework.

pub mod hdfs;
mod objects;
mod part;
mod scene;
mod shuffle;

pub use self::part::Part;
pub use self::scene::{Grain, Scene};
