//! Hadoop's XML configuration, as in the site files and in `job.xml`.
//!
//! This follows `Configuration.Parser` of Hadoop 3, which takes all that the older releases took.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use regex::Regex;

/// This bounds the includes that lie within each other's fallbacks.
const MAX_NESTED_INCLUDES: usize = 8;
/// This bounds what a document's own entities add to it in all.
const MAX_ENTITY_BYTES: usize = 1 << 16;

/// An entity that stands for plain text, like `<!ENTITY disks "/d1,/d2">`.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static ENTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<!ENTITY[ \t\r\n]+([^ \t\r\n]+)[ \t\r\n]+("[^"<&]*"|'[^'<&]*')"#).unwrap());

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Property {
    pub name: String,
    /// An empty `<value>` sets nothing, and leaves the earlier value or the default in force.
    pub value: Option<String>,
    /// No later property may replace a final one.
    pub is_final: bool,
}

/// An `xi:include`, which stands for the properties of another file.
#[derive(Debug, PartialEq)]
pub struct Include {
    pub href: String,
    /// These entries count if that file is not there.
    pub fallback: Option<Vec<Entry>>,
}

#[derive(Debug, PartialEq)]
pub enum Entry {
    Property(Property),
    Include(Include),
    /// A reference to an entity whose text we do not have. The property that it lies in is left out.
    UnknownEntity(String),
}

/// Gives each property's name and value, trimmed. No other file is read, so this suits a file that a job has written.
pub fn parse(text: &str, mut each: impl FnMut(&str, &str)) -> Result<()> {
    for entry in entries(text)? {
        if let Entry::Property(Property { name, value: Some(value), .. }) = entry {
            each(&name, value.trim());
        }
    }
    Ok(())
}

/// Gives all that a file says, in its order.
pub fn entries(text: &str) -> Result<Vec<Entry>> {
    let mut xml = quick_xml::Reader::from_str(text);
    xml.config_mut().expand_empty_elements = true;
    let mut document = Document::default();
    loop {
        let at = xml.buffer_position() as usize;
        let line = || format!("line {}", 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count());
        match xml.read_event().map_err(|error| anyhow!("{}: {error}", line()))? {
            Event::Eof => break,
            event => document.take(&event).with_context(line)?,
        }
    }
    ensure!(document.has_root && document.depth == 0, "truncated: it does not end with </configuration>");
    Ok(document.entries)
}

#[derive(Default)]
struct Document {
    entries: Vec<Entry>,
    /// These includes have begun and not ended, the outermost first.
    includes: Vec<Include>,
    property: Option<Property>,
    /// This is the text since the last start tag. Comments are no part of it.
    text: String,
    entities: HashMap<String, String>,
    entity_bytes: usize,
    depth: usize,
    has_root: bool,
}

