//! Reads a syscall tracepoint's `format` file, as `f_show` in kernel/trace/trace_events.c writes it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hadoopwatch_ebpf::ContextOffsets;

const NUMBER: &str = "__syscall_nr";
const NUMBER_BYTES: u32 = 4;
const VALUE_BYTES: u32 = 8;

struct Field<'a> {
    /// Its type and its name, as in C.
    declaration: &'a str,
    offset: u32,
    size: u32,
}

pub fn read(path: &Path) -> Result<ContextOffsets> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&text).with_context(|| format!("cannot understand {}", path.display()))
}

/// The values go by their order, since the arguments' names change between releases.
fn parse(text: &str) -> Result<ContextOffsets> {
    let mut fields = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if let Some(rest) = line.trim().strip_prefix("field:") {
            fields.push(field(rest).with_context(|| format!("line {} lacks an offset or a size", index + 1))?);
        }
    }
    let mut fields = fields.into_iter();
    let number = fields.find(|field| field.declaration.split(' ').next_back() == Some(NUMBER));
    let number = number.with_context(|| format!("it has no field {NUMBER}"))?;
    ensure!(number.size == NUMBER_BYTES, "{NUMBER} has {} bytes, and the probes need {NUMBER_BYTES}", number.size);

    // Newer kernels put copies of the caller's strings after the arguments.
    let values: Vec<Field> = fields.take_while(|field| !field.declaration.starts_with("__data_loc")).collect();
    let first = values.first().context("it has neither an argument nor a result")?.offset;
    let mut expected = u64::from(first);
    for Field { declaration, offset, size } in values {
        ensure!(
            u64::from(offset) == expected && size == VALUE_BYTES,
            "`{declaration}` has {size} bytes at {offset}, and the probes need {VALUE_BYTES} at {expected}"
        );
        expected += u64::from(VALUE_BYTES);
    }
    Ok(ContextOffsets::new(number.offset, first))
}

/// `text` is like `size_t count; offset:32; size:8; signed:0;`.
fn field(text: &str) -> Option<Field<'_>> {
    let (declaration, properties) = text.split_once(';')?;
    let property = |name: &str| properties.split(';').find_map(|part| part.trim().strip_prefix(name)?.parse().ok());
    Some(Field { declaration: declaration.trim(), offset: property("offset:")?, size: property("size:")? })
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;

    pub const PLAIN: &str = "\n\tfield:int __syscall_nr;\toffset:8;\tsize:4;\tsigned:1;\n";
    /// Red Hat's kernels from 9.3 on have this, and so have `-rt` kernels up to 6.1 at least.
    pub const LAZY: &str = "\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n\n\
        \tfield:int __syscall_nr;\toffset:12;\tsize:4;\tsigned:1;\n";
    const CALL: [(&str, u32, u32); 3] = [("int fd", 16, 8), ("const char * text", 24, 8), ("size_t length", 32, 8)];

    /// Each value is a declaration, an offset and a size.
    pub fn text(header: &str, values: &[(&str, u32, u32)]) -> String {
        let mut text = "name: sys_enter_example\nID: 7\nformat:\n\
            \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
            \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"
            .to_owned();
        text += header;
        for (declaration, offset, size) in values {
            text += &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:0;\n");
        }
        text + "\nprint fmt: \"field: 0x%08lx\", REC->fd\n"
    }

    #[test]
    fn each_layout_gives_its_own_offsets() {
        assert_eq!(parse(&text(PLAIN, &CALL)).unwrap(), ContextOffsets::new(8, 16));
        assert_eq!(parse(&text(LAZY, &CALL)).unwrap(), ContextOffsets::new(12, 16));
        assert_eq!(parse(&text(LAZY, &[("long ret", 24, 8)])).unwrap(), ContextOffsets::new(12, 24));
    }

    #[test]
    fn a_copy_of_the_callers_string_is_no_argument() {
        let values = [&CALL[..], &[("__data_loc char[] __text_val", 40, 4)]].concat();
        assert_eq!(parse(&text(PLAIN, &values)).unwrap(), ContextOffsets::new(8, 16));
    }

    #[test]
    fn a_format_that_the_probes_would_misread_is_refused_with_its_cause() {
        for (format, cause) in [
            (text("", &CALL), "it has no field __syscall_nr"),
            (text(PLAIN, &[]), "neither an argument nor a result"),
            (text(&PLAIN.replace("size:4", "size:2"), &CALL), "__syscall_nr has 2 bytes"),
            (text(PLAIN, &[("int fd", 12, 4)]), "`int fd` has 4 bytes at 12"),
            (text(PLAIN, &[CALL[0], CALL[2]]), "at 32, and the probes need 8 at 24"),
            (text(PLAIN, &[("int a", u32::MAX, 8), ("int b", 7, 8)]), "`int b` has 8 bytes at 7"),
            (text(PLAIN, &CALL).replace("offset:24", "offset:-24"), "line 9 lacks an offset or a size"),
            (text(PLAIN, &CALL).replace("size:2;", ""), "line 4 lacks an offset or a size"),
        ] {
            let error = parse(&format).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #[test]
        fn a_format_that_is_cut_short_is_refused_or_read_rightly(length in 0..text(LAZY, &CALL).len()) {
            if let Ok(offsets) = parse(&text(LAZY, &CALL)[..length]) {
                prop_assert_eq!(offsets, ContextOffsets::new(12, 16));
            }
        }
    }
}
