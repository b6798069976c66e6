//! Every read of kernel and user memory. A bad address reads as zero and cannot fault.

#![expect(unsafe_code, reason = "BPF helpers and map values are raw pointers")]

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_get_current_task_btf, bpf_ktime_get_ns};
use aya_ebpf::helpers::{
    bpf_get_current_pid_tgid, bpf_probe_read_kernel, bpf_probe_read_kernel_str_bytes, bpf_probe_read_user,
    bpf_probe_read_user_str_bytes,
};
use aya_ebpf::programs::TracePointContext;
use hadoopwatch_ebpf::{Connection, Offsets, Settings};

const FILE_TYPE: u16 = 0o170_000;
const SOCKET: u16 = 0o140_000;
const REGULAR: u16 = 0o100_000;
const FMODE_READ: u32 = 1;
const FMODE_WRITE: u32 = 2;
const SOCK_STREAM: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

#[unsafe(no_mangle)]
// SAFETY: all zeros is a valid `Settings`, which holds integers only.
static SETTINGS: Settings = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn settings() -> &'static Settings {
    // The loader replaces the zeros, so the compiler must not fold them in.
    core::hint::black_box(&SETTINGS)
}

#[inline(always)]
fn offsets() -> &'static Offsets {
    &settings().offsets
}

#[inline(always)]
fn field<T: Default>(base: u64, offset: u32) -> T {
    // SAFETY: the helper checks the address, and `T` is an integer or an array of them.
    unsafe { bpf_probe_read_kernel(base.wrapping_add(offset.into()) as *const T) }.unwrap_or_default()
}

#[inline(always)]
pub fn user_word(address: u64) -> Option<u64> {
    // SAFETY: the helper checks the address.
    unsafe { bpf_probe_read_user(address as *const u64) }.ok()
}

/// Copies a string and its NUL, and gives its length.
#[inline(always)]
pub fn user_string(address: u64, into: &mut [u8]) -> usize {
    // SAFETY: the helper checks the address and stays within `into`.
    unsafe { bpf_probe_read_user_str_bytes(address as *const u8, into) }.map_or(0, <[u8]>::len)
}

/// The value behind a map lookup.
#[inline(always)]
pub fn entry<T>(pointer: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: our maps are preallocated, so a value's memory stays valid even after its removal.
    // Every value holds integers, so another CPU's write can garble a record but nothing else.
    pointer.map(|pointer| unsafe { &mut *pointer })
}

/// Loads a value where it is used, so that the verifier sees the bound that is then put on it.
#[inline(always)]
pub fn opaque(value: &usize) -> usize {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(value) }
}

