//! Finds the kernel's fields and functions in its BTF. rustc emits no relocations that would do it for us.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use btf_rs::{Btf, Struct, Type};
use hadoopwatch_ebpf::{ContextOffsets, Offsets};

const VMLINUX: &str = "/sys/kernel/btf/vmlinux";

#[derive(Clone, Copy)]
pub struct Layout {
    pub offsets: Offsets,
    pub cast: Option<Cast>,
    /// What a program on a syscall's tracepoint is handed, if the BTF describes that.
    pub context: Option<ContextOffsets>,
}

/// The BTF ids of `bpf_rdonly_cast`, and of a struct of plain integers to cast to.
#[derive(Clone, Copy)]
pub struct Cast {
    pub function: u32,
    pub plain_type: u32,
}

/// It is read once, since that takes a while and tens of megabytes.
pub fn of_running_kernel() -> Result<Layout> {
    static KNOWN: OnceLock<Layout> = OnceLock::new();
    KNOWN.get().copied().map_or_else(read, Ok).map(|layout| *KNOWN.get_or_init(|| layout))
}

fn read() -> Result<Layout> {
    let btf = Btf::from_file(VMLINUX)
        .with_context(|| format!("cannot read {VMLINUX}; the kernel must be built with CONFIG_DEBUG_INFO_BTF"))?;
    let id = |name: &str| btf.resolve_ids_by_name(name).ok()?.first().copied();
    let cast = id("bpf_rdonly_cast").zip(id("timespec64")).map(|(function, plain_type)| Cast { function, plain_type });
    Ok(Layout { offsets: offsets(&btf)?, cast, context: context(&btf)? })
}

/// `perf_call_bpf_enter` and `perf_call_bpf_exit` in kernel/trace/trace_syscalls.c each have a struct of this name.
fn context(btf: &Btf) -> Result<Option<ContextOffsets>> {
    let at = |field| offset(btf, "syscall_tp_t", field);
    let (Some(number), Some(arguments), Some(result)) = (at("syscall_nr"), at("args"), at("ret")) else {
        return Ok(None);
    };
    ensure!(
        arguments == result,
        "this kernel has a syscall's arguments at byte {arguments} and its result at {result}"
    );
    Ok(Some(ContextOffsets::new(number, arguments)))
}

fn offsets(btf: &Btf) -> Result<Offsets> {
    let at = |owner: &str, field: &str| {
        offset(btf, owner, field).with_context(|| format!("this kernel's struct {owner} has no field {field}"))
    };
    let common = at("sock", "__sk_common")?;
    Ok(Offsets {
        task_files: at("task_struct", "files")?,
        files_fdt: at("files_struct", "fdt")?,
        fdtable_max_fds: at("fdtable", "max_fds")?,
        fdtable_fd: at("fdtable", "fd")?,
        file_inode: at("file", "f_inode")?,
        file_dentry: at("file", "f_path")? + at("path", "dentry")?,
        file_mode: at("file", "f_mode")?,
        file_pos: at("file", "f_pos")?,
        file_private_data: at("file", "private_data")?,
        inode_mode: at("inode", "i_mode")?,
        dentry_parent: at("dentry", "d_parent")?,
        dentry_inode: at("dentry", "d_inode")?,
        dentry_name: at("dentry", "d_name")? + at("qstr", "name")?,
        dentry_name_len: at("dentry", "d_name")? + at("qstr", "len")?,
        socket_sk: at("socket", "sk")?,
        sock_type: at("sock", "sk_type")?,
        sock_family: common + at("sock_common", "skc_family")?,
        sock_dport: common + at("sock_common", "skc_dport")?,
        sock_daddr: common + at("sock_common", "skc_daddr")?,
        sock_v6_daddr: at("sock_common", "skc_v6_daddr").map_or(0, |field| common + field),
        sock_num: common + at("sock_common", "skc_num")?,
        padding: 0,
    })
}

fn offset(btf: &Btf, owner: &str, field: &str) -> Option<u32> {
    btf.resolve_types_by_name(owner).ok()?.iter().find_map(|candidate| match candidate {
        Type::Struct(fields) => offset_within(btf, fields, field),
        _ => None,
    })
}

/// Looks inside anonymous structs and unions too, as C does.
fn offset_within(btf: &Btf, fields: &Struct, wanted: &str) -> Option<u32> {
    fields.members.iter().find_map(|member| {
        let name = btf.resolve_name(member).unwrap_or_default();
        let start = member.bit_offset() / 8;
        match btf.resolve_chained_type(member).ok()? {
            _ if name == wanted => Some(start),
            Type::Struct(inner) | Type::Union(inner) if name.is_empty() => {
                Some(start + offset_within(btf, &inner, wanted)?)
            }
            _ => None,
        }
    })
}
