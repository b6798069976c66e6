//! Reports the captured runs against the targets: Figures 5 to 8, and 10.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Run;
use super::charts::{self, Series};
use crate::judge::report::{millis, percent, table};
use crate::judge::{Judged, Score, Subject, Verdict};

const KINDS: [&str; 3] = ["import", "shuffle", "export"];

enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

/// A line of the summary.
struct Figure(&'static str, Target, fn(&Verdict) -> f64);

const EXPORT_LINES_END: usize = 5;
const FIGURES: [Figure; 10] = [
    Figure("Shuffle volume error", Target::AtMost(0.001), |run| Score::of(run.of_kind("shuffle")).volume_error()),
    Figure("Import volume error", Target::AtMost(0.03), |run| Score::of(run.of_kind("import")).volume_error()),
    Figure("Export volume error", Target::AtMost(0.05), |run| Score::of(run.of_kind("export")).volume_error()),
    Figure("- first wave of reducers", Target::None, |run| exports_of_wave(run, true).volume_error()),
    Figure("- later waves", Target::None, |run| exports_of_wave(run, false).volume_error()),
    Figure("Flows in advance", Target::AtLeast(0.97), |run| foretellable(run).in_advance()),
    Figure("- by bytes", Target::None, |run| foretellable(run).in_advance_by_bytes()),
    Figure("- nothing set apart", Target::None, |run| Score::of(&run.flows).in_advance()),
    Figure("Coverage", Target::AtLeast(0.95), Verdict::coverage),
    Figure("Imports with the right replica", Target::None, |run| {
        let imports = || run.of_kind("import").filter(|flow| flow.sourceless_lead_us.is_some());
        imports().filter(|flow| flow.lead_us == flow.sourceless_lead_us).count() as f64 / imports().count() as f64
    }),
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
    let writing_us = wire("export").map(|flow| flow.first_us).min().unwrap_or(i64::MAX);
    let early = wire("shuffle").filter(|flow| flow.first_us < writing_us).filter_map(|flow| match flow.subject {
        Subject::Partition { partition, .. } => Some(format!("_r_{partition:06}_")),
        _ => None,
    });
    let early: BTreeSet<String> = early.collect();
    let is_early = |flow: &Judged| {
        let writer = flow.row.as_ref().and_then(|row| row.src.as_ref());
        writer.is_some_and(|writer| early.iter().any(|reducer| writer.contains(reducer)))
    };
    Score::of(run.of_kind("export").filter(|flow| is_early(flow) == first))
}

fn summary(runs: &[Run]) -> comfy_table::Table {
    let mut rows = Vec::new();
    for Figure(name, target, measure) in FIGURES {
        let (words, low, high) = match target {
            Target::AtMost(limit) => (format!("at most {}", percent(limit)), 0.0, limit),
            Target::AtLeast(limit) => (format!("at least {}", percent(limit)), limit, 1.0),
            Target::None => (String::new(), 0.0, 0.0),
        };
        let cell = |value: f64| {
            if words.is_empty() || (low..=high).contains(&value) {
                percent(value)
            } else {
                format!("**{}**", percent(value))
            }
        };
        let cells: Vec<String> = runs.iter().map(|run| cell(measure(&run.verdict))).collect();
        rows.push([vec![name.to_owned(), words], cells].concat());
    }
    let repeated = runs.iter().map(|run| percent(run.repeats.export_error));
    let name = ["- when the job is run again, by the DataNodes' logs", ""].map(str::to_owned);
    rows.insert(EXPORT_LINES_END, name.into_iter().chain(repeated).collect());
    let lead = |run: &Run| {
        let leads = run
            .verdict
            .of_kind("import")
            .filter(|flow| flow.wire.is_some())
            .map(|flow| flow.sourceless_lead_us.unwrap_or(0));
        let mut leads_us: Vec<i64> = leads.collect();
        leads_us.sort_unstable();
        millis(Score { leads_us, ..Score::default() }.lead_ms(0.5))
    };
    let name = ["Median lead of an import's destination and volume, ms", "over 1000"].map(str::to_owned);
    rows.push(name.into_iter().chain(runs.iter().map(lead)).collect());
    table(&["", "target"].into_iter().chain(runs.iter().map(|run| run.name)).collect::<Vec<_>>(), 2, rows)
}

fn page(provenance: &str, runs: &[Run]) -> Result<String> {
    let mut page = format!("# Accuracy: results\n\n{provenance}\n");
    writeln!(
        page,
        "One run of each job; [the method](../accuracy.md). A figure in bold misses its target.\n\n{}\n",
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
        writeln!(page, "\n## {name}\n\n{}\n\n{}", verdict.scores_table(), verdict.coverage_table())?;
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
