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
