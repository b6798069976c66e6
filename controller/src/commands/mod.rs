//! Every command but `serve`. Most ask a question, of a controller or of recordings.

mod adjust;
mod certs;
mod output;
mod remote;
mod rules;
mod simulate;
mod source;

use std::io::{self, BufWriter};
use std::process::ExitCode;

use anyhow::Result;
use hadoopwatch_proto::{Cells, Question, View};

pub use self::adjust::Adjust;
pub use self::certs::Certs;
use self::output::Format;
pub use self::rules::Rules;
pub use self::simulate::Simulate;
use self::source::Source;
pub use self::source::replay;
use crate::views::{self, status};

const UNHEALTHY: u8 = 3;

#[derive(Debug, clap::Args)]
pub struct Query {
    #[command(flatten)]
    source: Source,
    /// Only this job
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// json is one object a line
    #[arg(long, short, default_value = "table")]
    output: Format,
}

impl Query {
    pub fn run(self, view: View) -> Result<ExitCode> {
        self.run_with(view, Question::default())
    }

    /// `details` has the fields that only this view takes.
    pub fn run_with(self, view: View, details: Question) -> Result<ExitCode> {
        let rows = self.source.ask(Question { view: view.into(), job: self.job, ..details })?;
        self.output.write(&views::blank(view), &rows, BufWriter::new(io::stdout().lock()))?;
        let is_ill = |row: &Cells| matches!(row, Cells::Status(row) if status::ILL.contains(&&*row.health));
        Ok(if rows.iter().any(is_ill) { ExitCode::from(UNHEALTHY) } else { ExitCode::SUCCESS })
    }
}
