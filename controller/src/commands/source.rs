//! Where an answer comes from.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hadoopwatch_proto::recording::{self, Entry, Reader};
use hadoopwatch_proto::views_client::ViewsClient;
use hadoopwatch_proto::{Cells, MAX_MESSAGE, Question, View};

use super::remote::Remote;
use crate::forecast::Forecaster;
use crate::views;

/// A TeraSort in the lab, as `cargo xtask record` recorded it.
const SAMPLE: &[u8] = include_bytes!("../../sample/terasort.jsonl");

#[derive(Debug, clap::Args)]
pub struct Source {
    #[command(flatten)]
    remote: Remote,
    /// Recordings, from `serve --record` or `hadoopwatch-agent scan`; - is stdin
    #[arg(long, value_name = "RECORDING", num_args = 1.., conflicts_with = "controller")]
    input: Vec<PathBuf>,
    /// The built-in recording of a real TeraSort on four workers
    #[arg(long, conflicts_with_all = ["controller", "input"])]
    sample: bool,
}

impl Source {
    pub fn ask(&self, question: Question) -> Result<Vec<Cells>> {
        if !self.sample && self.input.is_empty() {
            return ask_controller(&self.remote, question);
        }
        ensure!(
            question.view() != View::Decisions,
            "a recording has no decisions; `simulate` shows what a policy would do"
        );
        let mut forecaster = Forecaster::default();
        let mut handle = |entry: Entry| forecaster.handle(&entry);
        if self.sample {
            replay("the sample", SAMPLE, &mut handle)?;
        }
        for path in &self.input {
            let (name, input) = open(path)?;
            replay(&name, input, &mut handle)?;
        }
        Ok(views::answer(&forecaster, &question))
    }
}

/// A file or stdin, with its name for messages.
pub fn open(path: &Path) -> Result<(String, Box<dyn BufRead>)> {
    let name = path.display().to_string();
    if name == "-" {
        return Ok(("stdin".to_owned(), Box::new(io::stdin().lock())));
    }
    let file = File::open(path).context(name.clone())?;
    Ok((name, Box::new(BufReader::new(file))))
}

/// Gives each entry of a recording. A damaged line is named on stderr and passed over.
pub fn replay(name: &str, input: impl BufRead, each: &mut impl FnMut(Entry)) -> Result<()> {
    for entry in Reader::new(input) {
        match entry {
            Ok(entry) => each(entry),
            Err(error @ recording::Error::Line(..)) => {
                eprintln!("warning: {name}: {}; the line is left out", error.to_string().escape_debug());
            }
            Err(error) => return Err(error).context(name.to_owned()),
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn ask_controller(remote: &Remote, question: Question) -> Result<Vec<Cells>> {
    let channel = remote.connect(", or use --input or --sample").await?;
    let mut client = ViewsClient::new(channel).max_decoding_message_size(MAX_MESSAGE);
    let mut pages = client.ask(question).await.map_err(|status| remote.explain(status))?.into_inner();
    let mut rows = Vec::new();
    while let Some(page) = pages.message().await.map_err(|status| remote.explain(status))? {
        rows.extend(page.rows.into_iter().filter_map(|row| row.cells));
    }
    Ok(rows)
}
