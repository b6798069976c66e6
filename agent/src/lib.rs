//! The agent: turns a node's file activity into facts, and streams them to the controller.
//!
//! ```text
//! probes -> Activity -> observer (files, frameworks) -> Fact -> journal -> uplink
//! packets <- marker <- follower <- the controller's marks
//! ```

pub mod activity;
pub mod check;
pub mod config;
pub mod daemon;
pub mod files;
mod follower;
pub mod frameworks;
mod hadoop;
mod identity;
mod journal;
pub mod locator;
mod messages;
mod metrics;
pub mod namespace;
pub mod observer;
pub mod probes;
pub mod scan;
mod spark;
mod uplink;
mod watcher;
