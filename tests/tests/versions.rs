//! Agents and controllers of other releases, played by their messages on real sockets.

#![cfg(test)]

use hadoopwatch_proto::ingest_client::IngestClient;
use hadoopwatch_proto::ingest_server::{Ingest, IngestServer};
use hadoopwatch_proto::{Batch, Event, Fact, Job, Request};
use hadoopwatch_tests::daemons::{Daemon, eventually};
use hadoopwatch_tests::synthetic::{index, write_index};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status, Streaming};

#[test]
fn a_field_or_a_fact_from_a_newer_agent_is_passed_over() {
    let job = Some(Fact::Job(Job { job: "j".into(), ..Job::default() }));
    for fact in [None, job] {
        let known = Event { host: "w".into(), fact, ..Event::default() };
        let mut bytes = known.encode_to_vec();
        prost::encoding::message::encode(999, &Job::default(), &mut bytes);
        assert_eq!(Event::decode(&bytes[..]).unwrap(), known);
    }
}

#[tokio::test]
async fn an_agent_that_sends_only_what_the_first_format_has_or_unknown_facts_is_served() {
    let recording = include_bytes!("../../proto/tests/recording-v1.jsonl");
    let mut events: Vec<Event> =
        hadoopwatch_proto::recording::Reader::new(&recording[..]).map(|entry| entry.unwrap().event).collect();
    events.insert(0, Event { host: events[0].host.clone(), ..Event::default() });
    let (controller, count) = (Daemon::controller("127.0.0.1:0"), events.len() as u64);
    let mut client = IngestClient::connect(controller.url()).await.unwrap();
    let mut requests = client.report(tokio_stream::once(Batch { events })).await.unwrap().into_inner();
    while let Some(request) = requests.message().await.unwrap() {
        assert_eq!(request.paused, None);
    }
    assert_eq!(controller.metric("hadoopwatch_events_total"), Some(count));
    assert!(!controller.ask("flows").is_empty());
}

/// It has no other service, and asks for something that no agent knows yet.
struct OtherController(mpsc::UnboundedSender<Event>);

#[tonic::async_trait]
impl Ingest for OtherController {
    type ReportStream = BoxStream<Request>;

    async fn report(&self, request: tonic::Request<Streaming<Batch>>) -> Result<Response<Self::ReportStream>, Status> {
        let events = self.0.clone();
        Ok(Response::new(Box::pin(request.into_inner().map(move |batch| {
            batch?.events.into_iter().for_each(|event| drop(events.send(event)));
            Ok(Request::default())
        }))))
    }
}

#[test]
fn an_agent_reports_to_a_controller_of_another_release_and_a_command_says_what_that_lacks() {
    let (runtime, (sender, mut events)) = (tokio::runtime::Runtime::new().unwrap(), mpsc::unbounded_channel());
    let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
    let url = format!("http://{}", incoming.local_addr().unwrap());
    runtime.spawn(
        tonic::transport::Server::builder().serve_with_incoming(IngestServer::new(OtherController(sender)), incoming),
    );

    let folder = tempfile::tempdir().unwrap();
    let agent = Daemon::agent(&url, folder.path(), "--backend inotify");
    write_index(folder.path(), 0, &index([5]));
    eventually("the index", || {
        std::iter::from_fn(|| events.try_recv().ok()).any(|event| matches!(event.fact, Some(Fact::Output(_))))
    });
    assert!(!agent.log().contains("cannot report"), "{}", agent.log());
    let mut pause = std::process::Command::new(hadoopwatch_tests::daemons::binary("hadoopwatch"));
    let printed = pause.args(["pause", "--controller", &url]).output().unwrap().stderr;
    assert!(String::from_utf8(printed).unwrap().contains("older release"));
}
