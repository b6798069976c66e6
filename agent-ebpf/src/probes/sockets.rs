//! Reports the beginning and the end of each TCP connection in the agent's network namespace. Nothing runs per packet.
//!
//! | Program | Hook | Gives |
//! |---|---|---|
//! | `socket_changed` | the raw tracepoint `inet_sock_set_state` | a `Record`, in a ring buffer |
//! | `socket_backstop` | the same, attached after it | the `Record`, if the kernel has passed over `socket_changed` |
//! | `socket_held` | the iterator `task_file`, when the agent reads it | a `Held` for each open socket |

use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, LruHashMap, PerCpuArray, RingBuf};
use hadoopwatch_ebpf::sockets::{Change, Held, Offsets, Process, Record, WAKE_EVERY_SECONDS, state};
use zerocopy::FromZeros;

use crate::kernel::{self, field, settings, socket_settings};
use crate::objects::{AF_INET, AF_INET6, File, SOCK_STREAM};
use crate::report::{FORCE_WAKEUP, NO_WAKEUP, RING_BYTES, UNREAD_BYTES};
use crate::tasks::Task;

const IPPROTO_TCP: u16 = 6;
/// `tcp_fin` sets this bit of `sk_flags` before it changes the state (net/ipv4/tcp_input.c, Linux 6.1).
const SOCK_DONE: u64 = 1 << 1;

/// The agent chooses the sizes of all but the last of these.
#[map]
static SOCKET_RECORDS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// The process behind each handshake that is under way, by the address of its socket.
#[map]
static CONNECTING: LruHashMap<u64, Process> = LruHashMap::with_max_entries(1, 0);

/// The sockets whose change `socket_changed` has taken, until `socket_backstop` runs. No entry may be evicted.
#[map]
static TAKEN: HashMap<u64, u8> = HashMap::with_max_entries(1, 0);

/// When the agent was last woken for each process, by its incarnation.
#[map]
static WOKEN_FOR: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1, 0);

#[map]
static SOCKETS_DROPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
fn offsets() -> &'static Offsets {
    &socket_settings().offsets
}

#[inline(always)]
pub fn changed(sock: u64, old_state: u8, new_state: u8) {
    if is_of_interest(sock, new_state) && TAKEN.insert(sock, 0, 0).is_ok() {
        follow(sock, old_state, new_state);
    }
}

/// The kernel passes over a program that is already running on the processor, as when that run has been interrupted
/// (`__bpf_trace_run`, Linux 6.1). A busy host would so lose a change every few minutes. This second program takes those.
///
/// A tracepoint calls its programs in the order of their attachment, and one socket has one change at a time.
#[inline(always)]
pub fn backstop(sock: u64, old_state: u8, new_state: u8) {
    if !is_of_interest(sock, new_state) {
        return;
    }
    if TAKEN.get_ptr(sock).is_some() {
        let _ = TAKEN.remove(sock);
    } else {
        follow(sock, old_state, new_state);
    }
}

#[inline(always)]
fn is_of_interest(sock: u64, new_state: u8) -> bool {
    matches!(new_state, state::SYN_SENT | state::LISTEN | state::ESTABLISHED | state::CLOSE) && is_ours(sock)
}

/// Only the changes to `SYN_SENT` and `LISTEN` surely happen in the owner's own call. At the first, the socket has no
/// port yet (`tcp_v4_connect`, Linux 6.1), so the process is kept until the handshake ends.
#[inline(always)]
fn follow(sock: u64, old_state: u8, new_state: u8) {
    let mut process = Process::default();
    if matches!(new_state, state::SYN_SENT | state::LISTEN) {
        Task(kernel::task()).describe(&mut process);
    }
    let change = match (old_state, new_state) {
        (_, state::SYN_SENT) => {
            let _ = CONNECTING.insert(sock, process, 0);
            return;
        }
        (_, state::LISTEN) => Change::Listening,
        (state::SYN_SENT, _) => {
            if let Some(connecting) = kernel::entry(CONNECTING.get_ptr_mut(sock)) {
                process = *connecting;
            }
            let _ = CONNECTING.remove(sock);
            if new_state == state::CLOSE {
                return;
            }
            Change::Connected
        }
        (_, state::ESTABLISHED) => Change::Accepted,
        (state::SYN_RECV | state::LISTEN | state::CLOSE, _) => return,
        _ => Change::Closed,
    };
    report(sock, change, old_state, &process);
}