/// The first `length` bytes of a map value.
#[inline(always)]
pub fn prefix<T>(value: &T, length: usize) -> &[u8] {
    // SAFETY: the length stays within the value, and the kernel zeroes map values, padding included.
    unsafe { core::slice::from_raw_parts(core::ptr::from_ref(value).cast(), length.min(size_of::<T>())) }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn thread() -> u32 {
    bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
pub fn process() -> u32 {
    (bpf_get_current_pid_tgid() >> 32) as u32
}

/// An IPv4 address in IPv6's form.
#[inline(always)]
pub fn mapped([a, b, c, d]: [u8; 4]) -> [u8; 16] {
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d]
}

/// A syscall tracepoint's context: a word that BPF may not read, the number, then one word a value.
pub trait Syscall {
    fn argument(&self, index: usize) -> u64;
    fn number(&self) -> u32;
    fn result(&self) -> i64;
}

impl Syscall for TracePointContext {
    #[inline(always)]
    fn argument(&self, index: usize) -> u64 {
        // SAFETY: the kernel refuses to attach a program that reads past its tracepoint's fields.
        unsafe { self.as_ptr().cast::<u64>().add(2 + index).read_volatile() }
    }

    #[inline(always)]
    fn number(&self) -> u32 {
        // SAFETY: as above.
        unsafe { self.as_ptr().cast::<u32>().add(2).read_volatile() }
    }

    #[inline(always)]
    fn result(&self) -> i64 {
        self.argument(0) as i64
    }
}

/// The size and the address of the calling process's table of descriptors.
#[inline(always)]
fn descriptors() -> Option<(u32, u64)> {
    let Offsets { task_files, files_fdt, fdtable_max_fds, fdtable_fd, .. } = *offsets();
    if settings().has_typed_task == 0 {
        // SAFETY: the helper takes no arguments.
        let table = field(field(unsafe { bpf_get_current_task() }, task_files), files_fdt);
        return Some((field(table, fdtable_max_fds), field(table, fdtable_fd)));
    }
    // SAFETY: the verifier checks each of these loads against the kernel's types, and makes a bad one read as zero.
    unsafe {
        let follow = |from: *const u8, offset: u32| {
            Some(from.add(offset as usize).cast::<*const u8>().read_volatile()).filter(|to| !to.is_null())
        };
        let table = follow(follow(bpf_get_current_task_btf().cast(), task_files)?, files_fdt)?;
        Some((table.add(fdtable_max_fds as usize).cast::<u32>().read_volatile(), follow(table, fdtable_fd)? as u64))
    }
}

/// The address of a `struct file`.
#[derive(Clone, Copy)]
pub struct File(pub u64);

impl File {
    /// What a descriptor of the calling process refers to.
    #[inline(always)]
    pub fn of(descriptor: u64) -> Option<Self> {
        let ((count, files), descriptor) = (descriptors()?, descriptor as u32);
        if descriptor >= count {
            return None;
        }
        let file = field(files.wrapping_add(u64::from(descriptor) * 8), 0);
        (file != 0).then_some(Self(file))
    }

    #[inline(always)]
    pub fn inode(self) -> Inode {
        Inode(field(self.0, offsets().file_inode))
    }

    #[inline(always)]
    pub fn dentry(self) -> Dentry {
        Dentry(field(self.0, offsets().file_dentry))
    }

    #[inline(always)]
    pub fn position(self) -> u64 {
        field(self.0, offsets().file_pos)
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        field::<u32>(self.0, offsets().file_mode) & FMODE_WRITE != 0
    }

    /// False for O_PATH, which is how the agent itself asks a file's size.
    #[inline(always)]
    pub fn is_read_only(self) -> bool {
        field::<u32>(self.0, offsets().file_mode) & (FMODE_READ | FMODE_WRITE) == FMODE_READ
    }

    /// Of a socket, if it is TCP.
    #[inline(always)]
    pub fn connection(self) -> Option<Connection> {
        let sock = field(field(self.0, offsets().file_private_data), offsets().socket_sk);
        if field::<u16>(sock, offsets().sock_type) != SOCK_STREAM {
            return None;
        }
        let peer = match field(sock, offsets().sock_family) {
            AF_INET => mapped(field(sock, offsets().sock_daddr)),
            AF_INET6 => field(sock, offsets().sock_v6_daddr),
            _ => return None,
        };
        let peer_port = u16::from_be(field(sock, offsets().sock_dport));
        Some(Connection { peer, peer_port, own_port: field(sock, offsets().sock_num) })
    }
}

/// The address of a `struct inode`.
#[derive(Clone, Copy)]
pub struct Inode(pub u64);

impl Inode {
    #[inline(always)]
    pub fn is_regular(self) -> bool {
        field::<u16>(self.0, offsets().inode_mode) & FILE_TYPE == REGULAR
    }

    #[inline(always)]
    pub fn is_socket(self) -> bool {
        field::<u16>(self.0, offsets().inode_mode) & FILE_TYPE == SOCKET
    }
}

/// The address of a `struct dentry`. Its parents lead to the top of its file system whatever is
/// mounted where, which makes a path the same from every mount namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dentry(pub u64);

impl Dentry {
    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(field(self.0, offsets().dentry_parent))
    }

    #[inline(always)]
    pub fn inode(self) -> Inode {
        Inode(field(self.0, offsets().dentry_inode))
    }

    /// Copies the name and its NUL, and gives its length.
    #[inline(always)]
    pub fn name(self, into: &mut [u8]) -> usize {
        let name: u64 = field(self.0, offsets().dentry_name);
        // SAFETY: the helper checks the address and stays within `into`.
        unsafe { bpf_probe_read_kernel_str_bytes(name as *const u8, into) }.map_or(0, <[u8]>::len)
    }

    /// The first and the last eight bytes of the name, as `Rule::matches` wants them.
    #[inline(always)]
    pub fn name_ends(self) -> (u64, u64) {
        let name: u64 = field(self.0, offsets().dentry_name);
        let length: u32 = field(self.0, offsets().dentry_name_len);
        // Short names are stored inside the dentry, which has room for the eight bytes.
        let head: u64 = field(name, 0);
        if length >= 8 {
            return (head, field(name, length - 8));
        }
        let spare = (64 - 8 * length) & 63;
        (head << spare >> spare, head << spare)
    }
}
