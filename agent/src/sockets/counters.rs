//! What a connection has carried, from the kernel's counters.
//!
//! `bytes_acked` and `bytes_received` advance with the sequence numbers (`tcp_snd_una_update` and `tcp_rcv_nxt_update` in
//! net/ipv4/tcp_input.c, Linux 6.1). So a retransmitted byte counts once, and a FIN counts as a byte. `bytes_sent` is of
//! no use here, since it counts a segment again if the host's own queue has dropped it (`__tcp_transmit_skb`).

use hadoopwatch_ebpf::sockets::{Record, state};

/// The totals of one connection, or the difference between two of those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub sent: u64,
    pub received: u64,
    /// The kernel's two counts of segments wrap around.
    pub segments: u32,
    pub retransmitted: u32,
    /// The smoothed round trip at the time.
    pub rtt_us: u32,
}

impl Counters {
    /// Reads a change of state. What was still unacknowledged at a reset has been sent all the same.
    pub fn of_record(record: &Record) -> Self {
        let has_queued_fin =
            matches!(record.old_state, state::FIN_WAIT1 | state::FIN_WAIT2 | state::CLOSING | state::LAST_ACK);
        let has_sent_fin = has_queued_fin && record.has_sent_all != 0;
        let sent = record.acknowledged.saturating_add(record.unacknowledged.into());
        Self {
            sent: sent.saturating_sub(has_sent_fin.into()),
            received: record.received.saturating_sub(record.has_peers_fin.into()),
            segments: record.segments,
            retransmitted: record.retransmitted,
            rtt_us: record.rtt_us,
        }
    }

    /// Reads the state and the `struct tcp_info` of an open connection. Bytes that are in flight count at a later look.
    ///
    /// The offsets are those of include/uapi/linux/tcp.h since Linux 4.6. That struct only ever grows at its end.
    pub fn of_tcp_info(info: &[u8]) -> Option<Self> {
        const RTT: usize = 68;
        const TOTAL_RETRANS: usize = 100;
        const BYTES_ACKED: usize = 120;
        const BYTES_RECEIVED: usize = 128;
        const DATA_SEGS_OUT: usize = 156;
        let word = |at: usize| Some(u32::from_ne_bytes(*info.get(at..)?.first_chunk()?));
        let long = |at: usize| Some(u64::from_ne_bytes(*info.get(at..)?.first_chunk()?));

        let tcp_state = *info.first()?;
        let is_own_fin_acknowledged = tcp_state == state::FIN_WAIT2;
        let has_peers_fin = matches!(tcp_state, state::CLOSE_WAIT | state::LAST_ACK | state::CLOSING);
        // A socket that has closed during the dump no longer shows which of its bytes were FINs.
        let is_closed = tcp_state == state::CLOSE;
        Some(Self {
            sent: long(BYTES_ACKED)?.saturating_sub((is_own_fin_acknowledged || is_closed).into()),
            received: long(BYTES_RECEIVED)?.saturating_sub((has_peers_fin || is_closed).into()),
            segments: word(DATA_SEGS_OUT)?,
            retransmitted: word(TOTAL_RETRANS)?,
            rtt_us: word(RTT)?,
        })
    }

    /// A client counts its SYN as a byte. A server's socket is made after the handshake (`tcp_create_openreq_child`).
    pub fn without_syn(self, is_server: bool) -> Self {
        Self { sent: self.sent.saturating_sub((!is_server).into()), ..self }
    }

    /// Moves on to later totals, and gives what has been added. No total ever goes back.
    pub fn advance_to(&mut self, later: Self) -> Self {
        let segments = wrapped_gain(self.segments, later.segments);
        let retransmitted = wrapped_gain(self.retransmitted, later.retransmitted);
        let gain = Self {
            sent: later.sent.saturating_sub(self.sent),
            received: later.received.saturating_sub(self.received),
            segments,
            // The kernel also counts a SYN or a FIN that it has sent again, and those are no segments of data.
            retransmitted: retransmitted.min(segments),
            rtt_us: later.rtt_us,
        };
        self.sent += gain.sent;
        self.received += gain.received;
        self.segments = self.segments.wrapping_add(segments);
        self.retransmitted = self.retransmitted.wrapping_add(retransmitted);
        gain
    }

    pub fn has_payload(&self) -> bool {
        self.sent > 0 || self.received > 0
    }
}

fn wrapped_gain(earlier: u32, later: u32) -> u32 {
    later.wrapping_sub(earlier).cast_signed().max(0).cast_unsigned()
}
