//! /metrics. A scrape never waits long: where a pass over the flows is slow, it gets the last one, and its age.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use hadoopwatch_proto::Question;
use hadoopwatch_tls::Credentials;
use prometheus::TextEncoder;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::forecasts;
use super::gauges::Gauges;
use crate::server::Shared;
use crate::views::{Scope, status};

const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// A slow pass is not made again for this many times its length.
const SLOW: Duration = Duration::from_millis(300);
const REST: u32 = 20;

pub(super) struct Metrics {
    shared: Shared,
    tls: Option<Arc<Credentials>>,
    /// When the next pass is due. It is held during one.
    due: Arc<Mutex<Instant>>,
    /// The last pass, and when it began.
    last: watch::Sender<(Arc<str>, Instant)>,
}

impl Metrics {
    pub fn new(shared: Shared, tls: Option<Arc<Credentials>>) -> Self {
        let now = Instant::now();
        Self { shared, tls, due: Arc::new(Mutex::new(now)), last: watch::Sender::new((Arc::default(), now)) }
    }

    pub async fn page(self: Arc<Self>) -> impl IntoResponse {
        let _ = timeout(LONGEST_WAIT, Arc::clone(&self).refresh()).await;
        match spawn_blocking(move || self.text()).await {
            Ok(Ok(text)) => Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
            _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    /// The pass goes on even if the scrape stops waiting for it.
    async fn refresh(self: Arc<Self>) {
        let mut due = Arc::clone(&self.due).lock_owned().await;
        let pass = move || {
            let (began, forecaster) = (Instant::now(), self.shared.snapshot());
            match forecasts::text(&Scope::new(&forecaster, &self.shared.optimizer.setup.topology, Question::default()))
            {
                Ok(text) => drop(self.last.send_replace((text.into(), began))),
                Err(error) => tracing::error!("cannot make the metrics: {error}"),
            }
            if began.elapsed() > SLOW { Instant::now() + began.elapsed() * REST } else { began }
        };
        if *due <= Instant::now() {
            let _ = spawn_blocking(move || *due = pass()).await;
        }
    }

    fn text(&self) -> prometheus::Result<String> {
        let (gauges, optimizer, (forecasts, made)) =
            (Gauges::new()?, self.shared.optimizer.row(), self.last.borrow().clone());
        let (events, refused_streams, unrecorded) = {
            let state = self.shared.lock();
            (state.events, state.refused_streams, state.recorder.as_ref().map_or(0, |recorder| recorder.lost()))
        };
        let forecaster = self.shared.snapshot();
        gauges.counter("events_total", events, "Events received from agents.")?;
        gauges.counter("unrecorded_events_total", unrecorded, "Events that could not be written to the recording.")?;
        gauges.counter(
            "refused_events_total",
            forecaster.refused_events(),
            "Events about a job past the limit of jobs.",
        )?;
        gauges.counter("refused_streams_total", refused_streams, "Streams that their certificate did not allow.")?;
        gauges.single("flows_age_seconds", made.elapsed().as_secs_f64(), "The age of the metrics that sum flows.")?;
        gauges.single("marked_flows", optimizer.marked_flows as f64, "Flows that the optimizer has a mark for.")?;
        let about = gauges.family("optimizer_info", &["mode", "policy"], "The optimizer's mode and policy.")?;
        about(&[&optimizer.mode, &optimizer.policy], 1.0);
        self.tls.iter().try_for_each(|tls| tls.measure(&gauges.0))?;

        let (hosts, rows) = (
            gauges.family("hosts", &["health"], "Hosts by the health of their agent.")?,
            status::rows(&Scope::of(&forecaster, None)),
        );
        [status::OK, status::NO_AGENT].iter().chain(&status::ILL).for_each(|health| hosts(&[health], 0.0));
        rows.iter().for_each(|row| hosts(&[&row.health], 1.0));
        let lost = rows.iter().fold(0.0, |lost, row| lost + row.lost as f64);
        gauges.single(
            "agents_lost_events",
            lost,
            "Records and events that the agents have lost since they started.",
        )?;

        let jobs = gauges.family("jobs", &["state"], "Jobs in memory.")?;
        forecaster.jobs().values().for_each(|job| jobs(&[&job.about.state().to_string()], 1.0));
        let summed = forecaster.jobs().values().filter(|job| job.is_summed()).count();
        gauges.single("summed_jobs", summed as f64, "Jobs that have kept only their sums, for lack of memory.")?;
        Ok(gauges.text()? + &forecasts + &TextEncoder::new().encode_to_string(&prometheus::gather())?)
    }
}
