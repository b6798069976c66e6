//! The host-to-rack tables that Hadoop's distributions and operators keep.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use hadoopwatch_core::Host;
use quick_xml::events::{BytesStart, Event};

use super::{Leaf, Topology};

/// Ambari's `topology_mappings.data` has its `host=/rack` lines under this heading.
const AMBARI_SECTION: &str = "[network_topology]";

/// These are keys of our TOML. A table that has one was meant to be TOML.
const SETTINGS: [&str; 3] = ["host-mbps", "uplink-mbps", "round-trip-us"];
/// A spreadsheet's column of hosts has a title that begins with one of these.
const HOST_TITLES: [&str; 5] = ["host", "name", "node", "ip", "address"];

/// Each lower-case name or address has one rack. As in Hadoop's `TableMapping`, a host's last entry counts.
type Racks = BTreeMap<String, String>;

/// Gives the lines that say something, by number.
pub(super) fn statements(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    // Files that were joined have a byte order mark each.
    let lines = lines.map(|line| without_comment(line.trim_start_matches('\u{feff}').trim_start()).trim_end());
    // Ambari's file has comments after a semicolon too, and Excel can name its separator in a line of its own.
    let is_statement = |line: &str| !line.is_empty() && !line.starts_with(';') && !line.starts_with("sep=");
    (1..).zip(lines).filter(move |(_, line)| is_statement(line))
}

/// A comment begins with `#`, unless that is the sign of a number which ends a spreadsheet's cell, as in `a,/Rack #1`.
fn without_comment(line: &str) -> &str {
    let is_comment = |at: &usize| {
        let after = &line[at + 1..];
        let after_number = after.trim_start_matches(|next: char| next.is_ascii_digit());
        let ends_cell = after_number.trim_start().chars().next().is_none_or(|next| ",;\"#".contains(next));
        !(line[..*at].contains([',', ';']) && after_number != after && ends_cell)
    };
    line.match_indices('#').map(|(at, _)| at).find(is_comment).map_or(line, |at| &line[..at])
}

/// Tells whether a log could call a host by this name. Any other entry places no host, and is warned of.
pub(super) fn check_host(name: &str, place: &str) -> bool {
    let key = name.trim_end_matches(':');
    if SETTINGS.contains(&key) {
        tracing::warn!("the topology, {place}: this sets no rate, since only TOML has rates, as `{key} = 1000`");
        return false;
    }
    let is_name = !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    let is_host = is_name || Host::new(name).is_address();
    if !is_host {
        tracing::warn!(
            "the topology, {place}: {name:?} places no host, since it is neither a host's name nor an address"
        );
    }
    is_host
}

/// Tells a table from TOML by its first statement. No value in TOML begins with a slash.
pub(super) fn begins_a_table(line: &str) -> bool {
    if line.starts_with('<') || line.eq_ignore_ascii_case(AMBARI_SECTION) {
        return true;
    }
    match line.split_once('=') {
        Some((_, value)) => value.trim_start().starts_with('/'),
        None => !line.contains('['),
    }
}

pub(super) fn parse(text: &str) -> Result<Topology> {
    let racks = if text.trim_start().starts_with('<') { from_xml(text)? } else { from_lines(text)? };
    ensure!(!racks.is_empty(), "it names no host");
    let mut leaves: BTreeMap<String, Leaf> = BTreeMap::new();
    for (host, rack) in racks {
        // Hadoop's `NodeBase.normalize` drops a rack's last slash, and some topology scripts add its first.
        let leaf =
            leaves.entry(rack.trim_matches('/').to_owned()).or_insert_with(|| Leaf { name: rack, ..Leaf::default() });
        leaf.hosts.insert(host, None);
    }
    Ok(Topology { leaves: leaves.into_values().collect(), ..Topology::default() })
}

