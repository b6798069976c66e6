//! The agent: turns a node's file activity into facts, and streams them to the controller.
//!
//! ```text
//! probes -> Activity -> observer (files, hadoop) -> Fact -> journal -> uplink
//! packets <- marker <- follower <- the controller's marks
//! ```

pub mod activity;
pub mod check;
pub mod config;
pub mod daemon;
pub mod files;
mod follower;
pub mod hadoop;
mod identity;
mod journal;
pub mod locator;
mod metrics;
pub mod namespace;
pub mod observer;
pub mod probes;
pub mod scan;
mod uplink;
mod watcher;
