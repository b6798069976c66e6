//! One synthetic scenario under the real probes, on each kind of file system.

#![cfg(test)]

use std::fs::File;
use std::time::Duration;

use hadoopwatch_agent::activity::{Source, What};
use hadoopwatch_agent::files::Root;
use hadoopwatch_agent::frameworks::wanted;
use hadoopwatch_agent::probes::Probes;
use hadoopwatch_tests::isolation::{isolated, shell};
use hadoopwatch_tests::synthetic::sink;

/// Each makes `disk/watched`, with a log that is there already.
const MOUNTS: [&str; 5] = [
    "mount -t tmpfs disk disk; prepare disk",
    "truncate -s 32M image; mkfs.ext4 -q image; mount -o loop image disk; prepare disk",
    "truncate -s 300M image; mkfs.xfs -q image; mount -o loop image disk; prepare disk",
    "truncate -s 128M image; mkfs.btrfs -q image; mount -o loop image disk
     btrfs subvolume create disk/watched; prepare disk",
    "mkdir lower upper work; prepare lower; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work disk disk",
];

#[test]
#[ignore = "needs root"]
fn every_file_system_gives_the_same_activity() {
    isolated(|| {
        for mount in MOUNTS {
            let folder = tempfile::tempdir().unwrap();
            let inside = |script: &str| shell(&format!("cd {}; {script}", folder.path().display())).unwrap();
            inside(&format!(
                "prepare() {{ mkdir -p $1/watched/deep; echo x >$1/watched/syslog; }}; mkdir disk; {mount}"
            ));
            // The operator names it through a link.
            inside("ln -s disk/watched link");
            let (mut probes, root) =
                (Probes::attach(&wanted(), 1 << 20, false).unwrap(), Root::open(&folder.path().join("link")).unwrap());
            probes.watch(&root).unwrap();

            inside(
                "cd link; printf y >>syslog; cd deep; echo 0123456789 >file.out; echo x >draft; mv draft file.out.index",
            );
            inside("printf x >disk/syslog; echo x >disk/file.out.index");
            let data = File::open(root.path().join("deep/file.out")).unwrap();
            rustix::fs::sendfile(sink("127.0.0.1").0, data, Some(&mut 2), 5).unwrap();
            let seen = probes.wait(Duration::ZERO).unwrap().into_iter().filter_map(|one| {
                let name = one.place.path().strip_prefix(root.path()).unwrap().display();
                match one.what {
                    What::Sent(sent) => sent.ended.then(|| format!("{name} {}+{}", sent.offset, sent.bytes)),
                    other => Some(format!("{name} {other:?}")),
                }
            });
            let expected = ["syslog Appended", "deep/file.out.index Published", "deep/file.out 2+5"];
            assert_eq!(seen.collect::<Vec<_>>(), expected, "{mount}");
            drop((probes, root));
            inside("umount disk");
        }
    });
}
