//! The gRPC server: our three services, health and reflection.

use std::time::Duration;

use anyhow::Result;
use hadoopwatch_proto::control_server::ControlServer;
use hadoopwatch_proto::ingest_server::IngestServer;
use hadoopwatch_proto::views_server::{Views, ViewsServer};
use hadoopwatch_proto::{Cells, Changes, DESCRIPTORS, MAX_MESSAGE, Question, Row, Rows};
use hadoopwatch_tls::Socket;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::Shared;

const PING: Duration = Duration::from_secs(20);

pub(super) async fn serve(socket: Socket, shared: Shared) -> Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<ViewsServer<Shared>>().await;
    reporter.set_serving::<IngestServer<Shared>>().await;
    reporter.set_serving::<ControlServer<Shared>>().await;
    let reflection = || {
        let ours = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        ours.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let router = Server::builder()
        .http2_keepalive_interval(Some(PING))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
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

#[tonic::async_trait]
impl Views for Shared {
    type AskStream = BoxStream<Rows>;
    type SubscribeStream = BoxStream<Changes>;

    async fn ask(&self, request: Request<Question>) -> Result<Response<Self::AskStream>, Status> {
        self.access.caller(&request)?;
        let rows = |page: Vec<Cells>| Rows { rows: page.into_iter().map(|cells| Row { cells: Some(cells) }).collect() };
        Ok(Response::new(Box::pin(self.pages(request.into_inner()).await?.map(move |page| page.map(rows)))))
    }

    async fn subscribe(&self, request: Request<Question>) -> Result<Response<Self::SubscribeStream>, Status> {
        self.access.caller(&request)?;
        Ok(Response::new(Box::pin(Shared::subscribe(self, request.into_inner())?)))
    }
}
