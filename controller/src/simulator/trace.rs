//! The coflow-benchmark format: `PORTS COFLOWS`, and then for each coflow a line of
//! `ID ARRIVAL_MS MAPPERS PORT... REDUCERS PORT:MIB...`. A reducer's bytes come evenly from all mappers.

use std::fmt::Display;
use std::str::{FromStr, SplitWhitespace};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Planned, Transfer, Workload, ecmp_hash};
use crate::optimizer::Grouping;

const MIB: f64 = (1 << 20) as f64;
const MAX_PORTS: u32 = 100_000;
const MAX_FLOWS: usize = 20_000_000;
/// Of a time in milliseconds and of a size in MiB.
const MAX_NUMBER: f64 = 1e13;

pub fn parse(text: &str, grouping: Grouping) -> Result<Workload> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty());
    let (number, header) = lines.next().context("it is empty")?;
    let (ports, count) = head(Words(header.split_whitespace())).with_context(|| format!("line {number}"))?;
    let mut reader = Reader { ports, grouping, jobs: 0, reducers: 0, flows: 0, coflows: Vec::new() };
    for (number, line) in lines {
        reader.coflow(Words(line.split_whitespace())).with_context(|| format!("line {number}"))?;
    }
    ensure!(reader.jobs == count, "line {number} announces {count} coflows, and {} follow", reader.jobs);
    Ok(Workload { hosts: (0..ports).map(|port| port.to_string()).collect(), coflows: reader.coflows })
}

fn head(mut words: Words<'_>) -> Result<(u32, u64)> {
    let (ports, count) = (words.next("the number of ports")?, words.next("the number of coflows")?);
    ensure!(ports <= MAX_PORTS, "{ports} ports, and the limit is {MAX_PORTS}");
    words.end()?;
    Ok((ports, count))
}

struct Words<'a>(SplitWhitespace<'a>);

impl Words<'_> {
    fn next<T: FromStr<Err: Display>>(&mut self, what: &str) -> Result<T> {
        value(self.0.next().with_context(|| format!("it ends before {what}"))?, what)
    }

    fn end(mut self) -> Result<()> {
        self.0.next().map_or(Ok(()), |extra| Err(anyhow!("{extra:?} is one word too many")))
    }
}

fn value<T: FromStr<Err: Display>>(word: &str, what: &str) -> Result<T> {
    word.parse().map_err(|cause| anyhow!("{word:?} is not {what}: {cause}"))
}

fn amount(word: &str, what: &str) -> Result<f64> {
    let number = value(word, what)?;
    ensure!((0.0..=MAX_NUMBER).contains(&number), "{word:?} is not {what}: expected 0 to {MAX_NUMBER:e}");
    Ok(number)
}

struct Reader {
    ports: u32,
    grouping: Grouping,
    jobs: u64,
    reducers: u32,
    flows: usize,
    coflows: Vec<Planned>,
}

impl Reader {
    fn port(&self, word: &str) -> Result<u32> {
        let port = value(word, "a port")?;
        ensure!(port < self.ports, "there is no port {port}: the {} ports count from 0", self.ports);
        Ok(port)
    }

