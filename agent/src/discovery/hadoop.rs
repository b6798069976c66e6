//! Hadoop's folders, from what each daemon was started with, or would be.

use std::path::Path;

use super::daemons::Launch;
use super::install::{Install, Values};
use super::programs::{NAME_NODE, PROGRAMS, Program, SECURE_DATA_NODE, Service};
use super::shell::is_known;
use super::site::Site;
use super::{Findings, Role, accounts};
use crate::hadoop::{MasterLog, is_above_info};

struct Setting {
    service: Service,
    role: Role,
    name: &'static str,
    default: &'static str,
}

const SETTINGS: [Setting; 4] = [
    Setting {
        service: Service::Hdfs,
        role: Role::Blocks,
        name: "dfs.datanode.data.dir",
        default: "${hadoop.tmp.dir}/dfs/data",
    },
    Setting {
        service: Service::Yarn,
        role: Role::LocalFiles,
        name: "yarn.nodemanager.local-dirs",
        default: "${hadoop.tmp.dir}/nm-local-dir",
    },
    Setting {
        service: Service::Yarn,
        role: Role::TaskLogs,
        name: "yarn.nodemanager.log-dirs",
        default: "${yarn.log.dir}/userlogs",
    },
    Setting {
        service: Service::MapReduce,
        role: Role::LocalFiles,
        name: "mapred.local.dir",
        default: "${hadoop.tmp.dir}/mapred/local",
    },
];

/// These settings must let lines at INFO through.
const LEVELS: [&str; 3] = ["hadoop.root.logger", "yarn.app.mapreduce.am.log.level", "mapreduce.map.log.level"];

/// Finds the folders of a daemon that runs.
pub(super) fn find(mut install: Install, program: &Program, launch: &Launch, findings: &mut Findings) {
    // A daemon's environment and options are what its scripts have made, so the scripts are needed only without them.
    if !launch.is_environment_read || !install.properties.contains_key("hadoop.log.dir") {
        install.environment = after_scripts(&install, program.service, findings);
    }
    add_folders(install, program, launch, findings);
}

/// Finds the folders of the daemons that the configuration could start. Those named in `running` have been asked.
pub(super) fn foresee(install: &Install, running: &[&str], findings: &mut Findings) {
    let has_trackers = Site::of(install, Service::MapReduce, findings).get("mapred.job.tracker").is_some()
        && !Site::of(install, Service::Yarn, findings).has_any("yarn.");
    let scheduler = if has_trackers { Service::MapReduce } else { Service::Yarn };
    for program in &PROGRAMS {
        let is_configured = program.service == Service::Hdfs || program.service == scheduler;
        if !is_configured || program.is_task || program.class == SECURE_DATA_NODE || running.contains(&program.name) {
            continue;
        }
        let mut install = as_likely_user(install, program, findings);
        install.environment = after_scripts(&install, program.service, findings);
        add_folders(install, program, &Launch::default(), findings);
    }
}

/// Gives the user that the scripts name for a daemon.
pub(super) fn named_user(install: &Install, program: &Program) -> Option<String> {
    let environment = after_scripts(install, program.service, &mut Findings::default());
    let secure_user = if program.name == "DataNode" { secure_data_node_user(&environment) } else { None };
    secure_user.or(variable(&environment, &program.user_variable())).filter(|name| is_known(name))
}

/// A secure DataNode starts as root and becomes this user. The second name is Hadoop 2's.
fn secure_data_node_user(environment: &Values) -> Option<String> {
    variable(environment, "HDFS_DATANODE_SECURE_USER").or(variable(environment, "HADOOP_SECURE_DN_USER"))
}

fn variable(environment: &Values, name: &str) -> Option<String> {
    environment.get(name).filter(|value| !value.is_empty()).cloned()
}

/// Each launcher sources the common script and then its own (hadoop-config.sh and yarn-config.sh, Hadoop 3).
fn after_scripts(install: &Install, service: Service, findings: &mut Findings) -> Values {
    let mut guesses = install.guess_home("HADOOP_HOME", &["etc/hadoop", "conf"]);
    if let Some(home) = install.properties.get("hadoop.home.dir") {
        guesses.insert("HADOOP_HOME".to_owned(), home.clone());
    }
    if let Some(home) = guesses.get("HADOOP_HOME").cloned() {
        guesses.extend(["HADOOP_PREFIX", "HADOOP_YARN_HOME"].map(|name| (name.to_owned(), home.clone())));
    }
    guesses.extend(install.conf.iter().map(|conf| ("HADOOP_CONF_DIR".to_owned(), conf.display().to_string())));
    install.source(&["hadoop-env.sh", &format!("{}-env.sh", service.command())], guesses, findings)
}

