//! The options of `serve`: flags, which override a TOML file with the same names.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

pub const LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9750);
const HTTP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9751);
const RETAIN_SECONDS: u64 = 900;

#[derive(Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServeOptions {
    /// Where agents and commands connect [default: 127.0.0.1:9750]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where to serve /metrics [default: 127.0.0.1:9751]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Append every event to this recording
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// How long a finished job stays in the views [default: 900]
    #[arg(long, value_name = "SECONDS")]
    retain: Option<u64>,
    /// A TOML file with these options
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
}

pub(super) struct Config {
    pub listen: SocketAddr,
    pub http: SocketAddr,
    pub record: Option<PathBuf>,
    pub retain: Duration,
}

impl ServeOptions {
    pub(super) fn resolve(self) -> Result<Config> {
        let file = match &self.config {
            Some(path) => {
                let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
                toml::from_str(&text).with_context(|| path.display().to_string())?
            }
            None => Self::default(),
        };
        Ok(Config {
            listen: self.listen.or(file.listen).unwrap_or(LISTEN),
            http: self.http.or(file.http).unwrap_or(HTTP),
            record: self.record.or(file.record),
            retain: Duration::from_secs(self.retain.or(file.retain).unwrap_or(RETAIN_SECONDS)),
        })
    }
}
