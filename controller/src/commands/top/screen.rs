//! Draws one screen of `top`.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Row, Table};
use unicode_width::UnicodeWidthStr;

use super::feed::Picture;
use crate::commands::columns::{Fields, heading, inert, readable};
use crate::question::local;
use crate::views::status::{ILL, OK};

/// In the order of their worth, since those that do not fit are left out.
const TRAFFIC: &str =
    "owner bytes_per_s sent_bytes pending_bytes name pending_import_bytes pending_shuffle_bytes pending_export_bytes";
const LINKS: &str = "link tier direction drain_seconds pending_bytes flows peers";
const SKEW: &str = "job skew largest_bytes median_bytes largest_partition maps_seen maps shuffle";
const WIDEST: usize = 32;
const GAP: u16 = 2;

pub fn draw(frame: &mut Frame<'_>, picture: &Picture) {
    let heights = [1, 1].map(Constraint::Length).into_iter().chain([4, 4, 3].map(Constraint::Fill));
    let [title, agents, traffic, links, skew, keys] =
        Layout::vertical(heights.chain([Constraint::Length(1)])).areas(frame.area());
    let state = match (picture.is_paused, picture.is_recorded) {
        (true, _) => "paused",
        (_, true) => "playing a recording",
        _ => "live",
    };
    let time = picture.time_us.map(local).unwrap_or_default();
    frame.render_widget(Line::from(vec!["HadoopWatch".bold(), format!("  {time}  {state}").into()]), title);
    frame.render_widget(health(picture), agents);
    let by = format!("{:?}", picture.by).to_lowercase();
    table(frame, traffic, &format!("Traffic by {by}"), TRAFFIC, &picture.traffic);
    table(frame, links, "Links, by time to drain", LINKS, &picture.links);
    table(frame, skew, "Skew", SKEW, &picture.skew);
    let jumps = if picture.is_recorded { "   ← → 10 s" } else { "" };
    frame.render_widget(Line::from(format!("q quit   space pause   b by job, user or queue{jumps}")).dim(), keys);
}

fn health(picture: &Picture) -> Line<'static> {
    if let Some(trouble) = &picture.trouble {
        return Line::from(format!("DISCONNECTED: {}", inert(trouble))).red().bold();
    }
    let mut hosts: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for row in &picture.status {
        hosts.entry(readable("", &row["health"])).or_default().push(readable("", &row["host"]));
    }
    let well = format!("Agents: {} ok", hosts.remove(OK).unwrap_or_default().len()).into();
    let others = hosts.into_iter().map(|(health, hosts)| {
        let text = format!(", {} {health} ({}{})", hosts.len(), hosts[0], if hosts.len() > 1 { ", …" } else { "" });
        if ILL.contains(&&*health) { text.red() } else { text.into() }
    });
    [well].into_iter().chain(others).collect()
}

fn table(frame: &mut Frame<'_>, area: Rect, title: &str, columns: &str, rows: &[Fields]) {
    let rows = &rows[..rows.len().min(area.height.into())];
    let (mut lines, mut widths, mut room) = (vec![Vec::new(); rows.len() + 1], Vec::new(), area.width + GAP);
    for name in columns.split(' ') {
        let cells: Vec<String> =
            [heading(name)].into_iter().chain(rows.iter().map(|row| readable(name, &row[name]))).collect();
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0).min(WIDEST) as u16;
        let Some(left) = room.checked_sub(width + GAP) else { continue };
        let has_numbers = rows.iter().any(|row| row[name].is_number());
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.push(if has_numbers { Line::from(cell).right_aligned() } else { Line::from(cell) });
        }
        widths.push(width);
        room = left;
    }
    let header = Row::new(lines.remove(0)).bold();
    let block = Block::new().borders(Borders::TOP).title(format!("{title} "));
    frame.render_widget(
        Table::new(lines.into_iter().map(Row::new), widths).header(header).column_spacing(GAP).block(block),
        area,
    );
}
