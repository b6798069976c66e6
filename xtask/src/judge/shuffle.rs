//! The shuffle on the wire: an HTTP request for several maps, then a header and a partition for each.

use anyhow::{Context, Result, ensure};

use super::reader::Reader;
use super::tcp::{Connection, host};
use super::{Subject, WireFlow};

pub(super) const HEAD_END: &str = "\r\n\r\n";

pub fn flows(connection: &Connection) -> Result<Vec<WireFlow>> {
    let (mut requests, mut responses) = (Reader::new(&connection.request), Reader::new(&connection.response));
    let mut flows = Vec::new();
    while let (Some(request), Some(response)) = (requests.until(HEAD_END), responses.until(HEAD_END)) {
        if !response.starts_with("HTTP/1.1 200") || !request.contains("/mapOutput") {
            break;
        }
        let partition: u64 = parameter(&request, "reduce")?.parse()?;
        // A TaskTracker serves one map a request, in chunks, with its length among the HTTP headers.
        let stated =
            response.lines().find_map(|line| line.strip_prefix("Map-Output-Length: ")).map(str::parse).transpose()?;
        for map in parameter(&request, "map")?.split(',') {
            let length = match stated {
                Some(length) => length,
                None => {
                    let Some((sent, length, of_partition)) = header(&mut responses) else { break };
                    ensure!((&*sent, of_partition) == (map, partition), "asked for {map} and got {sent:?}");
                    length
                }
            };
            let Some(first_us) = responses.time_us() else { break };
            let bytes = if response.contains("chunked") && stated.is_some() {
                chunks(&mut responses)
            } else {
                responses.skip(length)
            };
            let subject = Subject::Partition { map: map.to_owned(), partition };
            let flow = WireFlow::new(subject, host(connection.server), host(connection.client), bytes, first_us);
            flows.push(WireFlow { is_whole: bytes == length, ..flow });
        }
    }
    Ok(flows)
}

/// Passes over a chunked body, and gives its length.
fn chunks(body: &mut Reader<'_>) -> u64 {
    let mut bytes = 0;
    while let Some(length) = body.until("\r\n").and_then(|line| u64::from_str_radix(&line, 16).ok()) {
        bytes += body.skip(length);
        body.skip(2);
        if length == 0 {
            break;
        }
    }
    bytes
}

pub(super) fn parameter<'a>(request: &'a str, name: &str) -> Result<&'a str> {
    let mut words = request.split(['?', '&', ' ']);
    words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).with_context(|| format!("no {name} in a request"))
}

/// The map attempt, the partition's length on the wire, and the partition.
fn header(response: &mut Reader<'_>) -> Option<(String, u64, u64)> {
    let (map, length, _raw_length) = (response.text()?, response.vlong()?, response.vlong()?);
    Some((map, length, response.vlong()?))
}