fn log_folder(environment: &Values, program: &Program) -> Option<String> {
    let own = if program.service == Service::Yarn {
        variable(environment, "YARN_LOG_DIR")
    } else if program.name == "DataNode" && secure_data_node_user(environment).is_some() {
        variable(environment, "HADOOP_SECURE_LOG_DIR").or(variable(environment, "HADOOP_SECURE_DN_LOG_DIR"))
    } else {
        None
    };
    own.or(variable(environment, "HADOOP_LOG_DIR")).or_else(|| Some(variable(environment, "HADOOP_HOME")? + "/logs"))
}

/// Decides who would run a daemon, since folders like Ambari's `/var/log/hadoop/$USER` depend on that.
fn as_likely_user(install: &Install, program: &Program, findings: &mut Findings) -> Install {
    if let Some(name) = named_user(install, program) {
        return install.as_user(&name);
    }
    let usual_name = program.service.command();
    let as_usual = install.as_user(usual_name);
    let logs = |install| log_folder(&after_scripts(install, program.service, &mut Findings::default()), program);
    if let Some(usual_logs) = logs(&as_usual)
        && let Some(owners_logs) = logs(install)
        && usual_logs != owners_logs
    {
        if Path::new(&usual_logs).is_dir() {
            return as_usual;
        }
        if Path::new(&owners_logs).is_dir() {
            return install.clone();
        }
        findings.advice.insert(format!(
            "HADOOP_LOG_DIR depends on who runs the {}: if one is to run here, set {} in hadoop-env.sh",
            program.name,
            program.user_variable()
        ));
    }
    // Packages give the configuration to root, and make an account for each service.
    if install.user == Some(0) && accounts::named(usual_name).is_some() { as_usual } else { install.clone() }
}

fn add_folders(mut install: Install, program: &Program, launch: &Launch, findings: &mut Findings) {
    imply_properties(&mut install, program);
    let mut site = Site::of(&install, program.service, findings);
    for (name, value) in &launch.overrides {
        site.replace(name, value);
    }

    for name in ["hadoop.log.dir", "yarn.log.dir"] {
        if let Some(folder) = install.properties.get(name) {
            findings.add(&install, Role::DaemonLogs, "hadoop.log.dir", folder);
        }
    }
    if !install.properties.contains_key("hadoop.log.dir") {
        findings.lack(&install, "cannot tell where Hadoop's daemons log: set HADOOP_LOG_DIR in hadoop-env.sh");
    }
    for setting in &SETTINGS {
        if setting.service == program.service && program.roles.contains(&setting.role) {
            add_setting(setting, &install, &site, launch, findings);
        }
    }
    advise(&install, program, &site, findings);
}

/// Sets the system properties that the launcher and the JVM would set, where no running daemon has shown them.
fn imply_properties(install: &mut Install, program: &Program) {
    let account = install.user.and_then(accounts::with_id);
    let logs = install.properties.get("hadoop.log.dir").cloned().or(log_folder(&install.environment, program));
    let mut implied = vec![
        ("user.name", install.user_name()),
        ("user.home", account.map(|account| account.home)),
        ("hadoop.home.dir", variable(&install.environment, "HADOOP_HOME")),
        ("hadoop.log.dir", logs.clone()),
    ];
    if program.service == Service::Yarn {
        implied.push(("yarn.log.dir", logs));
    }
    for (name, value) in implied {
        if let Some(value) = value {
            install.properties.entry(name.to_owned()).or_insert(value);
        }
    }
}

