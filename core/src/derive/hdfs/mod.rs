//! The flows to and from HDFS.

pub mod imports;
pub mod pairing;
mod pipeline;
pub mod pipelines;
pub mod task_in_path;
mod volumes;
pub mod writers;
