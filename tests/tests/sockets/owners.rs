//! Each connection is reported under the right user, daemon and application. Bash, under the name `java`, plays the JVMs.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use hadoopwatch_tests::daemons::eventually;
use hadoopwatch_tests::isolation::isolated;
use hadoopwatch_tests::neighbour::{FAR, NEAR};
use rustix::process::Signal;

use crate::{Pair, Rig, await_look, metric, port_of, stop};

const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const NODE_MANAGER: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";
const WORKER: &str = "org.apache.spark.deploy.worker.Worker";
const EXECUTOR: &str = "org.apache.spark.executor.CoarseGrainedExecutorBackend";
const SUBMIT: &str = "org.apache.spark.deploy.SparkSubmit";
/// No account has this id, and it is not a system's.
const PERSON: u32 = 54_321;

/// Connects to `$PORT` on the far host, sends five bytes, and waits for its input to end.
const TALK: &str = r#"exec 3<>"/dev/tcp/$FAR/$PORT"; printf hello >&3; read -r _; true"#;

/// A process that lasts until its input ends, as do those that it starts.
struct Actor(Child);

impl Drop for Actor {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.0.wait();
    }
}

fn java_path(rig: &Rig) -> PathBuf {
    let java = rig.folder.path().join("java");
    if !java.exists() {
        symlink("/bin/bash", &java).unwrap();
    }
    java
}

/// Gives a command that runs a script, with `arguments` on its command line as a JVM would have them.
fn java(rig: &Rig, script: &str, arguments: &str) -> Command {
    let mut command = Command::new(java_path(rig));
    command.args(["-c", script]).args(arguments.split(' ')).current_dir(rig.folder.path());
    command
}

/// Starts a process that talks to a new port of the far host, and returns once that has its bytes.
fn talk(rig: &Rig, command: &mut Command) -> (Actor, u16) {
    let listener = rig.far_listener();
    command.env("FAR", FAR).env("PORT", port_of(&listener).to_string()).env("TALK", TALK);
    let actor = Actor(command.stdin(Stdio::piped()).spawn().unwrap());
    listener.accept().unwrap().0.read_exact(&mut [0; 5]).unwrap();
    (actor, port_of(&listener))
}

/// Gives the user, the daemon and the application of all the sums for a port, with dashes for those that they lack.
#[track_caller]
fn owner(rig: &Rig, port: u16) -> String {
    eventually("the sum", || !rig.sums(port).is_empty());
    let mut owners = Vec::new();
    for sum in rig.sums(port) {
        assert!(sum.daemon.is_none() || sum.client_ports.is_empty());
        owners.push([sum.user, sum.daemon, sum.application].map(|part| part.unwrap_or("-".to_owned())).join(" "));
    }
    owners.dedup();
    owners.join(", ")
}

