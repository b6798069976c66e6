//! A running controller, and how a command reaches it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use hadoopwatch_tls::Files;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::server::LISTEN;

const CONNECT: Duration = Duration::from_secs(5);
const ANSWER: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Remote {
    /// A running controller's --listen address [default: http://127.0.0.1:9750]
    #[arg(long, value_name = "URL")]
    controller: Option<String>,
    #[command(flatten)]
    tls: Files,
}

impl Remote {
    /// `hint` ends the message if there is no controller.
    pub async fn connect(&self, hint: &str) -> Result<Channel> {
        let url = self.url();
        let endpoint = hadoopwatch_tls::endpoint(&url, self.tls.clone().load()?.as_deref())?;
        let connected = tokio::time::timeout(CONNECT, endpoint.timeout(ANSWER).connect()).await;
        connected.map_err(anyhow::Error::new).and_then(|channel| Ok(channel?)).map_err(|error| {
            match error.root_cause().to_string() {
                cause if cause.contains("certificate") => anyhow!("cannot trust {url}: {cause}"),
                cause => anyhow!("no controller at {url}: {cause}. Start one with `hadoopwatch serve`{hint}"),
            }
        })
    }

    pub fn explain(&self, status: Status) -> anyhow::Error {
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied | Code::FailedPrecondition => {
                anyhow!("{} refused: {}", self.url(), status.message())
            }
            Code::Unimplemented => anyhow!("{} cannot do that. Is it an older release?", self.url()),
            _ => anyhow!(
                "{} did not answer: {}. Is that its --listen address, and does it want TLS or another certificate?",
                self.url(),
                anyhow::Error::new(status).root_cause()
            ),
        }
    }

    fn url(&self) -> String {
        self.controller.clone().unwrap_or_else(|| format!("http://{LISTEN}"))
    }
}
