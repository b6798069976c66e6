//! `run`: joins the watcher, the journal, the uplink and /metrics.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use hadoopwatch_proto::Node;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::follower::Follower;
use crate::journal::{self, Journal};
use crate::metrics::Metrics;
use crate::probes::Probes;
use crate::uplink::Uplink;
use crate::watcher::Watcher;
use crate::{frameworks, locator};

#[tokio::main(flavor = "current_thread")]
pub async fn run(config: Config) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let metrics = Arc::new(Metrics::new()?);
    let node = Node {
        aliases: config.identity.aliases.clone(),
        backend: "ebpf".to_owned(),
        observes: true,
        locates: config.locator.is_some(),
    };
    let (probes, marker) = Probes::attach_marking(&frameworks::rules(), config.ring_bytes, &config.mark)?;
    let follower =
        marker.map(|marker| Follower { host: config.identity.host.clone(), marker, held: metrics.marks.clone() });
    let journal = Arc::new(Journal::new(config.identity, journal::BUDGET, Arc::clone(&metrics)));

    let sink = Arc::clone(&journal);
    let sink = move |time_us, fact| sink.append(time_us, fact);
    let watcher = Watcher::new(probes, &config.watch, Arc::clone(&metrics), sink)?;
    let listener = TcpListener::bind(config.metrics).await;
    let listener = listener.with_context(|| format!("cannot serve /metrics on {}", config.metrics))?;
    tracing::info!("probes attached; metrics on http://{}/metrics", listener.local_addr()?);
    let (report_end, watcher_ended) = oneshot::channel();
    std::thread::Builder::new().name("watcher".to_owned()).spawn(move || report_end.send(watcher.run()))?;

    let lookups = config.locator.map(|one| locator::spawn(one, Arc::clone(&journal))).transpose()?;
    let uplink = Uplink { controller: config.controller, node, lookups, journal, metrics: Arc::clone(&metrics) };
    let page = move || std::future::ready(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.render()));
    tokio::select! {
        ended = watcher_ended => ended.context("the watcher died")?,
        ended = axum::serve(listener, Router::new().route("/metrics", get(page))) => Ok(ended?),
        () = uplink.run(follower) => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