    fn coflow(&mut self, mut words: Words<'_>) -> Result<()> {
        let name: u64 = words.next("a coflow's id")?;
        let ready = amount(&words.next::<String>("the arrival")?, "an arrival in milliseconds")? / 1e3;
        let mappers =
            (0..words.next::<u32>("the number of mappers")?).map(|_| self.port(&words.next::<String>("a mapper")?));
        let mappers = mappers.collect::<Result<Vec<u32>>>()?;
        let reducers: u32 = words.next("the number of reducers")?;
        self.flows = self.flows.saturating_add(mappers.len().saturating_mul(reducers as usize));
        ensure!(self.flows <= MAX_FLOWS, "more than {MAX_FLOWS} flows");
        let first = self.coflows.len();
        for reducer in 0..reducers {
            let word: String = words.next("a reducer")?;
            let (dst, mib) = word.split_once(':').with_context(|| format!("{word:?} is not a reducer's PORT:MIB"))?;
            let (dst, bytes) = (self.port(dst)?, amount(mib, "a size in MiB")? * MIB / mappers.len() as f64);
            if self.grouping == Grouping::Reducer || self.coflows.len() == first {
                let name = self.grouping.pick(format!("{name}/{reducer}"), name.to_string());
                self.coflows.push(Planned { name, job: self.jobs, transfers: Vec::new() });
            }
            // Reducers begin at different mappers, as Hadoop's do by choosing at random.
            let turns = mappers.iter().cycle().skip(reducer as usize * 5 % mappers.len().max(1)).take(mappers.len());
            let transfers = turns.filter(|_| bytes >= 1.0).map(|&src| {
                let hash = ecmp_hash((self.reducers, src));
                Transfer { src, dst, bytes, known: ready, ready, reducer: Some(self.reducers), hash }
            });
            self.coflows.last_mut().context("no coflow")?.transfers.extend(transfers);
            self.reducers += 1;
        }
        self.coflows.extract_if(first.., |coflow| coflow.transfers.is_empty()).for_each(drop);
        ensure!(self.coflows.len() > first, "the coflow sends nothing");
        self.jobs += 1;
        words.end()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CLEAN: &str = "3 2\n1 0 2 0 1 2 1:4.0 2:0\n7 1500 1 2 1 0:1.5\n";

    type Flows = Vec<(u32, u32, f64)>;

    fn shape(text: &str, grouping: Grouping) -> Vec<(String, f64, Flows)> {
        let flows = |one: &Planned| one.transfers.iter().map(|one| (one.src, one.dst, one.bytes / MIB)).collect();
        parse(text, grouping).unwrap().coflows.iter().map(|one| (one.name.clone(), one.arrival(), flows(one))).collect()
    }

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let expected = [("1".into(), 0.0, vec![(0, 1, 2.0), (1, 1, 2.0)]), ("7".into(), 1.5, vec![(2, 0, 1.5)])];
        assert_eq!(shape(CLEAN, Grouping::Job), expected);
        let messy = format!("\u{feff}\n{}", CLEAN.replace(' ', "\t ").replace('\n', " \r\n\r\n"));
        assert_eq!(shape(&messy, Grouping::Job), expected);
        assert_eq!(shape(CLEAN, Grouping::Reducer)[1].0, "7/0");
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (from, to, words) in [
            ("3 2\n", "3 3\n", "line 1 announces 3 coflows, and 2 follow"),
            ("0:1.5", "3:1.5", "line 3: there is no port 3"),
            ("0:1.5", "0:NaN", "line 3: \"NaN\" is not a size"),
            ("0:1.5", "0:0", "line 3: the coflow sends nothing"),
            (" 2:0", "", "line 2: it ends before a reducer"),
            ("2:0", "2:0 9", "line 2: \"9\" is one word too many"),
            ("1500", "-1", "line 3: \"-1\" is not an arrival"),
            ("1 2 1 0", "1 2 99999999 0", "line 3: more than"),
        ] {
            let error = format!("{:#}", parse(&CLEAN.replace(from, to), Grouping::Job).unwrap_err());
            assert!(error.starts_with(words), "{error}");
        }
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_can_be_simulated(line in "1 [0-9]{1,2} [0-2]( [0-3]){0,2} [0-2]( [0-3]:[0-9]){0,2}") {
            for coflow in parse(&format!("3 1\n{line}"), Grouping::Job).map(|all| all.coflows).unwrap_or_default() {
                prop_assert!(!coflow.transfers.is_empty());
                prop_assert!(coflow.transfers.iter().all(|one| one.src < 3 && one.dst < 3 && one.bytes.is_normal()));
            }
        }
    }
}
