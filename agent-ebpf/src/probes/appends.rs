//! Reports the writes to a log that can hold a fact. Waking the agent costs the writer far more than this look.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::TracePointContext;
use hadoopwatch_ebpf::Kind;

use crate::calls::{self, Call, Verb};
use crate::kernel::{self, Syscall, settings};
use crate::objects::File;
use crate::report;
use crate::threads::{self, APPENDING};
use crate::watched::{self, Verdict};

/// A longer write is reported unseen.
const WORDS: usize = 128;

/// Scratch space. No part of a line leaves the kernel this way.
#[map]
static LINE: PerCpuArray<[u32; WORDS]> = PerCpuArray::with_max_entries(1, 0);

/// `text` is the address and the length of what is written, if that is in one piece.
#[inline(always)]
pub fn begin(context: &TracePointContext, file: File, verdict: &mut Verdict, text: Option<(u64, u64)>) {
    threads::take(APPENDING);
    let sight = text.map_or(Sight::Unfinished, |(address, length)| look(address, length));
    // A cue can lie across two writes, so the one that ends a line is reported if the one before it did not.
    let was_mid_line = verdict.is_mid_line != 0;
    verdict.is_mid_line = matches!(sight, Sight::Unfinished).into();
    if matches!(sight, Sight::Dull) && !was_mid_line {
        return;
    }
    let descriptor = u16::try_from(context.argument(0) + 1).ok().filter(|bits| *bits <= APPENDING);
    if !descriptor.is_some_and(threads::set) {
        calls::remember(context, Call::on(Verb::Append, file));
    }
}

/// At the exit of a write that is to be reported, when its bytes can be read.
#[inline(always)]
pub fn end(file: File) {
    let Some(verdict) = watched::known(file.inode()) else { return };
    if verdict.signalled == 0 {
        // Set before the record goes out, or the agent's read could be overwritten by it.
        verdict.signalled = 1;
        if !report::file(Kind::Appended, file.dentry()) {
            verdict.signalled = 0;
        }
    }
}

#[repr(u32)]
enum Sight {
    /// Whole lines with no cue.
    Dull,
    Cued,
    /// It ends within a line, or could not be looked at.
    Unfinished,
}

#[inline(never)]
fn look(address: u64, length: u64) -> Sight {
    let Some(line) = kernel::entry(LINE.get_ptr_mut(0)) else { return Sight::Unfinished };
    if kernel::user_words(address, length as usize, line) != Some(b'\n') {
        return Sight::Unfinished;
    }
    let words = kernel::opaque(&(length as usize)).div_ceil(size_of::<u32>());
    if settings().cues.may_be_in(line.iter().copied().take(words)) { Sight::Cued } else { Sight::Dull }
}
