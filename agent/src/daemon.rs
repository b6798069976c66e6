//! `run`: joins the watcher, the journal, the uplinks and /metrics.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use hadoopwatch_proto::Node;
use hadoopwatch_tls::Socket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::backend::{Backend, Opener};
use crate::budget::Budget;
use crate::config::Config;
use crate::follower::Follower;
use crate::hadoop::Containers;
use crate::journal::{self, Journal};
use crate::metrics::Metrics;
use crate::observer::Observer;
use crate::orders::Orders;
use crate::roots::Roots;
use crate::sink::WithProvenance;
use crate::uplink::Uplink;
use crate::watcher::Watcher;
use crate::{locator, privileges};

#[tokio::main(flavor = "current_thread")]
pub async fn run(config: Config) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (metrics, orders) = (Arc::new(Metrics::new()?), Arc::new(Orders::default()));
    let socket = Socket::bind("metrics", config.metrics, config.metrics_tls, config.insecure).await?;
    let follower = Arc::new(Follower::new(config.identity.host.clone(), metrics.marks.clone()));
    let mut opener = Opener { backend: config.backend, ring_bytes: config.ring_bytes, mark: config.mark, follower };
    let mut source = opener.open()?;
    privileges::keep_only_needed(opener.backend, !opener.mark.is_empty())?;
    let roots = Roots::new(config.search, &mut *source)?;

    let node = Node {
        aliases: config.identity.aliases.clone(),
        backend: if opener.backend == Backend::Ebpf { "ebpf" } else { "inotify" }.to_owned(),
        observes: opener.backend == Backend::Ebpf,
        locates: config.locator.is_some(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    };
    tracing::info!("watching with {}; metrics on {}/metrics", node.backend, socket.url()?);
    let journal = Arc::new(Journal::for_controllers(
        config.controllers.len(),
        config.identity,
        journal::BUDGET,
        Arc::clone(&metrics),
    ));
    let has_lookup_failed = Arc::default();
    if let Some(name_nodes) = config.name_nodes {
        locator::access::spawn(
            name_nodes,
            Arc::clone(&has_lookup_failed),
            Arc::clone(&journal),
            metrics.shut_out.clone(),
        )?;
    }
    let lookups = config.locator.map(|one| locator::spawn(one, has_lookup_failed, Arc::clone(&journal))).transpose()?;
    // Two optimizers would fight over the marks, so only the first controller sets them.
    let mut follower = (!opener.mark.is_empty()).then(|| Arc::clone(&opener.follower));
    let interfaces = Arc::new(config.interfaces);
    let mut uplinks = JoinSet::new();
    for (number, url) in config.controllers.into_iter().enumerate() {
        let uplink = Uplink {
            number,
            url,
            tls: config.tls.clone(),
            node: node.clone(),
            lookups: lookups.clone(),
            follower: follower.take(),
            journal: Arc::clone(&journal),
            interfaces: Arc::clone(&interfaces),
            orders: Arc::clone(&orders),
            metrics: Arc::clone(&metrics),
        };
        uplinks.spawn(uplink.run());
    }

    let append = {
        let journal = Arc::clone(&journal);
        move |time_us, provenance, fact| journal.append_from(time_us, Some(provenance), fact)
    };
    let observer = Observer::with_outlet(WithProvenance(append));
    let budget = Budget::new(config.cpu_budget);
    let watcher = Watcher {
        opener,
        observer,
        roots,
        budget,
        orders,
        metrics: Arc::clone(&metrics),
        journal,
        linked_logs: BTreeSet::new(),
        containers: Containers::default(),
    };
    let (report_end, watcher_ended) = oneshot::channel();
    std::thread::Builder::new().name("watcher".to_owned()).spawn(move || report_end.send(watcher.run(source)))?;

    let page =
        move || std::future::ready(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.render(config.tls.as_deref())));
    tokio::select! {
        ended = watcher_ended => ended.context("the watcher died")?,
        // An uplink ends only by a panic. Its controller would then wait for ever, and systemd would see nothing wrong.
        Some(ended) = uplinks.join_next() => ended.context("an uplink died"),
        ended = socket.serve_http(Router::new().route("/metrics", get(page))) => Ok(ended?),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
