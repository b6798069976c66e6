//! `optimizer` and `pin`: changes to a running controller.

use std::io;

use anyhow::{Result, anyhow};
use hadoopwatch_proto::control_client::ControlClient;
use hadoopwatch_proto::{Adjustment, OptimizerRow};

use super::output::Format;
use super::source;

#[derive(Debug, clap::Args)]
pub struct Adjust {
    /// A running controller's --listen address [default: http://127.0.0.1:9750]
    #[arg(long, value_name = "URL")]
    controller: Option<String>,
    /// json is one object a line
    #[arg(long, short, default_value = "table")]
    output: Format,
}

impl Adjust {
    /// Prints the optimizer's state after the change.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self, adjustment: Adjustment) -> Result<()> {
        let url = source::url_or_default(self.controller.as_deref());
        let answer = ControlClient::new(source::connect(&url, "").await?).adjust(adjustment).await;
        let row = answer.map_err(|status| anyhow!("{url} refused: {}", status.message()))?.into_inner();
        Ok(self.output.write(&OptimizerRow::default(), &[row], io::stdout().lock())?)
    }
}
