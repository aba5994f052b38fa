//! A segment's copy in Redis, as recovery reads it and adds it up (see "From admission to ledger"
//! in docs/architecture.md).
//!
//! The input is the copy: entries in MessagePack, one after another.

#![no_main]

use std::collections::BTreeMap;

use kontingent_counters::read_copy;
use kontingent_domain::{Amount, OperationId, Time};
use kontingent_ledger::{Account, Entry};
use libfuzzer_sys::fuzz_target;

const QUARTER_HOUR_MS: i64 = 15 * 60_000;

/// What a list of entries bills.
#[derive(Debug, Default, PartialEq)]
struct Billed {
    /// Requests, quantity and units, by account, operation and quarter-hour.
    lines: BTreeMap<(Account, OperationId, i64), [i64; 3]>,
    keyed: Vec<Entry>,
    ended: Vec<Entry>,
}

fuzz_target!(|data: &[u8]| {
    let (written, is_whole) = split(data);
    // No enforcer writes another time, and the arithmetic on times does not check for overflow.
    if written.iter().all(|entry| (Time::EPOCH..Time::END).contains(&entry.usage().at)) {
        check(data, &written, is_whole);
    }
});

fn check(copy: &[u8], written: &[Entry], is_whole: bool) {
    let contents = read_copy(copy);
    assert_eq!(contents.is_ok(), is_whole, "a copy is read whole, or not at all");
    let Ok(contents) = contents else { return };
    if let Some((_, cut_short)) = copy.split_last() {
        assert!(read_copy(cut_short).is_err());
    }

    let (summed, expected): (Vec<Entry>, Billed) = (contents.entries().collect(), bill(written));
    assert_eq!(bill(&summed), expected);
    assert_eq!(summed.len(), expected.lines.len() + expected.keyed.len() + expected.ended.len());

    // While Postgres is away, the copy is rewritten as sums.
    let rewritten: Vec<u8> =
        summed.iter().flat_map(|entry| rmp_serde::to_vec(entry).unwrap()).collect();
    let again: Vec<Entry> = read_copy(&rewritten).unwrap().entries().collect();
    assert_eq!(bill(&again), expected);
}

/// The entries up to the first that cannot be read, and whether those are all.
fn split(mut copy: &[u8]) -> (Vec<Entry>, bool) {
    let mut entries = Vec::new();
    while !copy.is_empty() {
        match rmp_serde::from_read::<_, Entry>(&mut copy) {
            Ok(entry) => entries.push(entry),
            Err(_) => return (entries, false),
        }
    }
    (entries, true)
}

fn bill(entries: &[Entry]) -> Billed {
    let mut billed = Billed::default();
    for entry in entries {
        match entry {
            Entry::Keyed(_) => billed.keyed.push(entry.clone()),
            Entry::Ended(_) => billed.ended.push(entry.clone()),
            Entry::Checked(usage) => {
                for item in &usage.items {
                    let line =
                        (usage.account.clone(), item.operation, usage.at.0 / QUARTER_HOUR_MS);
                    let sums = billed.lines.entry(line).or_default();
                    let Amount { requests, quantity, units } = item.amount;
                    for (sum, count) in sums.iter_mut().zip([requests, quantity, units]) {
                        *sum = sum.saturating_add(count);
                    }
                }
            }
        }
    }
    billed
}
