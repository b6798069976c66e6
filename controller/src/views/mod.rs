//! The answers to questions: each view sums the forecaster's flows in its own way.

pub mod accuracy;
pub mod changes;
pub mod coflows;
pub mod dependencies;
pub mod drain;
pub mod flows;
pub mod jobs;
pub mod links;
pub mod matrix;
pub mod peers;
mod places;
pub mod priorities;
pub mod reads;
mod scope;
pub mod skew;
pub mod status;
pub mod totals;
pub mod traffic;

use anyhow::{Result, ensure};
use hadoopwatch_proto::{By, Cells, Question, View};

pub use self::scope::Scope;
use crate::flow::Grain;

/// Refuses a question that makes no sense.
pub fn check(question: &Question) -> Result<()> {
    let choices: &[By] = match question.view() {
        View::Matrix => &[By::Host, By::Rack, By::Zone],
        View::Traffic => &[By::Job, By::User, By::Queue],
        View::Peers => &[By::Host, By::Source, By::Destination, By::Rack],
        View::Reads => &[By::Job, By::Block],
        _ => &[],
    };
    ensure!(question.by() == By::Default || choices.contains(&question.by()), "by: expected one of {choices:?}");
    ensure!(question.price_per_gb.is_none_or(|price| (0.0..1e9).contains(&price)), "price: expected 0 or more");
    ensure!(
        question.since_us.zip(question.until_us).is_none_or(|(since, until)| since < until),
        "since is after until"
    );
    ensure!(question.view() != View::Drain || question.host.is_some(), "drain needs a host");
    let is_narrow = question.has_time() || question.attempt.is_some() || !question.states.is_empty();
    ensure!(
        question.view() != View::Decisions || !is_narrow,
        "decisions have no time, attempt or flow's state to filter by"
    );
    Ok(())
}

/// Gives the rows one by one. Those of `flows` and `matrix` are never all in memory.
pub fn answer(scope: &Scope<'_>, each: &mut dyn FnMut(Cells)) {
    fn all<T>(rows: Vec<T>, wrap: fn(T) -> Cells, each: &mut dyn FnMut(Cells)) {
        rows.into_iter().map(wrap).for_each(each);
    }
    let question = &scope.question;
    // A verdict must not be cut off, and the matrix has its own way.
    let may_cut = ![View::Matrix, View::Status, View::Drain].contains(&question.view());
    let mut room = question.top.filter(|_| may_cut).map_or(0..u64::MAX, |top| 0..top.into());
    let each = &mut |cells| room.next().map(|_| each(cells)).unwrap_or(());
    match question.view() {
        View::Flows => scope.flows(Grain::Flows, &mut |flow| each(Cells::Flow(flows::row(&flow)))),
        View::Matrix if matrix::is_by_area(question) => matrix::areas(scope, &mut |row| each(Cells::Area(row))),
        View::Matrix => matrix::areas(scope, &mut |row| each(Cells::Matrix(matrix::of_hosts(row)))),
        View::Coflows => all(coflows::rows(scope), Cells::Coflow, each),
        View::Jobs => all(jobs::rows(scope), Cells::Job, each),
        View::Accuracy => all(accuracy::rows(scope), Cells::Accuracy, each),
        View::Status => all(status::rows(scope), Cells::Status, each),
        View::Dependencies => all(dependencies::rows(scope), Cells::Dependency, each),
        View::Relations => all(dependencies::relations(scope, question.flow()), Cells::Relation, each),
        View::Priorities => all(priorities::rows(scope, question.order()), Cells::Priority, each),
        View::Skew => all(skew::rows(scope), Cells::Skew, each),
        View::Traffic => all(traffic::rows(scope), Cells::Traffic, each),
        View::Links => all(links::rows(scope), Cells::Link, each),
        View::Peers => all(peers::rows(scope), Cells::Peer, each),
        View::Drain => all(drain::rows(scope), Cells::Drain, each),
        View::Reads => all(reads::rows(scope), Cells::Read, each),
        // Decisions are the optimizer's, and the server answers for it.
        View::Decisions | View::Unknown => {}
    }
}

/// A row of the view with nothing in it, which gives the columns' names.
pub fn blank(question: &Question) -> Cells {
    match question.view() {
        View::Flows | View::Unknown => Cells::Flow(Default::default()),
        View::Matrix if matrix::is_by_area(question) => Cells::Area(Default::default()),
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
        View::Traffic => Cells::Traffic(Default::default()),
        View::Links => Cells::Link(Default::default()),
        View::Peers => Cells::Peer(Default::default()),
        View::Drain => Cells::Drain(Default::default()),
        View::Reads => Cells::Read(Default::default()),
    }
}
