//! One very large synthetic job in a real controller: its memory, and its matrix.

use std::collections::HashMap;

use hadoopwatch_proto::views_client::ViewsClient;
use hadoopwatch_proto::{Cells, MatrixRow, Question, View};
use hadoopwatch_tests::feeder::{agents, feed, fetch, host, output, reducer};

use crate::gauge::{self, median, megabytes, seconds, table};

const JOB: &str = "job_1798232105634_0001";

/// Maps, reducers, hosts, and the maps whose output is then fetched.
const SIZES: [[u32; 4]; 5] = [
    [1000, 1000, 250, 1000],
    [10_000, 1000, 250, 10_000],
    [10_000, 1000, 50, 0],
    [10_000, 5000, 1000, 0],
    [100_000, 5000, 1000, 200],
];

pub fn run() -> String {
    let header = "maps × reducers | hosts | flows fetched | MB at the peak | bytes a flow | once fetched | rows of the matrix | ms";
    table(header, SIZES.map(measure))
}

/// A map writes about 128 MB.
fn size(map: u32, partition: u32, reducers: u32) -> u64 {
    u64::from(
        64_000_000 / reducers
            + (map.wrapping_mul(2_654_435_761) ^ partition.wrapping_mul(40_503)) % (128_000_000 / reducers),
    )
}

fn measure([maps, reducers, hosts, fetched]: [u32; 4]) -> String {
    let controller = gauge::controller("--grace 3600");
    feed(&controller.url(), agents(hosts));
    let (idle, flows) = (megabytes(&controller, "VmRSS"), f64::from(maps) * f64::from(reducers));
    let per_flow = || format!("{:.2}", (megabytes(&controller, "VmRSS") - idle) * 1e6 / flows);
    let sizes = move |map| (0..reducers).map(move |partition| size(map, partition, reducers));
    let placements = (0..reducers).map(move |partition| reducer(JOB, partition, partition % hosts));
    feed(
        &controller.url(),
        placements.chain((0..maps).map(move |map| output(JOB, map, map % hosts, sizes(map).collect()))),
    );
    let forecast = per_flow();
    let fetches = (0..fetched).flat_map(move |map| {
        sizes(map).zip(0..).scan(0, move |end, (bytes, partition)| {
            *end += bytes;
            let mut event = fetch(JOB, map, [map % hosts, partition % hosts], *end - bytes, bytes);
            event.sequence = 1 + u64::from(map) * u64::from(reducers) + u64::from(partition);
            Some(event)
        })
    });
    feed(&controller.url(), fetches);
    let done = if fetched == maps { per_flow() } else { "-".to_owned() };
    let mut rows = Vec::new();
    let millis = median(&[(); 3].map(|()| 1e3 * seconds(|| rows = matrix(&controller.url()))));

    let mut expected = vec![[0; 2]; (hosts * hosts) as usize];
    for (map, (partition, bytes)) in (0..maps).flat_map(|map| (0..).zip(sizes(map)).map(move |cell| (map, cell))) {
        let cell = &mut expected[(map % hosts * hosts + partition % hosts) as usize];
        *cell = [cell[0] + bytes, cell[1] + if map < fetched { 0 } else { bytes }];
    }
    let numbers: HashMap<String, u32> = (0..hosts).map(|number| (host(number), number)).collect();
    assert_eq!(rows.len() as u32, hosts * (hosts - 1));
    for row in &rows {
        assert_eq!(
            [row.forecast_bytes, row.pending_bytes],
            expected[(numbers[&row.src_host] * hosts + numbers[&row.dst_host]) as usize]
        );
    }
    let (peak, fetches) = (megabytes(&controller, "VmHWM"), fetched * reducers);
    format!(
        "{maps} × {reducers} | {hosts} | {fetches} | {peak:.0} | {forecast} | {done} | {} | {millis:.0}",
        rows.len()
    )
}

#[tokio::main(flavor = "current_thread")]
async fn matrix(url: &str) -> Vec<MatrixRow> {
    let mut client = ViewsClient::connect(url.to_owned()).await.unwrap();
    let (question, mut rows) = (Question { view: View::Matrix.into(), ..Question::default() }, Vec::new());
    let mut pages = client.ask(question).await.unwrap().into_inner();
    while let Some(page) = pages.message().await.unwrap() {
        rows.extend(
            page.rows.into_iter().filter_map(|row| if let Cells::Matrix(row) = row.cells? { Some(row) } else { None }),
        );
    }
    rows
}
