//! Hadoop's XML configuration, as in the site files and in `job.xml`.

use anyhow::{Result, anyhow, ensure};
use quick_xml::escape::unescape;
use quick_xml::events::Event;

/// Gives each property's name and value, trimmed.
pub fn parse(text: &str, mut each: impl FnMut(&str, &str)) -> Result<()> {
    let mut xml = quick_xml::Reader::from_str(text);
    let (mut name, mut value, mut is_whole) = (None, None, false);
    loop {
        let at = xml.buffer_position() as usize;
        let placed = |error: quick_xml::Error| {
            anyhow!("line {}: {error}", 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count())
        };
        match xml.read_event().map_err(placed)? {
            Event::Start(tag) if tag.name().as_ref() == b"name" => {
                name = Some(xml.read_text(tag.name()).map_err(placed)?);
            }
            Event::Start(tag) if tag.name().as_ref() == b"value" => {
                value = Some(xml.read_text(tag.name()).map_err(placed)?);
            }
            Event::End(tag) if tag.name().as_ref() == b"property" => {
                if let Some((name, value)) = name.take().zip(value.take()) {
                    let quoted = value.trim().strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>"));
                    quoted
                        .map(Into::into)
                        .or_else(|| unescape(&value).ok())
                        .inspect(|value| each(name.trim(), value.trim()));
                }
            }
            Event::End(tag) => is_whole = tag.name().as_ref() == b"configuration",
            Event::Empty(tag) => is_whole = tag.name().as_ref() == b"configuration",
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(is_whole, "truncated: it does not end with </configuration>");
    Ok(())
}
