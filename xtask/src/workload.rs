//! The jobs that the lab runs. Their sizes are fixed here, before anything is tuned against them.

/// Each line is the arguments of the lab's `hadoop` command.
pub struct Workload {
    pub name: &'static str,
    /// Makes the input. It is not measured.
    pub prepare: &'static [&'static str],
    pub job: &'static str,
}

/// 200 MB in twelve blocks of 16 MiB, so twelve maps, and four reducers.
pub const SHORT_TERASORT: Workload = Workload {
    name: "TeraSort",
    prepare: &["example teragen -Dmapreduce.job.maps=4 -Ddfs.replication=1 2000000 /short/in"],
    job: "example terasort -Dmapreduce.job.reduces=4 -Dmapreduce.terasort.output.replication=3 /short/in /short/out",
};

/// Six blocks and three reducers, for the releases and settings that are run once.
pub const SHORT_AGGREGATION: Workload = Workload {
    name: "Aggregation",
    prepare: &["job Generate visits 100000000 1 /short/visits"],
    job: "job Aggregation -Dmapred.reduce.tasks=3 /short/visits /short/sums",
};

/// The paper's four jobs. Inputs have one replica, so that maps read remotely, and outputs have three.
/// Twenty reducers make three waves in the lab's seven free containers.
pub const EVALUATED: [Workload; 4] = [
    Workload {
        name: "TeraSort",
        prepare: &["example teragen -Dmapreduce.job.maps=4 -Ddfs.replication=1 5000000 /tera/in"],
        job: "example terasort -Dmapreduce.job.reduces=20 -Dmapreduce.terasort.output.replication=3 /tera/in /tera/out",
    },
    Workload {
        name: "WordCount",
        prepare: &["job Generate words 400000000 1 /words/in"],
        job: "example wordcount -Dmapreduce.job.reduces=20 /words/in /words/out",
    },
    Workload {
        name: "Join",
        prepare: &["job Generate rankings 54000000 1 /join/in/rankings visits 350000000 1 /join/in/visits"],
        job: "job Join -Dmapreduce.job.reduces=20 /join/in /join/out",
    },
    Workload {
        name: "Aggregation",
        prepare: &["job Generate visits 400000000 1 /sums/in"],
        job: "job Aggregation -Dmapreduce.job.reduces=20 /sums/in /sums/out",
    },
];
