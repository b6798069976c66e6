//! Reports the captured runs against the targets: Figures 5 to 8, and 10.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Run;
use super::charts::{self, Series};
use super::target::Target;
use crate::judge::report::{kinds_table, millis, payload_table, percent, table};
use crate::judge::{Judged, Score, Subject, Verdict};

const KINDS: [&str; 3] = ["import", "shuffle", "export"];

/// A line of the summary.
struct Figure(&'static str, Target, fn(&Verdict) -> f64);

/// These are the paper's measures. They leave out refetches, overruns and what killed attempts broke off.
const FIGURES: [Figure; 6] = [
    Figure("Shuffle volume error", Target::AtMost(0.001), |run| Score::of(run.of_kind("shuffle")).volume_error()),
    Figure("Import volume error", Target::AtMost(0.03), |run| Score::of(run.of_kind("import")).volume_error()),
    Figure("Export volume error", Target::AtMost(0.05), |run| Score::of(run.of_kind("export")).volume_error()),
    Figure("- first wave of reducers", Target::None, |run| exports_of_wave(run, true).volume_error()),
    Figure("- later waves", Target::None, |run| exports_of_wave(run, false).volume_error()),
    Figure("Flows foreseen, by count", Target::AtLeast(0.97), |run| foretellable(run).foreseen_by_count()),
];

pub fn report(runs: &[Run], provenance: &str, folder: &Path) -> Result<()> {
    println!("{}", summary(runs));
    fs::write(folder.join("accuracy.md"), page(provenance, runs)?)?;
    draw(runs, folder)
}

fn foretellable(run: &Verdict) -> Score {
    Score::of(run.flows.iter().filter(|flow| flow.apart.is_none()))
}

/// The first wave is the reducers that had begun to fetch before any had begun to write.
fn exports_of_wave(run: &Verdict, first: bool) -> Score {
    let wire = |kind| run.of_kind(kind).filter_map(|flow| flow.wire.as_ref());
    let by_reducers = wire("export").filter(|flow| flow.task.as_ref().is_some_and(|task| task.contains("_r_")));
    let writing_us = by_reducers.map(|flow| flow.first_us).min().unwrap_or(i64::MAX);
    let early = wire("shuffle").filter(|flow| flow.first_us < writing_us).filter_map(|flow| match flow.subject {
        Subject::Partition { partition, .. } => Some(format!("_r_{partition:06}_")),
        _ => None,
    });
    let early: BTreeSet<String> = early.collect();
    let is_of_wave = |flow: &&Judged| {
        let writer = flow.row.as_ref().and_then(|row| row.src.as_deref()).unwrap_or_default();
        writer.contains("_r_") && early.iter().any(|reducer| writer.contains(reducer)) == first
    };
    Score::of(run.of_kind("export").filter(is_of_wave))
}

fn summary(runs: &[Run]) -> comfy_table::Table {
    let mut rows = Vec::new();
    for Figure(name, target, measure) in FIGURES {
        let mut row = vec![name.to_owned(), target.words()];
        row.extend(runs.iter().map(|run| target.show(measure(&run.verdict))));
        rows.push(row);
    }
    if let Some(errors) = runs.iter().map(|run| run.repeats.export_error.map(percent)).collect::<Option<Vec<_>>>() {
        let name = "Export volume error when the job is run again, by the DataNodes' logs";
        rows.push([vec![name.to_owned(), String::new()], errors].concat());
    }
    let mut leads = vec!["Median lead of a foreseen import, ms".to_owned(), "over 1000".to_owned()];
    leads.extend(runs.iter().map(|run| millis(Score::of(run.verdict.of_kind("import")).lead_ms(0.5))));
    rows.push(leads);
    table(&["", "target"].into_iter().chain(runs.iter().map(|run| run.name)).collect::<Vec<_>>(), 2, rows)
}

fn page(provenance: &str, runs: &[Run]) -> Result<String> {
    let mut page = format!("# Accuracy: results\n\n{provenance}\n");
    writeln!(
        page,
        "One run of each job; [the method](../accuracy.md), and [every flow](accuracy.jsonl). Their Foreseen, Phantom and Owned\n\
         stand [beside the everyday workloads'](everyday.md#each-workload). These are the paper's measures, which leave out\n\
         refetches, overruns and killed attempts. A figure in bold misses its target.\n\n{}\n",
        summary(runs)
    )?;
    for (title, name) in [
        ("Figure 5", "volume"),
        ("Figure 6", "lead-import"),
        ("Figure 7", "lead-shuffle"),
        ("Figure 8", "lead-export"),
        ("Figure 10", "dependencies"),
    ] {
        writeln!(page, "![The equivalent of the paper's {title}]({name}.svg)")?;
    }
    for Run { name, verdict, .. } in runs {
        writeln!(page, "\n## {name}\n\n{}\n\n{}", kinds_table(&[verdict]), payload_table(&[verdict]))?;
    }
    Ok(page)
}

fn draw(runs: &[Run], folder: &Path) -> Result<()> {
    let cases = || {
        runs.iter()
            .flat_map(|run| KINDS.map(|kind| (format!("{} {kind}", run.name), Score::of(run.verdict.of_kind(kind)))))
    };
    let megabytes =
        |name: &str, bytes: fn(&Score) -> u64| Series::new(name, cases().map(|(_, score)| bytes(&score) as f64 / 1e6));
    let volumes =
        [megabytes("forecast", |score| score.forecast_bytes), megabytes("captured", |score| score.wire_bytes)];
    let names: Vec<String> = cases().map(|(name, _)| name).collect();
    charts::bars(&folder.join("volume.svg"), "Remote traffic, forecast and captured", "MB", &names, &volumes)?;

    for kind in KINDS {
        // A flow that was not forecast in advance is drawn at the axis.
        let leads = |run: &Run| {
            let ran = run.verdict.of_kind(kind).filter(|flow| flow.wire.is_some());
            Series::new(run.name, ran.map(|flow| flow.lead_us.unwrap_or(0) as f64 / 1000.0))
        };
        let (path, title) = (folder.join(format!("lead-{kind}.svg")), format!("Lead of remote {kind} flows"));
        charts::distribution(
            &path,
            &title,
            "ms; flows that were not in advance are at the left edge",
            &runs.iter().map(leads).collect::<Vec<_>>(),
        )?;
    }

    let flows = || {
        runs.iter()
            .filter(|run| run.name == "WordCount")
            .flat_map(|run| &run.dependencies)
            .filter(|flow| flow["local"] == false)
    };
    let counts = |name: &str, field: &str| Series::new(name, flows().filter_map(|flow| flow[field].as_f64()));
    let counts = [counts("co-dependent flows", "co_dependent"), counts("flows that it waits for", "causes")];
    charts::distribution(
        &folder.join("dependencies.svg"),
        "Dependencies of WordCount's remote flows",
        "flows; none is at the left edge",
        &counts,
    )
}
