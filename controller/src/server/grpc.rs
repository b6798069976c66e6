//! The gRPC server, and its answers to questions.

use std::time::Duration;

use anyhow::Result;
use hadoopwatch_proto::control_server::ControlServer;
use hadoopwatch_proto::ingest_server::IngestServer;
use hadoopwatch_proto::views_server::{Views, ViewsServer};
use hadoopwatch_proto::{Cells, MAX_MESSAGE, Question, Row, Rows, View};
use hadoopwatch_tls::Socket;
use tonic::codegen::BoxStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::Shared;
use crate::views;

const PING: Duration = Duration::from_secs(20);
const ROWS_PER_PAGE: usize = 1024;

pub(super) async fn serve(socket: Socket, shared: Shared) -> Result<()> {
    let router = Server::builder()
        .http2_keepalive_interval(Some(PING))
        .add_service(IngestServer::new(shared.clone()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(ControlServer::new(shared.clone()))
        .add_service(ViewsServer::new(shared));
    Ok(match socket {
        Socket::Clear(listener) => {
            router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await
        }
        Socket::Tls(listener) => router.serve_with_incoming(listener.incoming()).await,
    }?)
}

impl Shared {
    fn answer(&self, question: &Question) -> Vec<Cells> {
        if question.view() != View::Decisions {
            return views::answer(&self.lock().forecaster, question);
        }
        let plan = self.optimizer.plan.borrow().clone();
        plan.decisions(&self.optimizer.setup, question.job.as_deref()).into_iter().map(Cells::Decision).collect()
    }
}

#[tonic::async_trait]
impl Views for Shared {
    type AskStream = BoxStream<Rows>;

    async fn ask(&self, request: Request<Question>) -> Result<Response<Self::AskStream>, Status> {
        self.access.caller(&request)?;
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
