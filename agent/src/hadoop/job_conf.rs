//! `job.xml`. It can hold secrets, so only the few settings named here are taken from it.

use anyhow::{Context, Result, ensure};
use hadoopwatch_proto::Job;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

const MAX_TEXT: usize = 256;

pub fn parse(file: &[u8]) -> Result<Job> {
    let text = String::from_utf8_lossy(file);
    let mut xml = quick_xml::Reader::from_str(&text);
    let (mut job, mut name, mut is_whole) = (Job::default(), String::new(), false);
    loop {
        let at = xml.buffer_position();
        let place = || format!("at byte {at}");
        match xml.read_event().with_context(place)? {
            Event::Start(tag) if tag.name().as_ref() == b"name" => {
                name = xml.read_text(tag.name()).with_context(place)?.into_owned();
            }
            Event::Start(tag) if tag.name().as_ref() == b"value" => {
                let value = xml.read_text(tag.name()).with_context(place)?;
                let words = || unescape(value.trim()).ok().map(|words| words.chars().take(MAX_TEXT).collect());
                match name.trim() {
                    "mapreduce.job.name" | "mapred.job.name" => job.name = words(),
                    "mapreduce.job.user.name" | "user.name" => job.user = words(),
                    "mapreduce.job.queuename" | "mapred.job.queue.name" => job.queue = words(),
                    "mapreduce.job.reduces" | "mapred.reduce.tasks" => job.reduces = value.trim().parse().ok(),
                    "dfs.blocksize" | "dfs.block.size" => job.block_bytes = bytes(value.trim()),
                    "dfs.replication" => job.replicas = value.trim().parse().ok(),
                    _ => {}
                }
            }
            Event::End(tag) => is_whole = tag.name().as_ref() == b"configuration",
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(is_whole, "truncated: it does not end with </configuration>");
    Ok(job)
}

/// A number, perhaps with a binary prefix, like `128m`.
fn bytes(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| prefix.eq_ignore_ascii_case(&text[digits.len()..]))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_settings_are_taken_and_a_cut_file_is_refused() {
        let settings = [("mapreduce.job.name", "a &lt;b&gt;"), ("dfs.blocksize", "\r\n 128M "), ("secret", "x")];
        let properties =
            settings.map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
        let file = format!("<configuration>{}</configuration>", properties.concat());
        let expected = Job { name: Some("a <b>".into()), block_bytes: Some(128 << 20), ..Job::default() };
        assert_eq!(parse(file.as_bytes()).unwrap(), expected);
        assert!((0..file.len()).all(|cut| parse(&file.as_bytes()[..cut]).is_err()));
    }
}
