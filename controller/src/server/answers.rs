//! Answers questions from a snapshot of the forecaster, so that neither a long answer nor a slow reader holds up ingest.

use std::sync::Arc;
use std::time::Duration;

use hadoopwatch_proto::{Cells, Question, View, now_us};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::Shared;
use crate::forecast::Forecaster;
use crate::replay;
use crate::views::{self, Scope};

pub const ROWS_PER_PAGE: usize = 1024;
/// A reader that takes nothing for this long is dropped, since it keeps a snapshot alive.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Room for so many of a kind of work. More are refused at once.
pub(super) struct Limit {
    places: Arc<Semaphore>,
    refusal: String,
}

impl Limit {
    pub fn new(most: usize, what: &str) -> Self {
        Self { places: Arc::new(Semaphore::new(most)), refusal: format!("the limit is {most} {what} at once") }
    }

    pub fn take(&self) -> Result<OwnedSemaphorePermit, Status> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| Status::resource_exhausted(&self.refusal))
    }
}

pub(super) fn check(question: &Question) -> Result<(), Status> {
    if question.view() == View::Unknown {
        return Err(Status::unimplemented("this controller does not have that view"));
    }
    views::check(question).map_err(|error| Status::invalid_argument(error.to_string()))
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?
}

/// What `sent` carries, and then the error that its sender ended with, if any.
pub(super) fn until_the_end<T>(
    sent: mpsc::Receiver<T>,
    sender: tokio::task::JoinHandle<Result<(), Status>>,
) -> impl Stream<Item = Result<T, Status>> {
    let end = tokio_stream::once(sender).then(|sender| sender);
    let end = end.filter_map(|ended| ended.unwrap_or_else(|error| Err(Status::internal(error.to_string()))).err());
    ReceiverStream::new(sent).map(Ok).chain(end.map(Err))
}

pub(super) fn too_slow<T>(_: T) -> Status {
    Status::deadline_exceeded(format!("the reader took nothing for {PATIENCE:?}"))
}

impl Shared {
    pub(super) async fn pages(
        &self,
        question: Question,
    ) -> Result<impl Stream<Item = Result<Vec<Cells>, Status>> + use<>, Status> {
        check(&question)?;
        let (place, shared, asked) = (self.answers.take()?, self.clone(), question.clone());
        let (forecaster, replaying) = blocking(move || shared.forecaster_for(&asked)).await?;
        let (shared, (pages, sent)) = (self.clone(), mpsc::channel(2));
        let sender = spawn_blocking(move || {
            let send = |page| Handle::current().block_on(pages.send_timeout(page, PATIENCE)).map_err(too_slow);
            let (_places, mut page, mut outcome) = ((place, replaying), Vec::new(), Ok(()));
            shared.answer(&forecaster, question, &mut |row| {
                page.extend(outcome.is_ok().then_some(row));
                if page.len() == ROWS_PER_PAGE {
                    outcome = send(std::mem::take(&mut page));
                }
            });
            outcome.and_then(|()| send(page))
        });
        Ok(until_the_end(sent, sender))
    }

    pub(super) fn answer(&self, forecaster: &Forecaster, question: Question, each: &mut dyn FnMut(Cells)) {
        let (setup, view) = (&self.optimizer.setup, question.view());
        let scope = Scope::new(forecaster, &setup.topology, question);
        if view != View::Decisions {
            return views::answer(&scope, each);
        }
        let plan = Arc::clone(&self.optimizer.plan.borrow());
        plan.decisions(setup, &scope).into_iter().map(Cells::Decision).for_each(each);
    }

    /// Whether the answer has left the memory, and is to be had from the recording.
    pub(super) fn is_past(&self, question: &Question) -> bool {
        let forgotten_us = now_us().saturating_sub(self.retain.as_micros().try_into().unwrap_or(i64::MAX));
        question.at_us.is_some()
            || self.segments.is_some() && question.has_time() && question.since_us < Some(forgotten_us)
    }

    /// One that is replayed comes with its place among those.
    fn forecaster_for(&self, question: &Question) -> Result<(Forecaster, Option<OwnedSemaphorePermit>), Status> {
        if !self.is_past(question) {
            return Ok((self.snapshot(), None));
        }
        let lack = || Status::failed_precondition("--at needs a recording: give `serve` --record, or ask with --input");
        let (segments, place) = (self.segments.as_ref().ok_or_else(lack)?, self.replays.take()?);
        let replayed =
            segments.open_all().and_then(|inputs| replay::fill(inputs, question, self.empty.clone(), self.retain));
        Ok((replayed.map_err(|error| Status::failed_precondition(format!("{error:#}")))?, Some(place)))
    }
}
