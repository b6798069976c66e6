//! libFuzzer around the target that `HADOOPWATCH_FUZZ_TARGET` names. It first writes its seeds to the present folder.

#![no_main]
#![expect(clippy::expect_used, reason = "there is no way to return an error")]

use std::sync::LazyLock;

use hadoopwatch_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("HADOOPWATCH_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("HADOOPWATCH_FUZZ_TARGET names no target")
});

fn sow() {
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("seed-{number}"), seed).expect("cannot write a seed");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| (TARGET.run)(input));
