//! Lists the TCP sockets of the agent's network namespace through sock_diag, which needs no privilege.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail};
use hadoopwatch_ebpf::sockets::state;
use netlink_packet_core::{
    DoneBuffer, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage, NlasIterator,
    Parseable,
};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, INET_DIAG_INFO, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponseBuffer, InetResponseHeader, SocketId, StateFlags,
};
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::connections::{Ends, Sighting};
use super::counters::Counters;

/// The kernel puts no more than this in one answer (`netlink_recvmsg`, Linux 6.1).
const ANSWER_BYTES: usize = 32 << 10;

pub struct Diag {
    socket: OwnedFd,
    answer: Vec<u8>,
}

impl Diag {
    pub fn open() -> Result<Self> {
        let protocol = Some(netlink::SOCK_DIAG);
        let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)
            .context("cannot open a sock_diag socket; the agent must be allowed AF_NETLINK")?;
        Ok(Self { socket, answer: vec![0; ANSWER_BYTES] })
    }

    /// Gives each listener, and each connection that has finished its handshake.
    pub fn list(&mut self, mut each: impl FnMut(Sighting)) -> Result<()> {
        for family in [AF_INET, AF_INET6] {
            self.ask(family).context("cannot ask sock_diag")?;
            while self.read_answer(&mut each).context("cannot list the TCP sockets")? {}
        }
        Ok(())
    }

    fn ask(&self, family: u8) -> io::Result<()> {
        let request = InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::INFO,
            states: StateFlags::all()
                - (StateFlags::SYN_SENT | StateFlags::SYN_RECV | StateFlags::TIME_WAIT | StateFlags::CLOSE),
            socket_id: if family == AF_INET { SocketId::new_v4() } else { SocketId::new_v6() },
        };
        let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
        message.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        retry_on_intr(|| rustix::net::send(&self.socket, &bytes, SendFlags::empty()))?;
        Ok(())
    }

    /// Tells whether more answers follow.
    fn read_answer(&mut self, each: &mut impl FnMut(Sighting)) -> Result<bool> {
        let (length, _) = retry_on_intr(|| rustix::net::recv(&self.socket, &mut self.answer[..], RecvFlags::empty()))?;
        let mut rest = &self.answer[..length];
        while !rest.is_empty() {
            let message = NetlinkBuffer::new_checked(rest)?;
            if matches!(message.message_type(), NLMSG_DONE | NLMSG_ERROR) {
                // Both begin with zero or a negated errno.
                let code = DoneBuffer::new_checked(message.payload())?.code();
                if code == 0 {
                    return Ok(false);
                }
                let error = io::Error::from_raw_os_error(code.saturating_neg());
                if error.kind() == io::ErrorKind::NotFound {
                    bail!("the kernel has no sock_diag for TCP; load its module with `modprobe tcp_diag`");
                }
                return Err(error.into());
            }
            if let Some(sighting) = sighting(message.payload())? {
                each(sighting);
            }
            rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        }
        Ok(true)
    }
}

/// Gives `None` for the remnant of a closed socket. That has no counters, though it may show the state `FIN_WAIT2`
/// (`inet_twsk_diag_fill`, Linux 6.1).
fn sighting(payload: &[u8]) -> Result<Option<Sighting>> {
    let header = InetResponseHeader::parse(payload)?;
    let id = &header.socket_id;
    // The library's own parser of attributes would copy each of them.
    for attribute in NlasIterator::new(payload.get(size_of::<InetResponseBuffer>()..).unwrap_or_default()) {
        let attribute = attribute?;
        if attribute.kind() != INET_DIAG_INFO {
            continue;
        }
        return Ok(Some(Sighting {
            ends: Ends {
                own: SocketAddr::new(id.source_address.to_canonical(), id.source_port),
                peer: SocketAddr::new(id.destination_address.to_canonical(), id.destination_port),
            },
            cookie: u64::from_ne_bytes(id.cookie),
            inode: header.inode,
            // A socket that is not yet accepted, or no longer open, has no inode and shows as root's (`sock_i_uid`).
            user: (header.inode != 0).then_some(header.uid),
            is_listener: header.state == state::LISTEN,
            counters: Counters::of_tcp_info(attribute.value()).context("the kernel's tcp_info is too short")?,
        }));
    }
    Ok(None)
}
