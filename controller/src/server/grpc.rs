//! The gRPC services: events in, rows out.

use std::time::Duration;

use anyhow::Result;
use hadoopwatch_proto::control_server::ControlServer;
use hadoopwatch_proto::ingest_server::{Ingest, IngestServer};
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_proto::views_server::{Views, ViewsServer};
use hadoopwatch_proto::{self as proto, Batch, Cells, Fact, MAX_MESSAGE, Question, Row, Rows, View, now_us};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use super::{Shared, lookups};
use crate::views;

const PING: Duration = Duration::from_secs(20);
const ROWS_PER_PAGE: usize = 1024;

pub(super) async fn serve(listener: TcpListener, shared: Shared) -> Result<()> {
    let router = Server::builder()
        .http2_keepalive_interval(Some(PING))
        .add_service(IngestServer::new(shared.clone()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(ControlServer::new(shared.clone()))
        .add_service(ViewsServer::new(shared));
    Ok(router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await?)
}

impl Shared {
    fn answer(&self, question: &Question) -> Vec<Cells> {
        if question.view() != View::Decisions {
            return views::answer(&self.lock().forecaster, question);
        }
        let plan = self.optimizer.plan.borrow().clone();
        plan.decisions(&self.optimizer.setup, question.job.as_deref()).into_iter().map(Cells::Decision).collect()
    }

    fn ingest(&self, batch: Batch) {
        let mut state = self.lock();
        // Taken under the lock, so that a recording's times are when a query could first see each fact.
        let received_us = now_us();
        let entries: Vec<Entry> = batch.events.into_iter().map(|event| Entry { received_us, event }).collect();
        entries.iter().for_each(|entry| state.forecaster.handle(entry));
        state.events += entries.len() as u64;
        if entries.iter().any(|entry| matches!(entry.event.fact, Some(Fact::Split(_)))) {
            self.splits.send_replace(());
        }
        if let Some(recorder) = &state.recorder {
            recorder.record(entries);
        }
    }
}

#[tonic::async_trait]
impl Ingest for Shared {
    type ReportStream = ReceiverStream<Result<proto::Request, Status>>;

    async fn report(&self, request: Request<Streaming<Batch>>) -> Result<Response<Self::ReportStream>, Status> {
        let (requests, stream) = mpsc::channel(1);
        let (shared, mut batches) = (self.clone(), request.into_inner());
        tokio::spawn(async move {
            let mut asker = None;
            loop {
                match batches.message().await {
                    Ok(Some(batch)) => {
                        if batch
                            .events
                            .iter()
                            .any(|event| matches!(&event.fact, Some(Fact::Node(node)) if node.locates))
                        {
                            asker.get_or_insert_with(|| tokio::spawn(lookups::ask(shared.clone(), requests.clone())));
                        }
                        shared.ingest(batch);
                    }
                    Ok(None) => break,
                    Err(status) => break drop(requests.try_send(Err(status))),
                }
            }
            asker.inspect(JoinHandle::abort);
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

#[tonic::async_trait]
impl Views for Shared {
    type AskStream = BoxStream<Rows>;

    async fn ask(&self, request: Request<Question>) -> Result<Response<Self::AskStream>, Status> {
        let (shared, question) = (self.clone(), request.into_inner());
        if question.view() == View::Unknown {
            return Err(Status::unimplemented("this controller does not have that view"));
        }
        let answer = tokio::task::spawn_blocking(move || shared.answer(&question));
        let mut cells = answer.await.map_err(|error| Status::internal(error.to_string()))?.into_iter();
        let pages = std::iter::from_fn(move || {
            let rows: Vec<Row> = cells.by_ref().take(ROWS_PER_PAGE).map(|cells| Row { cells: Some(cells) }).collect();
            (!rows.is_empty()).then_some(Ok(Rows { rows }))
        });
        Ok(Response::new(Box::pin(tokio_stream::iter(pages))))
    }
}