impl Document {
    fn take(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Start(tag) => self.start(tag)?,
            Event::End(tag) => self.end(tag.local_name().as_ref()),
            Event::Text(text) => self.text += &text.xml_content()?,
            Event::CData(text) => self.text += &text.xml_content()?,
            Event::GeneralRef(reference) => self.resolve(reference)?,
            Event::DocType(declarations) => {
                for entity in ENTITY.captures_iter(&declarations.decode()?) {
                    let quoted = &entity[2];
                    self.entities.insert(entity[1].to_owned(), quoted[1..quoted.len() - 1].to_owned());
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart) -> Result<()> {
        let name = tag.local_name();
        if self.depth == 0 {
            // An included file may be a single property.
            ensure!(matches!(name.as_ref(), b"configuration" | b"property"), "expected <configuration>, in UTF-8");
            self.has_root = true;
        }
        self.depth += 1;
        self.text.clear();
        match name.as_ref() {
            b"property" => {
                self.property = Some(Property {
                    name: attribute(tag, "name")?.unwrap_or_default(),
                    value: attribute(tag, "value")?,
                    is_final: attribute(tag, "final")?.is_some_and(|word| word == "true"),
                });
            }
            b"include" => {
                ensure!(self.includes.len() < MAX_NESTED_INCLUDES, "includes are nested too deeply");
                self.includes.push(Include { href: attribute(tag, "href")?.unwrap_or_default(), fallback: None });
            }
            b"fallback" => {
                if let Some(include) = self.includes.last_mut() {
                    include.fallback.get_or_insert_default();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, name: &[u8]) {
        self.depth = self.depth.saturating_sub(1);
        let text = std::mem::take(&mut self.text);
        match (name, &mut self.property) {
            (b"name", Some(property)) => property.name = text.trim().to_owned(),
            (b"value", Some(property)) if !text.is_empty() => property.value = Some(text),
            (b"final", Some(property)) => property.is_final = text == "true",
            (b"property", _) => {
                if let Some(property) = self.property.take() {
                    self.push(Entry::Property(property));
                }
            }
            (b"include", _) => {
                if let Some(include) = self.includes.pop().filter(|include| !include.href.is_empty()) {
                    self.push(Entry::Include(include));
                }
            }
            _ => {}
        }
    }

    fn resolve(&mut self, reference: &BytesRef) -> Result<()> {
        let name = reference.decode()?;
        if let Ok(Some(character)) = reference.resolve_char_ref() {
            self.text.push(character);
        } else if let Some(text) = resolve_predefined_entity(&name) {
            self.text += text;
        } else if let Some(text) = self.entities.get(&*name) {
            self.entity_bytes += text.len();
            ensure!(self.entity_bytes <= MAX_ENTITY_BYTES, "its entities come to over {MAX_ENTITY_BYTES} bytes");
            self.text += text;
        } else {
            self.property = None;
            self.push(Entry::UnknownEntity(name.into_owned()));
        }
        Ok(())
    }

    fn push(&mut self, entry: Entry) {
        match self.includes.last_mut() {
            Some(include) => include.fallback.get_or_insert_default().push(entry),
            None => self.entries.push(entry),
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>> {
    let Some(attribute) = tag.try_get_attribute(name)? else { return Ok(None) };
    Ok(Some(attribute.unescape_value()?.into_owned()))
}

/// Reads a size, which may have a binary prefix, like `128m`.
pub(crate) fn bytes(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| prefix.eq_ignore_ascii_case(&text[digits.len()..]))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        let mut pairs = Vec::new();
        parse(text, |name, value| pairs.push(format!("{name}={value}"))).unwrap();
        pairs
    }

    #[test]
    fn every_spelling_of_a_property_gives_its_value() {
        for property in [
            "<property><name> k </name><value>a&amp;b</value><description>no</description></property>",
            "<property><value>a<!-- no -->&#38;<![CDATA[b]]></value><name>k</name></property>",
            "<property name='k' value='a&amp;b'/>",
            "<property name='k'><value>&first;&amp;b</value></property>",
            "<configuration><property name='k' value='a&amp;b'/></configuration>",
        ] {
            let text =
                format!("<!DOCTYPE configuration [<!ENTITY first 'a'>]><configuration>{property}</configuration>");
            assert_eq!(pairs(&text), ["k=a&b"], "{property}");
        }
    }

    #[test]
    fn a_value_that_is_empty_or_not_whole_is_not_given() {
        for value in ["<value/>", "<value></value>", "<value>a&unknown;</value>", ""] {
            let text = format!("<configuration><property><name>k</name>{value}</property></configuration>");
            assert!(pairs(&text).is_empty(), "{value}");
        }
    }

    proptest! {
        #[test]
        fn a_comment_anywhere_in_a_value_changes_nothing(before in "[a-z/,<&]{1,9}", after in "[a-z/,<&]{0,9}") {
            let value = [&before, &after].map(quick_xml::escape::escape).join("<!-- x -->");
            let text = format!("<configuration><property><name>k</name><value>{value}</value></property></configuration>");
            prop_assert_eq!(pairs(&text), [format!("k={before}{after}")]);
        }
    }
}
