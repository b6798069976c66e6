use std::process::Command;

use hadoopwatch_tests::daemons::{binary, eventually};
use hadoopwatch_tests::feeder::{Shuffle, feed};
use serde_json::Value;
use xtask::shell::Run;

use crate::{controller, start_job};

#[test]
fn a_capped_recording_stays_under_its_cap_and_each_segment_has_the_running_job_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recording.jsonl");
    let controller = controller(&format!("--retain 0 --record-mib 1 --record {}", path.display()));
    start_job(&controller);
    let began = jiff::Timestamp::now();
    for number in 0..12 {
        let job = Shuffle { job: format!("job_2_{number:04}"), hosts: 0..22 };
        feed(
            &controller.url(),
            [job.forecast("filler"), (0..22).flat_map(|reducer| job.fetches(reducer)).collect(), job.end()].concat(),
        );
        if number % 2 == 0 {
            eventually("the job to expire", || controller.ask("jobs").len() == 1);
        }
    }
    // What has left the memory is still there for a question about the past.
    eventually("the last job", || {
        controller.ask("jobs").len() == 1 && !controller.ask("jobs --since 1h --job job_2_0011").is_empty()
    });
    let flows = controller.ask("flows");
    // The running job is older than the oldest segment, which has lost the jobs that ran beside it then.
    let refusal = controller.tell(&format!("jobs --at {began}")).stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("has nothing at"), "{refusal:?}");
    assert_eq!(controller.ask("flows --at 0s --job job_1_0001"), flows);

    let segments: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(segments.len(), 4);
    assert!(segments.iter().map(|segment| segment.metadata().unwrap().len()).sum::<u64>() <= 1 << 20);
    for segment in segments {
        let read = |line: &str| {
            Command::new(binary("hadoopwatch"))
                .args(line.split(' '))
                .args(["-o", "json", "--input"])
                .arg(&segment)
                .text()
                .unwrap()
        };
        let alone: Vec<Value> =
            read("flows --job job_1_0001").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(alone, flows, "{segment:?}");
        assert_eq!(read("flows --job job_2_0000"), "");
    }
}