fn add_setting(setting: &Setting, install: &Install, site: &Site, launch: &Launch, findings: &mut Findings) {
    let Setting { role, name, default, .. } = *setting;
    if let Some(list) = site.get(name) {
        return findings.add(install, role, name, &site.expand(list, install));
    }
    // The default holds only if we have read all that the daemon reads, or if its folder is there to show it.
    let default = site.expand(default, install);
    let is_all_read = !site.is_partial && !launch.is_conf_guessed;
    if is_all_read || Path::new(&default).is_dir() {
        findings.add(install, role, name, &default);
    } else if launch.is_conf_guessed {
        let remedy = "give the daemon's own configuration to --hadoop-conf, or its folders to --watch, with --discover";
        findings.lack(install, &format!("cannot read the daemon's own settings, so {name} is not known: {remedy}"));
    }
}

fn advise(install: &Install, program: &Program, site: &Site, findings: &mut Findings) {
    let jobs_site = Site::of(install, Service::MapReduce, findings);
    let mut master_log = MasterLog::default();
    for (name, value) in jobs_site.expanded(install) {
        master_log.set(&name, &value);
    }
    if master_log.is_kept_in_memory() {
        let (limit, backups) = (MasterLog::LIMIT, MasterLog::BACKUPS);
        findings
            .advice
            .insert(format!("{limit} hides each job's placements until its end: set {backups} to 1 or more"));
    }
    for name in LEVELS {
        let level = install.properties.get(name).map(String::as_str).or(site.get(name)).or(jobs_site.get(name));
        if let Some(level) = level
            && is_above_info(level)
        {
            findings.advice.insert(format!("{name} is {level:?}, which hides the lines that we read: make it INFO"));
        }
    }
    if install.daemon.is_some() && program.class == NAME_NODE {
        let options = name_node_options(site, install);
        findings.advice.insert(format!("to forecast imports block by block, give one agent {options}"));
    }
}

/// Gives the options with which an agent can ask each of the cluster's NameNodes.
fn name_node_options(site: &Site, install: &Install) -> String {
    let get = |name: &str| site.get(name).map(|value| site.expand(value, install));
    let is = |name: &str, word: &str| get(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
    let (scheme, port) = if is("dfs.http.policy", "HTTPS_ONLY") { ("https", 9871) } else { ("http", 9870) };
    let key = format!("dfs.namenode.{scheme}-address");

    let mut addresses = Vec::new();
    let services = get("dfs.internal.nameservices").or(get("dfs.nameservices")).unwrap_or_default();
    for service in services.split(',').map(str::trim) {
        match get(&format!("dfs.ha.namenodes.{service}")) {
            Some(ids) => {
                addresses.extend(ids.split(',').filter_map(|id| get(&format!("{key}.{service}.{}", id.trim()))));
            }
            None => addresses.extend(get(&format!("{key}.{service}"))),
        }
    }
    if addresses.is_empty() {
        addresses.push(get(&key).unwrap_or(format!("localhost:{port}")));
    }
    let mut options: Vec<String> = addresses.iter().map(|address| format!("--namenode {scheme}://{address}")).collect();
    if is("hadoop.security.authentication", "kerberos") {
        options.push("--namenode-keytab FILE".to_owned());
    }
    options.join(" ")
}

#[cfg(test)]
mod tests {
    use super::super::install::Framework;
    use super::*;

    fn options(settings: &str) -> String {
        let conf = tempfile::tempdir().unwrap();
        std::fs::write(conf.path().join("core-site.xml"), "<configuration/>").unwrap();
        let install = Install::at(Framework::Hadoop, conf.path());
        let mut site = Site::of(&install, Service::Hdfs, &mut Findings::default());
        for (name, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
            site.replace(name, value);
        }
        name_node_options(&site, &install)
    }

    #[test]
    fn the_advice_names_every_name_node_as_it_can_be_reached() {
        assert_eq!(options(""), "--namenode http://localhost:9870");
        let secure = "dfs.http.policy=https_only hadoop.security.authentication=kerberos
            dfs.namenode.http-address=m:1 dfs.namenode.https-address=m:2";
        assert_eq!(options(secure), "--namenode https://m:2 --namenode-keytab FILE");
        let federated = "dfs.nameservices=a,b dfs.ha.namenodes.a=x,y dfs.namenode.http-address.a.x=x:1
            dfs.namenode.http-address.a.y=y:1 dfs.namenode.http-address.b=z:1";
        assert_eq!(options(federated), "--namenode http://x:1 --namenode http://y:1 --namenode http://z:1");
    }
}
