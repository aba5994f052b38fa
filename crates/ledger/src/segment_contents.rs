//! A segment in memory: the usage and refusals that wait to be posted.

use kontingent_domain::Time;

use crate::{
    Account, Entry, Item, KeyedCheck, ReservationEnd, Source, Usage,
    lines::Lines,
    refusals::{Refusal, Refusals},
};

/// Plain checks are added up into lines. Keyed checks and the ends of reservations stay separate,
/// because the ledger needs their ids to recognise repeats.
#[derive(Clone, Debug, Default)]
pub struct SegmentContents {
    pub(crate) checked: Lines,
    pub(crate) keyed: Vec<KeyedCheck>,
    pub(crate) ended: Vec<ReservationEnd>,
    pub(crate) refusals: Refusals,
}

impl SegmentContents {
    pub fn add(&mut self, entry: &Entry) {
        match entry {
            Entry::Checked(usage) => self.add_checked(usage),
            Entry::Keyed(check) => self.keyed.push(check.clone()),
            Entry::Ended(ending) => self.ended.push(ending.clone()),
        }
    }

    pub fn add_checked(&mut self, usage: &Usage) {
        self.checked.add(Source::Checked, usage);
    }

    pub fn add_refusals(&mut self, refusal: Refusal, checks: i64) {
        if checks > 0 {
            *self.refusals.entry(refusal).or_default() += checks;
        }
    }

    /// The shortest list of entries that bills the same.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let keyed = self.keyed.iter().cloned().map(Entry::Keyed);
        let ended = self.ended.iter().cloned().map(Entry::Ended);
        self.checked.usages().map(Entry::Checked).chain(keyed).chain(ended)
    }

    /// The length of [`Self::entries`].
    pub fn entry_count(&self) -> usize {
        self.checked.0.len() + self.count_with_id()
    }

    /// How many of the entries have an id, and so cannot be added up.
    pub fn count_with_id(&self) -> usize {
        self.keyed.len() + self.ended.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entry_count() == 0 && self.refusals.is_empty()
    }

    /// The accounts that have usage here. An account may appear more than once.
    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        let with_ids = self
            .keyed
            .iter()
            .map(|check| &check.usage)
            .chain(self.ended.iter().map(|ending| &ending.billed));
        self.checked.0.keys().map(|line| &line.account).chain(with_ids.map(|usage| &usage.account))
    }

    /// Each item of the admitted checks, with its account and time. Replays are left out.
    pub fn checked_items(&self) -> impl Iterator<Item = (&Account, Time, Item)> {
        let plain = self.checked.0.iter().map(|(line, &amount)| {
            (&line.account, line.quarter_hour, Item { operation: line.operation, amount })
        });
        let mut seen = foldhash::HashSet::default();
        let without_replays = self.keyed.iter().filter(move |check| {
            seen.insert((check.usage.account.tenant, check.key_hash, check.usage.at))
        });
        plain.chain(without_replays.flat_map(|KeyedCheck { usage, .. }| {
            usage.items.iter().map(|item| (&usage.account, usage.at, *item))
        }))
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.checked.merge(&other.checked);
        self.keyed.extend_from_slice(&other.keyed);
        self.ended.extend_from_slice(&other.ended);
        for (refusal, checks) in &other.refusals {
            *self.refusals.entry(refusal.clone()).or_default() += checks;
        }
    }
}
