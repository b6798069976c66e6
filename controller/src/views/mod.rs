//! The answers to questions: each view sums the forecaster's flows in its own way.

pub mod accuracy;
pub mod coflows;
pub mod dependencies;
pub mod flows;
pub mod jobs;
pub mod matrix;
pub mod priorities;
pub mod skew;
pub mod status;
mod totals;

use hadoopwatch_proto::{Cells, Question, View};

use crate::forecast::Forecaster;

pub fn answer(forecaster: &Forecaster, question: &Question) -> Vec<Cells> {
    fn all<T>(rows: Vec<T>, wrap: fn(T) -> Cells) -> Vec<Cells> {
        rows.into_iter().map(wrap).collect()
    }
    let job = question.job.as_deref();
    match question.view() {
        View::Flows => all(flows::rows(forecaster, job), Cells::Flow),
        View::Matrix => all(matrix::rows(forecaster, job), Cells::Matrix),
        View::Coflows => all(coflows::rows(forecaster, job), Cells::Coflow),
        View::Jobs => all(jobs::rows(forecaster, job), Cells::Job),
        View::Accuracy => all(accuracy::rows(forecaster, job), Cells::Accuracy),
        View::Status => all(status::rows(forecaster, job), Cells::Status),
        View::Dependencies => all(dependencies::rows(forecaster, job), Cells::Dependency),
        View::Relations => all(dependencies::relations(forecaster, job, question.flow()), Cells::Relation),
        View::Priorities => all(priorities::rows(forecaster, job, question.order()), Cells::Priority),
        View::Skew => all(skew::rows(forecaster, job), Cells::Skew),
        // Decisions are the optimizer's, and the server answers for it.
        View::Decisions | View::Unknown => Vec::new(),
    }
}

/// A row of the view with nothing in it, which gives the columns' names.
pub fn blank(view: View) -> Cells {
    match view {
        View::Flows | View::Unknown => Cells::Flow(Default::default()),
        View::Matrix => Cells::Matrix(Default::default()),
        View::Coflows => Cells::Coflow(Default::default()),
        View::Jobs => Cells::Job(Default::default()),
        View::Accuracy => Cells::Accuracy(Default::default()),
        View::Status => Cells::Status(Default::default()),
        View::Dependencies => Cells::Dependency(Default::default()),
        View::Relations => Cells::Relation(Default::default()),
        View::Priorities => Cells::Priority(Default::default()),
        View::Skew => Cells::Skew(Default::default()),
        View::Decisions => Cells::Decision(Default::default()),
    }
}
