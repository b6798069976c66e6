//! Streams the journal to the controller, for as long as the agent runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use hadoopwatch_proto::ingest_client::IngestClient;
use hadoopwatch_proto::{Batch, Fact, HEARTBEAT_SECONDS, Node, Request, now_us};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Endpoint;

use crate::follower::Follower;
use crate::journal::Journal;
use crate::metrics::Metrics;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For a connection to open, and for a ping to be answered.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Uplink {
    pub controller: Endpoint,
    pub node: Node,
    pub lookups: Option<mpsc::Sender<Request>>,
    pub journal: Arc<Journal>,
    pub metrics: Arc<Metrics>,
}

impl Uplink {
    pub async fn run(self, mut follower: Option<Follower>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let Err(error) = self.report(follower.as_mut()).await;
            follower.iter_mut().for_each(Follower::withdraw);
            let was_connected = self.metrics.connected.get() != 0;
            self.metrics.connected.set(0);
            if was_connected || pause == FIRST_PAUSE {
                tracing::warn!("no controller at {}: {}; will keep trying", self.controller.uri(), error.root_cause());
            }
            pause = if began.elapsed() > 2 * PATIENCE { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            // Spread out, so that a restarted controller is not met by every agent at once.
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn report(&self, follower: Option<&mut Follower>) -> Result<std::convert::Infallible> {
        let controller = self.controller.clone().connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE);
        let channel = controller.keep_alive_timeout(PATIENCE).connect().await?;
        let mut client = IngestClient::new(channel.clone());
        let (batches, stream) = mpsc::channel(1);
        let mut requests = client.report(ReceiverStream::new(stream)).await?.into_inner();
        tracing::info!("reporting to {}", self.controller.uri());
        self.metrics.connected.set(1);
        let listen = async {
            while let Some(request) = requests.message().await? {
                if let Some(lookups) = &self.lookups {
                    lookups.send(request).await?;
                }
            }
            bail!("the controller closed the stream")
        };
        let follow = async {
            match follower {
                Some(follower) => follower.follow(channel).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            ended = follow => ended,
            ended = self.send(&batches) => ended,
            ended = listen => ended,
        }
    }

    async fn send(&self, batches: &mpsc::Sender<Batch>) -> Result<std::convert::Infallible> {
        let once = |fact| Batch { events: vec![self.journal.stamp(now_us(), fact)] };
        batches.send(once(Fact::Node(self.node.clone()))).await?;
        let mut beats = tokio::time::interval(Duration::from_secs(HEARTBEAT_SECONDS));
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut cursor = 0;
        loop {
            let events = self.journal.read(&mut cursor);
            let idle = events.is_empty();
            if !idle {
                batches.send(Batch { events }).await?;
            }
            tokio::select! {
                biased;
                _ = beats.tick() => batches.send(once(Fact::Heartbeat(self.metrics.heartbeat()))).await?,
                () = self.journal.grown.notified(), if idle => {}
                () = std::future::ready(()), if !idle => {}
            }
        }
    }
}
