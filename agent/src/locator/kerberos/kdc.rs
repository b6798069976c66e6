//! The two exchanges with a KDC (RFC 4120, sections 3.1 and 3.3), over TCP.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use picky_krb::constants::key_usages::{AS_REP_ENC, TGS_REP_ENC_SESSION_KEY};

use super::messages::{self, Reply};
use super::ticket::{Credential, Key, Principal, USABLE};

const PORT: u16 = 88;
const PATIENCE: Duration = Duration::from_secs(3);
/// Active Directory's tickets list their owner's groups, and reach 64 KiB.
const MAX_REPLY_BYTES: u32 = 1 << 20;

/// The KDCs of one realm, each as `HOST` or `HOST:PORT`. They are tried in order.
pub struct Kdcs(pub Vec<String>);

impl Kdcs {
    /// Gets a ticket-granting ticket with the client's own key.
    pub fn log_in(&self, client: &Principal, key: &Key) -> Result<Credential> {
        let nonce = nonce()?;
        let reply = self.ask(&messages::login_request(client, key, nonce)?)?;
        accept(&reply, key, AS_REP_ENC, nonce)
    }

    pub fn ticket_for(&self, service: &Principal, granting: &Credential) -> Result<Credential> {
        let nonce = nonce()?;
        let reply = self.ask(&messages::ticket_request(service, granting, nonce)?)?;
        accept(&reply, &granting.key, TGS_REP_ENC_SESSION_KEY, nonce)
    }

    fn ask(&self, request: &[u8]) -> Result<Vec<u8>> {
        let mut failures = Vec::new();
        for kdc in &self.0 {
            match exchange(kdc, request) {
                Ok(reply) => return Ok(reply),
                Err(error) => failures.push(format!("{kdc}: {error:#}")),
            }
        }
        bail!("no KDC answers over TCP ({}): check krb5.conf, or give --namenode-kdc", failures.join("; "))
    }
}

/// Some KDCs read the field as signed, so its top bit is clear.
fn nonce() -> Result<u32> {
    Ok(getrandom::u32().map_err(|error| anyhow!("the system gives no random number: {error}"))? >> 1)
}

fn accept(reply: &[u8], key: &Key, usage: i32, nonce: u32) -> Result<Credential> {
    match messages::read_reply(reply, key, usage, nonce)? {
        Reply::Granted(credential) => Ok(*credential),
        Reply::Refused(code) => bail!("{} (Kerberos error {code})", explain(code)),
    }
}

/// The codes are those of RFC 4120, section 7.5.9.
fn explain(code: u32) -> String {
    let words = match code {
        1 | 18 => "the principal is expired, disabled or locked out: have the KDC's administrator restore it",
        6 => "the KDC does not know this principal: check the keytab, and --namenode-principal",
        7 => "the KDC does not know this service: give --namenode the host name of the NameNode's HTTP principal",
        14 => return format!("the KDC allows no key of the kind {USABLE} here: give the principal one"),
        23 => "the principal's key has expired: export a new keytab",
        24 | 25 | 31 => {
            "the KDC does not accept our key, which may have been changed: export the keytab or kinit again"
        }
        32 => "the ticket-granting ticket has expired: run kinit again, or give --namenode-keytab",
        33 | 37 => "this host's clock is too far from the KDC's: set it",
        68 => "that KDC is another realm's: check krb5.conf, or --namenode-kdc",
        _ => "the KDC refuses, and its log says why",
    };
    words.to_owned()
}

/// Each message follows four bytes of length (RFC 4120, section 7.2.2).
fn exchange(kdc: &str, request: &[u8]) -> Result<Vec<u8>> {
    let mut socket = connect(kdc)?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.write_all(&[&u32::try_from(request.len())?.to_be_bytes(), request].concat())?;
    let mut socket = Hurried { socket, deadline: Instant::now() + PATIENCE };
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    ensure!(length <= MAX_REPLY_BYTES, "it does not speak Kerberos");
    let mut reply = vec![0; length as usize];
    socket.read_exact(&mut reply)?;
    Ok(reply)
}

/// A socket's own timeout is for each read, so a reply that trickles in could take any time.
struct Hurried {
    socket: TcpStream,
    deadline: Instant,
}

impl Read for Hurried {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(buffer)
    }
}

fn connect(kdc: &str) -> Result<TcpStream> {
    // Heimdal's krb5.conf may name the transport.
    let kdc = kdc.strip_prefix("tcp/").unwrap_or(kdc);
    let without_port = |_| (kdc.trim_matches(['[', ']']), PORT).to_socket_addrs();
    let addresses: Vec<SocketAddr> = kdc.to_socket_addrs().or_else(without_port)?.collect();
    let mut outcome = None;
    for address in addresses {
        if outcome.insert(TcpStream::connect_timeout(&address, PATIENCE)).is_ok() {
            break;
        }
    }
    Ok(outcome.context("it has no address")??)
}
