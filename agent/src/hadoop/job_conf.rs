//! `job.xml`. It can hold secrets, so only the few settings named here are taken from it.

use anyhow::Result;
use hadoopwatch_proto::Job;

use super::configuration;

const MAX_TEXT: usize = 256;
/// A file that is written by one of these schemes goes down a pipeline of DataNodes.
const HDFS_SCHEMES: [&str; 4] = ["hdfs", "viewfs", "webhdfs", "swebhdfs"];

/// The settings of a MapReduce ApplicationMaster's log, which alone says where the job's tasks run.
#[derive(Default)]
pub struct MasterLog {
    has_limit: bool,
    has_backups: bool,
    is_above_info: bool,
}

impl MasterLog {
    pub const LIMIT: &str = "yarn.app.mapreduce.am.container.log.limit.kb";
    pub const BACKUPS: &str = "yarn.app.mapreduce.am.container.log.backups";
    const LEVEL: &str = "yarn.app.mapreduce.am.log.level";

    /// Takes in a setting, and passes over any that is not about this log.
    pub fn set(&mut self, name: &str, value: &str) {
        let is_positive = || value.parse::<i64>().is_ok_and(|number| number > 0);
        match name {
            Self::LIMIT => self.has_limit = is_positive(),
            Self::BACKUPS => self.has_backups = is_positive(),
            Self::LEVEL => self.is_above_info = is_above_info(value),
            _ => {}
        }
    }

    /// With a limit and no backups, `ContainerLogAppender` (Hadoop 2.7 and 3.5) writes nothing until the JVM ends.
    pub fn is_kept_in_memory(&self) -> bool {
        self.has_limit && !self.has_backups
    }

    /// Names the setting that keeps us from reading the log while the job runs.
    fn hiding_setting(&self) -> Option<&'static str> {
        if self.is_kept_in_memory() { Some(Self::LIMIT) } else { self.is_above_info.then_some(Self::LEVEL) }
    }
}

/// Tells whether a log4j level, perhaps with appenders after it, leaves out the lines that we read.
pub fn is_above_info(level: &str) -> bool {
    ["WARN", "ERROR", "FATAL", "OFF"].iter().any(|quiet| level.to_uppercase().starts_with(quiet))
}

pub fn parse(file: &[u8]) -> Result<Job> {
    let mut job = Job::default();
    let mut output_scheme = None;
    let mut default_scheme = None;
    let mut master_log = MasterLog::default();
    configuration::parse(&String::from_utf8_lossy(file), |name, value| {
        let words = || Some(value.chars().take(MAX_TEXT).collect());
        match name {
            "mapreduce.job.name" | "mapred.job.name" => job.name = words(),
            "mapreduce.job.user.name" | "user.name" => job.user = words(),
            "mapreduce.job.queuename" | "mapred.job.queue.name" => job.queue = words(),
            "mapreduce.job.reduces" | "mapred.reduce.tasks" => job.reduces = value.parse().ok(),
            "dfs.blocksize" | "dfs.block.size" => job.block_bytes = configuration::bytes(value),
            "dfs.replication" => job.replicas = value.parse().ok(),
            "mapreduce.output.fileoutputformat.outputdir" | "mapred.output.dir" => output_scheme = scheme(value),
            "fs.defaultFS" | "fs.default.name" => default_scheme = scheme(value),
            _ => master_log.set(name, value),
        }
    })?;
    if output_scheme.or(default_scheme).is_some_and(|scheme| !HDFS_SCHEMES.contains(&scheme.as_str())) {
        job.replicas = Some(0);
    }
    job.unsupported = master_log.hiding_setting().map(|name| format!("A job that hides its master's log by {name}"));
    Ok(job)
}

fn scheme(uri: &str) -> Option<String> {
    let (scheme, _) = uri.split_once(":/")?;
    scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()).then(|| scheme.to_ascii_lowercase())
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
