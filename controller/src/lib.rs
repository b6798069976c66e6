//! The controller: turns agents' facts into flows, and answers questions about them.
//!
//! ```text
//! server or recording -> forecast -> Flow -> views -> commands, /metrics
//! ```

pub mod commands;
pub mod flow;
pub mod forecast;
pub mod server;
pub mod views;
