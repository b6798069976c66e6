//! A block that a DataNode is receiving shows its progress.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};

use hadoopwatch_proto::Inflow;
use hadoopwatch_tests::daemons::eventually;
use hadoopwatch_tests::isolation::isolated;
use hadoopwatch_tests::neighbour::{FAR, NEAR};

use crate::{Pair, Rig, await_look, stop};

const POOL: &str = "BP-1-10.77.0.9-1";

#[test]
#[ignore = "needs root"]
fn an_open_block_shows_its_progress_and_one_that_breaks_off_shows_its_end() {
    isolated(|| {
        let rig = Rig::new();
        let mut log = File::create(rig.folder.path().join("hadoop-hdfs-datanode-w.log")).unwrap();
        let mut say = |message: String| {
            log.write_all(format!("2026-01-01 00:00:00,000 INFO DataNode: {message}\n").as_bytes()).unwrap();
        };
        let listener = TcpListener::bind(("::", 9866)).unwrap();
        let agent = rig.agent("ebpf");
        let connect = || Pair::of(rig.far.run(|| TcpStream::connect((NEAR, 9866)).unwrap()), &listener);
        let receiving = |block, port| format!("Receiving {POOL}:blk_{block}_1 src: /{FAR}:{port} dest: /{NEAR}:9866");
        let of_block = |block| -> Vec<(u64, bool)> {
            let inflows = rig.collector.inflows().into_iter().filter(|inflow| inflow.block == block);
            inflows.map(|inflow| (inflow.bytes, inflow.has_closed)).collect()
        };

        let (finished, killed, brief) = (connect(), connect(), connect());
        let killed_port = killed.client_port();
        for (block, pair) in [(1, &finished), (2, &killed)] {
            pair.exchange(300, 10);
            say(receiving(block, pair.client_port()));
        }
        // This one is over before its line is written.
        brief.exchange(900, 10);
        let brief_port = brief.client_port();
        drop(brief);
        say(receiving(3, brief_port));
        eventually("the progress", || of_block(1) == [(300, false)] && of_block(2) == [(300, false)]);

        say(format!("Received {POOL}:blk_1_1 size 200 from /{FAR}:{}", finished.client_port()));
        drop(finished);
        killed.exchange(500_000, 10);
        drop(killed);
        eventually("the end", || of_block(2).last() == Some(&(500_300, true)));
        await_look(&agent);
        stop(agent);

        assert_eq!(of_block(1), [(300, false)]);
        assert_eq!(of_block(3).last(), Some(&(900, true)));
        let closed: Vec<Inflow> =
            rig.collector.inflows().into_iter().filter(|inflow| inflow.block == 2 && inflow.has_closed).collect();
        let expected = Inflow {
            block: 2,
            pool: Some(POOL.to_owned()),
            sender: FAR.to_owned(),
            sender_port: killed_port,
            bytes: 500_300,
            has_closed: true,
        };
        assert_eq!(closed, [expected]);
    });
}
