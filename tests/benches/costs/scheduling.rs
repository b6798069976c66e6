//! One round of the default policy, from the forecaster's facts to every host's marks.

use hadoopwatch::forecast::Forecaster;
use hadoopwatch::optimizer::{Grouping, PolicyName, TAIL};
use hadoopwatch::steering::{Mode, Plan, Setup, Steering, Wishes};
use hadoopwatch::topology::{DscpOptions, Topology};
use hadoopwatch_proto::now_us;
use hadoopwatch_proto::recording::Entry;
use hadoopwatch_tests::feeder::{agents, host, output, reducer};

use crate::gauge::{median, seconds, table};

/// As in the lab's TeraSort.
const REDUCERS: u32 = 4;

pub fn run() -> String {
    let header = "coflows and hosts | flows in each | ms with ingest held | to gather | to decide | in all | to write out all marks";
    table(header, [(100, 12), (1000, 1), (1000, 12)].map(measure))
}

fn measure((count, maps): (u32, u32)) -> String {
    let leaves = (0..count / 20).map(|leaf| {
        format!("{{name='l{leaf}', hosts={:?}}}", (20 * leaf..20 * leaf + 20).map(host).collect::<Vec<_>>())
    });
    let spines = "spine = [{name='s1'}, {name='s2'}, {name='s3'}, {name='s4'}]";
    let topology =
        Topology::parse(&format!("uplink-mbps = 25000\n{spines}\nleaf = [{}]", leaves.collect::<Vec<_>>().join(",")))
            .unwrap();
    let codes = DscpOptions { dscp: (1..=28).collect(), pin_spines: true }.codes(&topology).unwrap();
    let setup = Setup { topology, codes, policy: PolicyName::Default, k: TAIL, grouping: Grouping::Reducer };

    let (mut random, mut events, mut forecaster) = (fastrand::Rng::with_seed(1), agents(count), Forecaster::default());
    for job in (0..count / REDUCERS).map(|number| format!("job_1798232105634_{number:04}")) {
        let size = random.u64(1 << 20..64 << 20);
        events.extend((0..REDUCERS).map(|partition| reducer(&job, partition, random.u32(..count))));
        events.extend((0..maps).map(|map| output(&job, map, random.u32(..count), vec![size; REDUCERS as usize])));
    }
    events.into_iter().for_each(|event| forecaster.handle(&Entry { received_us: now_us(), event }));

    let (mut steering, wishes) = (Steering::new(&setup).unwrap(), Wishes { mode: Mode::On, ..Wishes::default() });
    let (mut plan, hosts) = (Plan::default(), (0..count).map(host).collect::<Vec<_>>());
    let rounds = [(); 101].map(|()| {
        let (mut snapshot, mut gathered) = (None, None);
        let held = seconds(|| snapshot = Some(forecaster.clone()));
        let gathering = seconds(|| gathered = Some(setup.gather(&snapshot.unwrap())));
        // That includes the end of the last round's plan.
        let deciding = seconds(|| plan = steering.round(&setup, gathered.unwrap(), &wishes, 0.0));
        let marks = || hosts.iter().map(|host| plan.marks(host).len() as u32).sum::<u32>();
        let writing = seconds(|| assert!(marks() > count * maps * 9 / 10));
        [held, gathering, deciding, held + gathering + deciding, writing]
    });
    let [held, gathering, deciding, all, writing] =
        [0, 1, 2, 3, 4].map(|part| 1e3 * median(&rounds.map(|round| round[part])));
    format!("{count} | {maps} | {held:.2} | {gathering:.1} | {deciding:.1} | {all:.1} | {writing:.1}")
}
