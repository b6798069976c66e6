//! `top`: the live view in a terminal. One thread asks, so that keys work while a controller is slow or away.

mod feed;
mod screen;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Result, ensure};
use hadoopwatch_proto::Question;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::feed::{Feed, Picture, Wish};
use super::source::Source;
use crate::question::Filter;

const KEYS_EVERY: Duration = Duration::from_millis(100);
const JUMP_US: i64 = 10_000_000;

#[derive(Debug, clap::Args)]
pub struct Top {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filter: Filter,
}

impl Top {
    pub fn run(self) -> Result<()> {
        ensure!(io::stdout().is_terminal(), "top needs a terminal; `traffic --follow` prints to anything");
        let feed = Feed::new(self.source, self.filter.narrow(Question::default()))?;
        let ((wishes, heard), (drawn, pictures)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || feed.run(&heard, &drawn));
        let shown = show(&mut ratatui::try_init()?, &pictures, &wishes);
        ratatui::restore();
        shown
    }
}

fn show(terminal: &mut DefaultTerminal, pictures: &Receiver<Picture>, wishes: &Sender<Wish>) -> Result<()> {
    let mut picture = Picture::default();
    loop {
        picture = pictures.try_iter().last().unwrap_or(picture);
        terminal.draw(|frame| screen::draw(frame, &picture))?;
        if event::poll(KEYS_EVERY)?
            && let Event::Key(key) = event::read()?
        {
            wishes.send(match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                KeyCode::Char(' ') => Wish::Pause,
                KeyCode::Char('b') => Wish::NextGrouping,
                KeyCode::Left => Wish::Jump(-JUMP_US),
                KeyCode::Right => Wish::Jump(JUMP_US),
                _ => continue,
            })?;
        }
    }
}
