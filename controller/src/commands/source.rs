//! Where an answer comes from.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hadoopwatch_proto::recording::{self, Entry, Reader};
use hadoopwatch_proto::views_client::ViewsClient;
use hadoopwatch_proto::{Cells, MAX_MESSAGE, Question, View};
use tonic::transport::{Channel, Endpoint};

use crate::forecast::Forecaster;
use crate::{server, views};

/// A TeraSort in the lab, as `cargo xtask record` recorded it.
const SAMPLE: &[u8] = include_bytes!("../../sample/terasort.jsonl");
const CONNECT: Duration = Duration::from_secs(5);
const ANSWER: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub struct Source {
    /// A running controller's --listen address [default: http://127.0.0.1:9750]
    #[arg(long, value_name = "URL")]
    controller: Option<String>,
    /// Recordings, from `serve --record` or `hadoopwatch-agent scan`; - is stdin
    #[arg(long, value_name = "RECORDING", num_args = 1..)]
    input: Vec<PathBuf>,
    /// The built-in recording of a real TeraSort on four workers
    #[arg(long)]
    sample: bool,
}

impl Source {
    pub fn ask(&self, question: Question) -> Result<Vec<Cells>> {
        if !self.sample && self.input.is_empty() {
            return ask_controller(&url_or_default(self.controller.as_deref()), question);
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

pub fn url_or_default(url: Option<&str>) -> String {
    url.map_or_else(|| format!("http://{}", server::LISTEN), str::to_owned)
}

/// `hint` ends the message if there is no controller.
pub async fn connect(url: &str, hint: &str) -> Result<Channel> {
    ensure!(url.starts_with("http://"), "--controller {url}: expected a URL like http://{}", server::LISTEN);
    let endpoint = Endpoint::from_shared(url.to_owned()).with_context(|| format!("--controller {url}"))?;
    endpoint.connect_timeout(CONNECT).timeout(ANSWER).connect().await.map_err(|error| {
        let cause = anyhow::Error::new(error).root_cause().to_string();
        anyhow!("no controller at {url}: {cause}. Start one with `hadoopwatch serve`{hint}")
    })
}

#[tokio::main(flavor = "current_thread")]
async fn ask_controller(url: &str, question: Question) -> Result<Vec<Cells>> {
    let channel = connect(url, ", or use --input or --sample").await?;
    let refused = |status: tonic::Status| {
        anyhow!("{url} did not answer as a controller's --listen address does: {}", status.message())
    };
    let mut client = ViewsClient::new(channel).max_decoding_message_size(MAX_MESSAGE);
    let mut pages = client.ask(question).await.map_err(refused)?.into_inner();
    let mut rows = Vec::new();
    while let Some(page) = pages.message().await.map_err(refused)? {
        rows.extend(page.rows.into_iter().filter_map(|row| row.cells));
    }
    Ok(rows)
}
