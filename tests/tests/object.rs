//! The committed eBPF object must be the one that its sources give.

#![cfg(test)]

use xtask::ebpf;
use xtask::shell::workspace;

#[test]
fn the_object_was_built_from_these_sources() {
    let committed = std::fs::read_to_string(workspace().join(ebpf::STAMP)).unwrap();
    assert_eq!(committed, ebpf::stamp().unwrap(), "run `cargo xtask build-ebpf`");
}
