//! The controller: turns agents' facts into flows, and answers questions about them.
//!
//! ```text
//! server or recording -> forecast -> Flow -> views -> commands, the API, the page, /metrics
//!                                    Flow -> steering or simulator -> optimizer
//! ```

pub mod commands;
pub mod flow;
pub mod forecast;
mod numbering;
pub mod optimizer;
pub mod question;
pub mod replay;
pub mod server;
pub mod simulator;
pub mod steering;
pub mod topology;
pub mod views;
