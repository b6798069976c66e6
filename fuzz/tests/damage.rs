//! Every fuzz target, on its seeds with seeded damage.

#![cfg(test)]

use hadoopwatch_fuzz::TARGETS;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Bytes that tend to matter: the extremes of numbers, as text and binary, and the formats' punctuation.
const SHARP: [&[u8]; 10] = [
    b"18446744073709551615",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"4294967295",
    b"0",
    b"",
    &[0xff; 8],
    &[0x7f, 0xff, 0xff, 0xff],
    b"\n",
    "\u{20ac}".as_bytes(),
];

#[test]
fn no_damage_to_a_real_file_makes_a_parser_or_the_forecaster_panic() {
    for target in TARGETS {
        let seeds = (target.seeds)();
        assert!(seeds.len() >= 4, "{}", target.name);
        let changes = prop::collection::vec((any::<Index>(), select(&SHARP[..]), any::<bool>()), 0..12);
        proptest!(ProptestConfig::with_cases(300), |(seed in any::<Index>(), changes in changes)| {
            let mut input = seed.get(&seeds).clone();
            for (at, bytes, is_of_a_number) in changes {
                let at = at.index(input.len() + 1);
                let digits = |from: usize, wanted: bool| input[from..].iter().take_while(|byte| byte.is_ascii_digit() == wanted).count();
                let start = if is_of_a_number { at + digits(at, false) } else { at };
                let end = if is_of_a_number { start + digits(start, true) } else { input.len().min(at + bytes.len()) };
                input.splice(start..end, bytes.iter().copied());
            }
            (target.run)(&input);
        });
    }
}
