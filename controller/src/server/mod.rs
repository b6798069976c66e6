//! `serve`: the sockets and the clock around the forecaster.

mod access;
mod config;
mod control;
mod grpc;
mod ingest;
mod lookups;
mod metrics;
mod recorder;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use hadoopwatch_proto::now_us;
use hadoopwatch_tls::Socket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::access::Access;
pub use self::config::{LISTEN, ServeOptions};
use self::control::Optimizer;
use self::recorder::Recorder;
use crate::forecast::Forecaster;
use crate::steering::Steering;

const EXPIRE_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    forecaster: Forecaster,
    recorder: Option<Recorder>,
    events: u64,
    /// Streams that were ended for speaking for another host, or with an expired certificate.
    refused_streams: u64,
}

#[derive(Clone)]
struct Shared {
    state: Arc<Mutex<State>>,
    /// Signalled when a split arrives, whose file may need locating.
    splits: watch::Sender<()>,
    /// What an operator last asked of the agents. Each agent's stream subscribes.
    paused: watch::Sender<Option<bool>>,
    optimizer: Arc<Optimizer>,
    access: Access,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[tokio::main]
pub async fn run(options: ServeOptions) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = options.resolve()?;
    let steering = Steering::new(&config.setup)?;
    let grpc = Socket::bind("listen", config.listen, config.tls.clone(), config.insecure).await?;
    let http = Socket::bind("http", config.http, config.http_tls, config.insecure).await?;
    let access =
        if config.tls.is_some() { Access::Certified { operators: config.operators.into() } } else { Access::Open };
    let recorder = config.record.as_deref().map(Recorder::open).transpose()?;
    let state =
        Arc::new(Mutex::new(State { forecaster: Forecaster::with_grace(config.grace), recorder, ..State::default() }));
    let optimizer = Arc::new(Optimizer::new(config.setup, config.mode));
    let shared = Shared { state, splits: watch::Sender::new(()), paused: watch::Sender::new(None), optimizer, access };
    tokio::spawn(control::steer(shared.clone(), steering));
    tracing::info!("listening on {}; metrics on {}/metrics", grpc.url()?, http.url()?);

    let expire = async {
        loop {
            tokio::time::sleep(EXPIRE_EVERY).await;
            shared.lock().forecaster.expire(now_us(), config.retain);
        }
    };
    let ended = tokio::select! {
        ended = grpc::serve(grpc, shared.clone()) => ended,
        ended = metrics::serve(http, shared.clone(), config.tls) => ended,
        () = expire => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(recorder) = shared.lock().recorder.take() {
        recorder.finish();
    }
    ended
}