/// Reads Cloudera Manager's `topology.map`, which has a `<node name=".." rack=".."/>` for each name and address.
fn from_xml(text: &str) -> Result<Racks> {
    let mut xml = quick_xml::Reader::from_str(text);
    xml.config_mut().expand_empty_elements = true;
    let mut racks = Racks::new();
    let mut is_whole = false;
    loop {
        let at = xml.buffer_position() as usize;
        let line = || format!("line {}", 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count());
        match xml.read_event().map_err(|error| anyhow!("{}: {error}", line()))? {
            Event::Start(tag) if tag.name().as_ref() == b"node" => {
                let host = attribute(&tag, "name").with_context(line)?;
                let rack = attribute(&tag, "rack").with_context(line)?;
                racks.insert(host.to_lowercase(), rack);
            }
            Event::End(tag) => is_whole = tag.name().as_ref() == b"topology",
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(is_whole, "expected XML that ends with </topology>, like Cloudera's topology.map");
    Ok(racks)
}

fn attribute(node: &BytesStart, name: &str) -> Result<String> {
    let value = match node.try_get_attribute(name)? {
        Some(attribute) => attribute.unescape_value()?.trim().to_owned(),
        None => String::new(),
    };
    ensure!(!value.is_empty(), "the <node> has no {name}");
    Ok(value)
}

fn from_lines(text: &str) -> Result<Racks> {
    let mut racks = Racks::new();
    let mut heading = None;
    for (number, line) in statements(text) {
        let place = format!("line {number}");
        let columns = columns(line, heading.is_some()).with_context(|| place.clone())?;
        if columns.iter().all(String::is_empty) || line.eq_ignore_ascii_case(AMBARI_SECTION) {
            continue;
        }
        if racks.is_empty() && heading.is_none() {
            let pasted: Vec<String> = line.split('\t').map(|title| title.trim().to_owned()).collect();
            heading = Layout::of_heading(&pasted).or_else(|| Layout::of_heading(&columns));
            if heading.is_some() {
                continue;
            }
        }
        add_entry(&columns, heading.as_ref(), &place, &mut racks)?;
    }
    Ok(racks)
}

fn add_entry(columns: &[String], heading: Option<&Layout>, place: &str, racks: &mut Racks) -> Result<()> {
    let expected = || format!("{place}: expected a host and its rack, like `worker1 /rack1`");
    // Columns that are lined up with runs of tabs are not where the heading has them.
    let misses_path = |layout: &&Layout| {
        let is_path = |column: &String| column.starts_with('/');
        !columns.get(layout.rack).is_some_and(is_path) && columns.iter().any(is_path)
    };
    let layout = heading.filter(|layout| !misses_path(layout)).cloned();
    let layout = layout.or_else(|| Layout::of_entry(columns)).with_context(expected)?;
    let column = |at: &usize| columns.get(*at).filter(|column| !column.is_empty());
    let rack = column(&layout.rack).filter(|rack| !Host::new(rack).is_address()).with_context(expected)?;
    let hosts: Vec<&String> = layout.hosts.iter().filter_map(column).collect();
    // In `worker1 /Rack 1`, the number is no host.
    let is_number = |host: &&String| host.bytes().all(|byte| byte.is_ascii_digit());
    ensure!(hosts.len() == 1 || !hosts.is_empty() && !hosts.iter().any(is_number), expected());
    for host in hosts.into_iter().filter(|host| check_host(host, place)) {
        racks.insert(host.to_lowercase(), rack.clone());
    }
    Ok(())
}

/// Divides a line at its equals sign, at its spaces, or as a spreadsheet's row.
fn columns(line: &str, has_heading: bool) -> Result<Vec<String>> {
    let unquoted = |column: &str| column.trim().trim_matches(['"', '\'']).to_owned();
    // An equals sign within a rack, as in `/dc=1/rack=2`, divides nothing. Nor does a comma within one.
    let before_rack = line.split('/').next().unwrap_or_default();
    if let Some((host, rack)) = line.split_once('=').filter(|_| before_rack.contains('=')) {
        return Ok(vec![unquoted(host), unquoted(rack)]);
    }
    let searched = if before_rack.ends_with(char::is_whitespace) { before_rack } else { line };
    // Cells that are pasted from a spreadsheet have tabs between them.
    let pasted = (has_heading || line.contains("\t/")).then_some(b'\t').filter(|_| line.contains('\t'));
    let Some(delimiter) = searched.bytes().find(|byte| b",;".contains(byte)).or(pasted) else {
        return Ok(line.split_whitespace().map(unquoted).collect());
    };
    let mut row = csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line.as_bytes());
    let mut columns = Vec::new();
    for column in row.records().next().transpose()?.unwrap_or_default().iter().map(unquoted) {
        // A line can have both kinds of separator, as in `worker1,192.0.2.1 /rack1`. A rack or a title can have a space.
        if !has_heading && line.contains('/') && !column.starts_with('/') {
            columns.extend(column.split_whitespace().map(unquoted));
        } else {
            columns.push(column);
        }
    }
    Ok(columns)
}

/// The column that has the rack, and those that have names and addresses of its hosts.
#[derive(Clone)]
struct Layout {
    rack: usize,
    hosts: Vec<usize>,
}

impl Layout {
    /// A spreadsheet's first row names the columns. Those with other titles are passed over.
    fn of_heading(columns: &[String]) -> Option<Self> {
        // `Rack ID` and `hostname` are titles, and `rack1` and `host-a` are not.
        let titled = |at: &usize, title: &str| {
            let column = columns[*at].to_lowercase();
            let rest = column.strip_prefix(title).map(|rest| rest.trim_start_matches([' ', '_']));
            rest.is_some_and(|rest| ["", "s", "name", "id", "address"].contains(&rest))
        };
        let rack = (0..columns.len()).find(|at| titled(at, "rack"))?;
        let hosts: Vec<usize> =
            (0..columns.len()).filter(|at| HOST_TITLES.iter().any(|title| titled(at, title))).collect();
        (!hosts.is_empty()).then_some(Self { rack, hosts })
    }

    fn of_entry(columns: &[String]) -> Option<Self> {
        let filled: Vec<usize> = (0..columns.len()).filter(|at| !columns[*at].is_empty()).collect();
        let paths: Vec<usize> = filled.iter().copied().filter(|at| columns[*at].starts_with('/')).collect();
        let is_address = |at: &usize| Host::new(&columns[*at]).is_address();
        let rack = match (&paths[..], &filled[..]) {
            ([only], _) => *only,
            // Some topology scripts add the slash themselves.
            ([], [_, last]) => *last,
            ([], [first, second, last]) if is_address(first) != is_address(second) => *last,
            _ => return None,
        };
        Some(Self { rack, hosts: filled.into_iter().filter(|at| *at != rack).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_table_gives_the_same_racks() {
        let plain = Topology::parse("n1.x /east/a\n192.0.2.1 /east/a\nn2.x /b\n192.0.2.2 /b\n").unwrap();
        assert_eq!(plain.leaves[1].hosts, [("192.0.2.1".into(), None), ("n1.x".into(), None)].into());
        for table in [
            "<?xml version='1.0'?>\n<!-- <node name='old' rack='/c'/> -->\n<topology>\n<node name='N1.x' rack='/east/a'/>\n\
             <node rack='/east/a' name='192.0.2.1'/><node name='n2.x' rack='/b'></node>\n\
             <node name='192.0.2.2' rack='/b'/>\n</topology>\n",
            "\n[network_topology]\nn1.x=/east/a\n192.0.2.1=/east/a\nn2.x = /b\n192.0.2.2=/b\n",
            "n1.x=/east/a\n192.0.2.1=/east/a\nn2.x=/b\n192.0.2.2=/b\n",
            "192.0.2.1 n1.x /east/a\nn2.x\t192.0.2.2\t/b\n",
            "Host,IP,Rack\n\"n1.x\",192.0.2.1,/east/a\n,,\nn2.x;192.0.2.2;/b;\n",
            "Host Name\tRack\tRoom\tIP\nn1.x\t/east/a\t7\t192.0.2.1 #42\nn2.x\t/b\t8\t192.0.2.2 #2nd floor\n",
            "n1.x,192.0.2.1 /east/a\nn2.x, 192.0.2.2, /b\nn3:9866 /b\n",
            "/east/a n1.x 192.0.2.1\n/b n2.x 192.0.2.2\n",
            "sep=;\nRack ID;Host Name;Room;IP\n/east/a;n1.x;7;192.0.2.1\n/b;n2.x;8;192.0.2.2\n",
            "[network_topology]\rn1.x=/east/a\r;n1.x=/old\r192.0.2.1=/east/a\r\u{feff}n2.x=b/\r192.0.2.2=/b\r",
        ] {
            assert_eq!(Topology::parse(table).unwrap(), plain, "{table}");
            assert_eq!(Topology::parse(&format!("\u{feff}{}", table.replace('\n', "\r\n"))).unwrap(), plain, "{table}");
        }
        assert_eq!(parse("192.0.2.1 n1 r1").unwrap(), parse("192.0.2.1 r1\nn1 r1").unwrap());
        let leaves = parse("a,\"/Rack 1\"\nb,/Rack 2\nc /Row,3\nd\t/Rack 3\ne,/Rack #4 # old").unwrap().leaves;
        assert_eq!(
            Vec::from_iter(leaves.iter().map(|leaf| &leaf.name)),
            ["/Rack #4", "/Rack 1", "/Rack 2", "/Rack 3", "/Row,3"]
        );
    }

    #[test]
    fn a_table_that_is_cut_or_ambiguous_is_refused() {
        for (table, words) in [
            ("<topology>\n<node name='a' rack='/r'/>", "</topology>"),
            ("<topology>\n\n<node name='a'/></topology>", "line 3: the <node> has no rack"),
            ("<topology/>", "no host"),
            ("[network_topology]\n", "no host"),
            ("[network_topology]\na=\n", "line 2"),
            ("a /east /r1", "line 1"),
            ("a east r1", "line 1"),
            ("a /Rack 1", "line 1"),
            ("a\0 \0/\0r\0", "UTF-8"),
            ("host,ip,rack\na,192.0.2.1,", "line 2: expected a host and its rack"),
            ("a,192.0.2.1,", "line 1: expected a host and its rack"),
            ("b:9866 /r1", "no host"),
            ("Our racks,\nhost,rack\na,/r1", "line 1"),
            ("host-mbps: 1000", "no host"),
        ] {
            let error = format!("{:#}", Topology::parse(table).unwrap_err());
            assert!(error.contains(words), "{table}: {error}");
        }
    }
}
