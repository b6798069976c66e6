//! Has the kernel refuse some calls to the calling thread and to all that it starts, as a service's sandbox does.

use std::ffi::{c_int, c_ulong};

use rustix::io::Errno;

/// A condition on a call.
pub enum When {
    NumberIsAtLeast(u32),
    NumberIs(u32),
    /// This compares the low half of an argument.
    ArgumentIs {
        index: u32,
        value: u32,
    },
}

/// `struct sock_filter`.
#[repr(C)]
struct Instruction {
    code: u16,
    skip_if_true: u8,
    skip_if_false: u8,
    value: u32,
}

/// `struct sock_fprog`.
#[repr(C)]
struct Filter {
    length: u16,
    instructions: *const Instruction,
}

const LOAD_WORD: u16 = 0x20;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
const FAIL_WITH: u32 = 0x0005_0000;
const ALLOW: u32 = 0x7fff_0000;
const SET_SECCOMP: c_int = 22;
const MODE_FILTER: c_ulong = 2;
/// These are offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARGUMENTS: u32 = 16;

/// Makes each call that meets all the conditions fail with an error.
#[expect(unsafe_code, reason = "a seccomp filter is set by a raw kernel call")]
pub fn refuse(conditions: &[When], error: Errno) {
    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }
    let plain = |code, value| Instruction { code, skip_if_true: 0, skip_if_false: 0, value };
    let mut instructions = Vec::new();
    for (at, condition) in conditions.iter().enumerate() {
        let (offset, jump, value) = match *condition {
            When::NumberIsAtLeast(number) => (NUMBER, JUMP_IF_AT_LEAST, number),
            When::NumberIs(number) => (NUMBER, JUMP_IF_EQUAL, number),
            When::ArgumentIs { index, value } => (ARGUMENTS + 8 * index, JUMP_IF_EQUAL, value),
        };
        let to_the_last = 2 * (conditions.len() - at) - 1;
        instructions.push(plain(LOAD_WORD, offset));
        instructions.push(Instruction { skip_if_false: to_the_last as u8, ..plain(jump, value) });
    }
    instructions.push(plain(RETURN, FAIL_WITH | error.raw_os_error() as u32));
    instructions.push(plain(RETURN, ALLOW));
    let filter = Filter { length: instructions.len() as u16, instructions: instructions.as_ptr() };
    // SAFETY: the kernel copies the instructions, which outlive the call.
    assert_eq!(unsafe { prctl(SET_SECCOMP, MODE_FILTER, &raw const filter) }, 0);
}
