//! An agent's stream: events in, and requests out.

use hadoopwatch_proto::ingest_server::Ingest;
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::{self as proto, Batch, Event, Fact, now_us};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::access::Caller;
use super::{Shared, lookups};
use crate::forecast::MAX_JOBS;

pub(super) type Requests = mpsc::Sender<Result<proto::Request, Status>>;

#[tonic::async_trait]
impl Ingest for Shared {
    type ReportStream = ReceiverStream<Result<proto::Request, Status>>;

    async fn report(&self, request: Request<Streaming<Batch>>) -> Result<Response<Self::ReportStream>, Status> {
        let (shared, caller, (requests, stream)) = (self.clone(), self.access.caller(&request)?, mpsc::channel(1));
        tokio::spawn(async move {
            let mut batches = request.into_inner();
            if let Err(status) = shared.listen(&caller, &mut batches, &requests).await {
                let _ = requests.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

impl Shared {
    async fn listen(&self, caller: &Caller, batches: &mut Streaming<Batch>, requests: &Requests) -> Result<(), Status> {
        // Its tasks end with the stream.
        let (mut speakers, mut is_asked) = (JoinSet::new(), false);
        speakers.spawn(self.clone().relay_pauses(requests.clone()));
        while let Some(mut batch) = batches.message().await? {
            caller.vet(&mut batch).inspect_err(|_| self.lock().refused_streams += 1)?;
            let locates = |event: &Event| matches!(&event.fact, Some(Fact::Node(node)) if node.locates);
            if !is_asked && batch.events.iter().any(locates) {
                speakers.spawn(lookups::ask(self.clone(), requests.clone()));
                is_asked = true;
            }
            self.ingest(batch);
        }
        Ok(())
    }

    async fn relay_pauses(self, requests: Requests) {
        let mut wishes = self.paused.subscribe();
        loop {
            let paused = *wishes.borrow_and_update();
            if paused.is_some() && requests.send(Ok(proto::Request { paused, ..Default::default() })).await.is_err() {
                return;
            }
            // `self` keeps the sender alive.
            let _ = wishes.changed().await;
        }
    }

    fn ingest(&self, batch: Batch) {
        let mut state = self.lock();
        // Taken under the lock, so that a recording's times are when a query could first see each fact.
        let received_us = now_us();
        let entries: Vec<Entry> = batch.events.into_iter().map(|event| Entry { received_us, event }).collect();
        let refused = state.forecaster.refused_events();
        entries.iter().for_each(|entry| state.forecaster.handle(entry));
        // Ever more seldom.
        if state.forecaster.refused_events().checked_ilog2() > refused.checked_ilog2() {
            tracing::error!("new jobs are refused, since the limit is {MAX_JOBS} in memory; lower --retain");
        }
        state.events += entries.len() as u64;
        if entries.iter().any(|entry| matches!(entry.event.fact, Some(Fact::Split(_)))) {
            self.splits.send_replace(());
        }
        if self.ingested.receiver_count() > 0 {
            self.ingested.send_replace(());
        }
        if let Some(recorder) = &state.recorder {
            recorder.record(entries);
        }
    }
}
