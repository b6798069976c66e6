//! /metrics. Labels are hosts and closed sets, never jobs or tasks.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use hadoopwatch_proto::OptimizerRow;
use hadoopwatch_tls::{Credentials, Socket};
use prometheus::{IntCounter, IntGaugeVec, Opts, Registry, TextEncoder};

use super::{Shared, State};
use crate::views::{matrix, status};

pub(super) async fn serve(socket: Socket, shared: Shared, tls: Option<Arc<Credentials>>) -> Result<()> {
    let text = move || render(&shared.optimizer.row(), &shared.lock(), tls.as_deref());
    let page = async move || match tokio::task::spawn_blocking(text).await {
        Ok(Ok(text)) => Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    Ok(socket.serve_http(Router::new().route("/metrics", get(page))).await?)
}

/// A new registry for each scrape, so that a series ends when its subject does.
fn render(optimizer: &OptimizerRow, state: &State, tls: Option<&Credentials>) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("hadoopwatch".to_owned()), None)?;
    let gauge = |name: &str, help: &str, labels: &[&str]| -> prometheus::Result<IntGaugeVec> {
        let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    };
    let counter = |name: &str, help: &str, value: u64| {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        registry.register(Box::new(counter))
    };
    let add = |gauge: &IntGaugeVec, labels: &[&str], value: u64| {
        gauge.with_label_values(labels).add(value.try_into().unwrap_or(i64::MAX));
    };

    counter("events_total", "Events received from agents.", state.events)?;
    let unrecorded = state.recorder.as_ref().map_or(0, |recorder| recorder.lost());
    counter("unrecorded_events_total", "Events that could not be written to the recording.", unrecorded)?;
    let refused = state.forecaster.refused_events();
    counter("refused_events_total", "Events about a job past the limit of jobs in memory.", refused)?;
    let refused = state.refused_streams;
    counter("refused_streams_total", "Streams that were ended for what their certificate does not allow.", refused)?;
    tls.iter().try_for_each(|tls| tls.measure(&registry))?;

    let about = gauge("optimizer_info", "The optimizer's mode and policy.", &["mode", "policy"])?;
    add(&about, &[&optimizer.mode, &optimizer.policy], 1);
    add(&gauge("marked_flows", "Flows that the optimizer has a mark for.", &[])?, &[], optimizer.marked_flows);

    let hosts = gauge("hosts", "Hosts by the health of their agent.", &["health"])?;
    [status::OK, status::NO_AGENT].iter().chain(&status::ILL).for_each(|health| add(&hosts, &[health], 0));
    status::rows(&state.forecaster, None).iter().for_each(|row| add(&hosts, &[&row.health], 1));

    let jobs = gauge("jobs", "Jobs in memory.", &["state"])?;
    state.forecaster.jobs().values().for_each(|job| add(&jobs, &[&job.about.state().to_string()], 1));

    let flows = gauge("flows", "Remote flows in memory.", &["kind", "state"])?;
    let forecast = gauge("forecast_bytes", "Bytes forecast for the remote flows in memory.", &["kind", "state"])?;
    let observed = gauge("observed_bytes", "Bytes seen of the remote flows in memory.", &["kind", "state"])?;
    let mut sums = std::collections::BTreeMap::<_, [u64; 3]>::new();
    state.forecaster.flows(None, &mut |flow| {
        if flow.is_local() != Some(true) {
            let sum = sums.entry((flow.kind, flow.state)).or_default();
            let values = [1, flow.forecast_bytes, flow.observed_bytes.unwrap_or(0)];
            sum.iter_mut().zip(values).for_each(|(sum, value)| *sum = sum.saturating_add(value));
        }
    });
    for ((kind, flow_state), sum) in sums {
        for (gauge, value) in [&flows, &forecast, &observed].into_iter().zip(sum) {
            add(gauge, &[&kind.to_string(), &flow_state.to_string()], value);
        }
    }

    let pending = gauge("pending_bytes", "Bytes that a host has yet to send or receive.", &["host", "direction"])?;
    for row in matrix::rows(&state.forecaster, None) {
        add(&pending, &[&row.src_host, "send"], row.pending_bytes);
        add(&pending, &[&row.dst_host, "receive"], row.pending_bytes);
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