#[test]
#[ignore = "needs root"]
fn a_daemon_is_known_by_its_account_and_a_job_by_the_daemon_that_started_it() {
    isolated(|| {
        let rig = Rig::new();
        let agent = rig.agent("ebpf");
        let container = "/nm/usercache/me/appcache/application_17_0004/container_17_0004_02_000001/executor.sh";
        let launch = format!(r#"bash -c "$INNER" {container}; true"#);
        let mut task = java(&rig, &launch, NODE_MANAGER);
        task.env("INNER", r#"bash -c "$TALK" application_17_0009; true"#);
        let mut task_as_daemon = java(&rig, &launch, NODE_MANAGER);
        task_as_daemon.env("INNER", format!(r#"./java -c "$TALK" {DATA_NODE}; true"#));
        let launch_executor = format!(r#"./java -c "$INNER" -Dx=app-1-1 {EXECUTOR} --app-id app-2026-0007; true"#);
        let mut python_worker = java(&rig, &launch_executor, WORKER);
        python_worker.env("INNER", r#"bash -c "$TALK"; true"#);
        let mut persons_data_node = java(&rig, TALK, DATA_NODE);
        persons_data_node.uid(PERSON);
        let mut persons_node_manager = java(&rig, &launch, NODE_MANAGER);
        persons_node_manager.env("INNER", TALK).uid(PERSON);

        let cases = [
            (java(&rig, TALK, DATA_NODE), "root DataNode -"),
            (java(&rig, TALK, "org.apache.spark.deploy.master.Master"), "root SparkMaster -"),
            (java(&rig, TALK, &format!("org.apache.hadoop.log.LogLevel {DATA_NODE}")), "root - -"),
            (task, "root - application_17_0004"),
            (task_as_daemon, "root - application_17_0004"),
            (python_worker, "root - app-2026-0007"),
            (persons_data_node, "54321 - -"),
            (persons_node_manager, "54321 - -"),
        ];
        let running = cases.map(|(mut command, expected)| (talk(&rig, &mut command), expected));
        for ((_actor, port), expected) in &running {
            assert_eq!(owner(&rig, *port), *expected);
        }
        stop(agent);
    });
}

#[test]
#[ignore = "needs root"]
fn a_process_that_is_gone_before_the_agent_hears_of_it_still_has_its_owner() {
    isolated(|| {
        let rig = Rig::new();
        let agent = rig.agent("ebpf");
        agent.signal(Signal::STOP);
        let (user, users_port) = talk(&rig, java(&rig, TALK, "org.apache.hadoop.fs.FsShell -put").uid(PERSON));
        drop(user);
        let mut task = java(&rig, r#"bash -c "$INNER" application_17_0004; true"#, NODE_MANAGER);
        task.env("INNER", r#"bash -c 'bash -c "$TALK" </dev/null; true'; touch done; read -r _"#);
        let (_container, tasks_port) = talk(&rig, &mut task);
        eventually("the task's child to exit", || rig.folder.path().join("done").exists());
        agent.signal(Signal::CONT);
        assert_eq!(owner(&rig, users_port), "54321 - -");
        assert_eq!(owner(&rig, tasks_port), "root - application_17_0004");
    });
}

#[test]
#[ignore = "needs root"]
fn a_container_that_has_outlived_its_node_manager_is_known_by_its_pid_file() {
    isolated(|| {
        let rig = Rig::new();
        let mut ports = Vec::new();
        let mut actors = Vec::new();
        for number in [1, 2] {
            let folder = format!("nmPrivate/application_17_000{number}/container_{number}");
            fs::create_dir_all(rig.folder.path().join(&folder)).unwrap();
            let listener = rig.far_listener();
            // Both connect before the agent starts, and send only afterwards.
            let script = format!(
                r#"echo $$ >{folder}/container_{number}.pid
                bash -c 'exec 3<>/dev/tcp/{FAR}/{}; read -r _; printf hello >&3; read -r _'; true"#,
                port_of(&listener)
            );
            actors.push(Actor(java(&rig, &script, "-").stdin(Stdio::piped()).spawn().unwrap()));
            ports.push((port_of(&listener), listener.accept().unwrap()));
        }
        // This file is older than the process that now has its id.
        let stale = rig.folder.path().join("nmPrivate/application_17_0002/container_2/container_2.pid");
        fs::File::open(stale).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let agent = rig.agent("ebpf");
        eventually("the first scan", || metric(&agent, "rescans_total") > 0);
        for actor in &mut actors {
            actor.0.stdin.as_ref().unwrap().write_all(b"go\n").unwrap();
        }
        assert_eq!(owner(&rig, ports[0].0), "root - application_17_0001");
        assert_eq!(owner(&rig, ports[1].0), "root - -");
    });
}

/// Starts a JVM that alone has a listener. The listener is older than the agent, as a daemon's usually is.
fn listening_java(rig: &Rig, listener: &TcpListener, script: &str, class: &str) -> Command {
    let mut command = java(rig, script, class);
    command.stdout(std::os::fd::OwnedFd::from(listener.try_clone().unwrap()));
    command
}

#[test]
#[ignore = "needs root"]
fn an_accepted_connection_belongs_to_the_listeners_process() {
    isolated(|| {
        let rig = Rig::new();
        let listener = TcpListener::bind(("::", 9866)).unwrap();
        let _data_node =
            Actor(listening_java(&rig, &listener, "read -r _; true", DATA_NODE).stdin(Stdio::piped()).spawn().unwrap());
        drop(listener);
        let _agent = rig.agent("ebpf");
        // The kernel takes the bytes although nobody accepts the connection.
        let mut client = rig.far.run(|| TcpStream::connect((NEAR, 9866)).unwrap());
        client.write_all(b"hello").unwrap();
        assert_eq!(owner(&rig, 9866), "root DataNode -");
        rig.expect(9866, 0, 5);
    });
}

#[test]
#[ignore = "needs root"]
fn a_drivers_traffic_is_its_applications_once_its_own_log_names_that() {
    isolated(|| {
        let rig = Rig::new();
        let write_log = |name: &str, owner: u32, port: u16, application: &str| {
            let path = rig.folder.path().join(name);
            let mut log = fs::File::create(&path).unwrap();
            chown(path, Some(owner), None).unwrap();
            let lines = format!(
                "26/01/01 00:00:00 INFO SparkContext: Submitted application: etl\n\
                 26/01/01 00:00:00 INFO Utils: Successfully started service 'sparkDriver' on port {port}.\n\
                 26/01/01 00:00:01 INFO StandaloneSchedulerBackend: Connected to Spark cluster with app ID {application}\n"
            );
            log.write_all(lines.as_bytes()).unwrap();
        };
        let wait_and_talk = format!("read -r _; {TALK}");
        let mut drivers = Vec::new();
        for port in [7077, 7078] {
            let far = rig.far_listener();
            let mut driver = listening_java(&rig, &TcpListener::bind((NEAR, port)).unwrap(), &wait_and_talk, SUBMIT);
            driver.env("FAR", FAR).env("PORT", port_of(&far).to_string()).stdin(Stdio::piped());
            drivers.push((Actor(driver.spawn().unwrap()), far));
        }
        let agent = rig.agent("ebpf");
        for (driver, far) in &drivers {
            driver.0.stdin.as_ref().unwrap().write_all(b"go\n").unwrap();
            far.accept().unwrap().0.read_exact(&mut [0; 5]).unwrap();
        }
        // Another connection shows that reports go out while the drivers' are held back.
        let other = rig.far_listener();
        Pair::to(&other).exchange(1, 1);
        rig.expect(port_of(&other), 1, 1);

        write_log("forged.log", PERSON, 7078, "app-2026-0002");
        write_log("driver.log", 0, 7077, "app-2026-0001");
        assert_eq!(owner(&rig, port_of(&drivers[0].1)), "root - app-2026-0001");
        await_look(&agent);
        stop(agent);
        assert_eq!(owner(&rig, port_of(&drivers[1].1)), "root - -");
    });
}
