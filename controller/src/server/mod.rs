//! `serve`: the sockets and the clock around the forecaster.

mod config;
mod control;
mod grpc;
mod lookups;
mod metrics;
mod recorder;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hadoopwatch_proto::now_us;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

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
}

#[derive(Clone)]
struct Shared {
    state: Arc<Mutex<State>>,
    /// Signalled when a split arrives, whose file may need locating.
    splits: watch::Sender<()>,
    optimizer: Arc<Optimizer>,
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
    let bind = async |flag: &str, address| {
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} (--{flag})"))
    };
    let (grpc, http) = (bind("listen", config.listen).await?, bind("http", config.http).await?);
    let recorder = config.record.as_deref().map(Recorder::open).transpose()?;
    let state = Arc::new(Mutex::new(State { recorder, ..State::default() }));
    let optimizer = Arc::new(Optimizer::new(config.setup, config.mode));
    let shared = Shared { state, splits: watch::Sender::new(()), optimizer };
    tokio::spawn(control::steer(shared.clone(), steering));
    tracing::info!("listening on http://{}; metrics on http://{}/metrics", grpc.local_addr()?, http.local_addr()?);

    let expire = async {
        loop {
            tokio::time::sleep(EXPIRE_EVERY).await;
            shared.lock().forecaster.expire(now_us(), config.retain);
        }
    };
    let ended = tokio::select! {
        ended = grpc::serve(grpc, shared.clone()) => ended,
        ended = metrics::serve(http, shared.clone()) => ended,
        () = expire => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(recorder) = shared.lock().recorder.take() {
        recorder.finish();
    }
    ended
}