/// Gives the holder of a file, if that file is one of our sockets.
#[inline(always)]
pub fn held(task: Task, file: File) -> Option<Held> {
    let inode = file.inode();
    if !inode.is_socket() || !is_ours(file.sock()) {
        return None;
    }
    let mut held = Held { inode: field(inode.0, offsets().inode_ino), process: Process::default() };
    task.describe(&mut held.process);
    Some(held)
}

/// SCTP and MPTCP have this tracepoint too. An MPTCP connection is counted by its subflows, which are TCP.
#[inline(always)]
fn is_ours(sock: u64) -> bool {
    field::<u32>(field(sock, offsets().sock_net), offsets().net_inum) == socket_settings().network
        && field::<u16>(sock, offsets().sock_protocol) == IPPROTO_TCP
        && field::<u16>(sock, settings().offsets.sock_type) == SOCK_STREAM
        && matches!(field(sock, settings().offsets.sock_family), AF_INET | AF_INET6)
}

/// A record waits for the agent's next look, unless the agent must ask /proc about its process while that still runs.
///
/// It is written in the ring itself, since the stack has no room for it.
#[inline(always)]
fn report(sock: u64, change: Change, old_state: u8, process: &Process) {
    let Some(mut place) = SOCKET_RECORDS.reserve::<Record>(0) else {
        if let Some(dropped) = kernel::entry(SOCKETS_DROPPED.get_ptr_mut(0)) {
            *dropped += 1;
        }
        return;
    };
    let record = place.write(Record::new_zeroed());
    record.change = change;
    record.old_state = old_state;
    record.process = *process;
    record.time_ns = kernel::now_ns();
    record.user = field(sock, offsets().sock_uid);
    read_addresses(sock, record);
    read_counters(sock, record);
    let is_filling = SOCKET_RECORDS.query(UNREAD_BYTES) >= SOCKET_RECORDS.query(RING_BYTES) / 4;
    let flags = if is_news(process, record.time_ns) || is_filling { FORCE_WAKEUP } else { NO_WAKEUP };
    place.submit(flags);
}

#[inline(always)]
fn read_addresses(sock: u64, record: &mut Record) {
    const MAPPED: u32 = 0xffff_u32.to_be();
    let common = &settings().offsets;
    if field::<u16>(sock, common.sock_family) == AF_INET {
        record.own = [0, 0, MAPPED, field(sock, offsets().sock_saddr)];
        record.peer = [0, 0, MAPPED, field(sock, common.sock_daddr)];
    } else {
        record.own = field(sock, offsets().sock_v6_saddr);
        record.peer = field(sock, common.sock_v6_daddr);
    }
    // `tcp_set_state` gives the port back, which clears `skc_num`, before it reaches the tracepoint (Linux 6.1).
    record.own_port = u16::from_be(field(sock, offsets().inet_sport));
    record.peer_port = u16::from_be(field(sock, common.sock_dport));
}

#[inline(always)]
fn read_counters(sock: u64, record: &mut Record) {
    let next: u32 = field(sock, offsets().tcp_snd_nxt);
    record.has_peers_fin = u8::from(field::<u64>(sock, offsets().sock_flags) & SOCK_DONE != 0);
    record.has_sent_all = u8::from(next == field::<u32>(sock, offsets().tcp_write_seq));
    record.acknowledged = field(sock, offsets().tcp_bytes_acked);
    record.received = field(sock, offsets().tcp_bytes_received);
    record.unacknowledged = next.wrapping_sub(field(sock, offsets().tcp_snd_una));
    record.segments = field(sock, offsets().tcp_data_segs_out);
    record.retransmitted = field(sock, offsets().tcp_total_retrans);
    // The kernel keeps eight times the value, which `tcp_get_info` shifts in the same way.
    record.rtt_us = field::<u32>(sock, offsets().tcp_srtt_us) >> 3;
}

#[inline(always)]
fn is_news(process: &Process, now_ns: u64) -> bool {
    if process.ids[0] == 0 {
        return false;
    }
    if let Some(woken_ns) = kernel::entry(WOKEN_FOR.get_ptr_mut(process.incarnation))
        && now_ns < *woken_ns + WAKE_EVERY_SECONDS * 1_000_000_000
    {
        return false;
    }
    let _ = WOKEN_FOR.insert(process.incarnation, now_ns, 0);
    true
}
