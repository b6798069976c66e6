//! Takes this host's marks from the controller to the kernel.

use std::convert::Infallible;

use anyhow::{Result, bail};
use hadoopwatch_proto::control_client::ControlClient;
use hadoopwatch_proto::{self as proto, MAX_MESSAGE};
use prometheus::IntGauge;
use tonic::Code;
use tonic::transport::Channel;

use crate::probes::Marker;

pub struct Follower {
    pub host: String,
    pub marker: Marker,
    pub held: IntGauge,
}

impl Follower {
    pub async fn follow(&mut self, controller: Channel) -> Result<Infallible> {
        let mut client = ControlClient::new(controller).max_decoding_message_size(MAX_MESSAGE);
        let mut stream = match client.follow(proto::Follower { host: self.host.clone() }).await {
            Err(status) if status.code() == Code::Unimplemented => {
                tracing::warn!("the controller has no optimizer, so nothing will be marked");
                return std::future::pending().await;
            }
            answer => answer?.into_inner(),
        };
        while let Some(message) = stream.message().await? {
            if message.unchanged {
                self.marker.renew()?;
            } else {
                self.held.set(self.marker.replace(&message.marks)?.try_into()?);
            }
        }
        bail!("the controller closed the stream")
    }

    pub fn withdraw(&mut self) {
        self.held.set(0);
        if let Err(error) = self.marker.replace(&[]) {
            tracing::warn!("cannot withdraw the marks: {error}; they will lapse by themselves");
        }
    }
}
