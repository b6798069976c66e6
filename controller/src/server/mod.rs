//! `serve`: the sockets and the clock around the forecaster.

mod access;
mod answers;
mod config;
mod control;
mod grpc;
mod http;
mod ingest;
mod lookups;
mod recorder;
mod subscriptions;

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use hadoopwatch_cli::heap;
use hadoopwatch_proto::now_us;
use hadoopwatch_tls::Socket;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::access::Access;
use self::answers::Limit;
use self::config::Config;
pub use self::config::{LISTEN, ServeOptions};
use self::control::Optimizer;
use self::recorder::{Recorder, Segments};
use crate::forecast::Forecaster;
use crate::steering::Steering;

/// The pause after an expiry is this many times its length, and at least a second.
const EXPIRY_REST: u32 = 100;

struct State {
    forecaster: Forecaster,
    recorder: Option<Recorder>,
    events: u64,
    /// Streams that were ended for speaking for another host, or with an expired certificate.
    refused_streams: u64,
}

struct Controller {
    /// Held only to merge events, to expire, and to take a snapshot.
    state: Mutex<State>,
    /// Signalled after each batch, and after one with a split, whose file may need locating.
    ingested: watch::Sender<()>,
    splits: watch::Sender<()>,
    /// What an operator last asked of the agents. Each agent's stream subscribes.
    paused: watch::Sender<Option<bool>>,
    optimizer: Optimizer,
    access: Access,
    retain: Duration,
    /// A forecaster with our settings and nothing else, for replays.
    empty: Forecaster,
    segments: Option<Arc<Segments>>,
    answers: Limit,
    replays: Limit,
    subscribers: Limit,
}

#[derive(Clone)]
struct Shared(Arc<Controller>);

impl Deref for Shared {
    type Target = Controller;

    fn deref(&self) -> &Controller {
        &self.0
    }
}

impl Controller {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn snapshot(&self) -> Forecaster {
        let mut forecaster = self.lock().forecaster.clone();
        forecaster.advance(now_us());
        forecaster
    }

    async fn expire(&self) {
        let mut most_jobs = 0;
        loop {
            let began = Instant::now();
            let [before, after] = {
                let forecaster = &mut self.lock().forecaster;
                let before = forecaster.jobs().len();
                forecaster.expire(now_us(), self.retain);
                [before, forecaster.jobs().len()]
            };
            most_jobs = most_jobs.max(before);
            // Under a steady load new jobs take the old ones' memory, and walking the heap would only hold up ingest.
            if 2 * after < most_jobs {
                most_jobs = after;
                tokio::task::spawn_blocking(heap::release);
            }
            tokio::time::sleep(Duration::from_secs(1).max(began.elapsed() * EXPIRY_REST)).await;
        }
    }
}

pub fn run(options: ServeOptions) -> Result<()> {
    // Each agent takes a descriptor.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(serve(options.resolve()?));
    // A long answer must not hold up the exit.
    runtime.shutdown_background();
    ended
}

async fn serve(config: Config) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let steering = Steering::new(&config.setup)?;
    let grpc = Socket::bind("listen", config.listen, config.tls.clone(), config.insecure).await?;
    let http = Socket::bind("http", config.http, config.http_tls, config.insecure).await?;
    let forecaster = Forecaster::new(config.grace, config.shuffle_bytes);
    let shared = Shared(Arc::new(Controller {
        empty: forecaster.clone(),
        state: Mutex::new(State { forecaster, recorder: None, events: 0, refused_streams: 0 }),
        ingested: watch::Sender::new(()),
        splits: watch::Sender::new(()),
        paused: watch::Sender::new(None),
        optimizer: Optimizer::new(config.setup, config.mode),
        access: if config.tls.is_some() { Access::Certified { operators: config.operators } } else { Access::Open },
        retain: config.retain,
        segments: config.record.map(|path| Arc::new(Segments::new(path, config.record_bytes))),
        answers: Limit::new(32, "answers"),
        replays: Limit::new(2, "questions about the past"),
        subscribers: Limit::new(64, "subscribers"),
    }));
    if let Some(segments) = &shared.segments {
        let own = shared.clone();
        shared.lock().recorder = Some(Recorder::open(Arc::clone(segments), move || own.snapshot())?);
    }
    tokio::spawn(control::steer(shared.clone(), steering));
    tracing::info!("listening on {}; the page is at {1}; metrics on {1}/metrics", grpc.url()?, http.url()?);

    let ended = tokio::select! {
        ended = grpc::serve(grpc, shared.clone()) => ended,
        ended = http::serve(http, shared.clone(), config.tls) => ended,
        () = shared.expire() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    // The recorder may want the lock for a last snapshot.
    let recorder = shared.lock().recorder.take();
    recorder.into_iter().for_each(Recorder::finish);
    ended
}
