//! Queues alerts in memory, each once.

use std::mem;

use foldhash::{HashMap, HashSet};
use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Part, Verdict};
use kontingent_domain::{Name, OperationId, Per, TenantId, Time, digest};
use kontingent_ledger::{Account, Usage, alerts::Alert};
use kontingent_webhooks::events::{Event, EventType};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::marks::{Mark, Reading};

/// An alert that does not fit in the queue is dropped, and a later check finds it again.
const MAX_WAITING: usize = 20_000;
const MAX_REMEMBERED: usize = 500_000;

/// One mark of one counter in one period. Each causes one alert. See `Reading::occasion`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Threshold {
    tenant: TenantId,
    scope: u128,
    cell: i64,
    mark: Mark,
    size: Option<i64>,
}

#[derive(Default)]
pub(crate) struct AlertQueue(Mutex<State>);

#[derive(Default)]
struct State {
    /// Saves queueing an alert at every check. The ledger drops any repeats.
    seen: HashSet<Threshold>,
    waiting: Vec<PendingAlert>,
    /// Usage that was reported without a check, with its latest time. Its counters have yet to be
    /// read.
    unread: HashMap<(Account, OperationId), Time>,
}

pub(super) struct PendingAlert {
    threshold: Threshold,
    claim: Claim,
    pub account: Account,
    remember_until: Time,
    event: (EventType, Value),
}

impl AlertQueue {
    /// Queues an alert for each mark that the check's quotas, budgets and credit have reached.
    pub fn watch(&self, check: &Check, outcome: &CheckResult) {
        let Some(account) = check.account() else {
            return;
        };
        let mut allowance = None;
        for (claim, &result) in check.claims.iter().zip(&outcome.claim_results) {
            if let Part::Allowance(own) = &claim.part {
                allowance = Some(&**own);
            }
            if !claim.decides() {
                continue;
            }
            let mut reading = Reading { claim, result, allowance: allowance.take() };
            if claim.is_on_credit() {
                reading.leave_out_reservations(
                    check.hold.is_some() && outcome.verdict == Verdict::Admitted,
                );
            }
            if claim.counter.period().is_some()
                && claim.counter.is_visible()
                && claim.enforcement != Enforcement::CountOnly
            {
                let marks = reading.marks(
                    outcome.verdict == Verdict::Refused
                        && claim.enforcement == Enforcement::Enforced,
                );
                marks.for_each(|mark| self.add(account, &reading, mark));
            }
        }
    }

    fn add(&self, account: &Account, reading: &Reading, mark: Mark) {
        let (cell, size, remember_until) = reading.occasion(mark);
        let threshold =
            Threshold { tenant: account.tenant, scope: reading.claim.scope, cell, mark, size };
        let mut state = self.0.lock();
        if state.waiting.len() < MAX_WAITING && state.seen.insert(threshold) {
            let (claim, account) = (reading.claim.clone(), account.clone());
            state.waiting.push(PendingAlert {
                threshold,
                claim,
                account,
                remember_until,
                event: reading.event(mark),
            });
        }
    }

    pub fn add_unread<'a>(&self, usages: impl Iterator<Item = &'a Usage>) {
        let unread = &mut self.0.lock().unread;
        for usage in usages.take(MAX_WAITING.saturating_sub(unread.len())) {
            for item in &usage.items {
                let at = unread.entry((usage.account.clone(), item.operation)).or_insert(usage.at);
                *at = usage.at.max(*at);
            }
        }
    }

    pub(super) fn take_unread(&self) -> HashMap<(Account, OperationId), Time> {
        mem::take(&mut self.0.lock().unread)
    }

    pub(super) fn take_waiting(&self) -> Vec<PendingAlert> {
        mem::take(&mut self.0.lock().waiting)
    }

    pub(super) fn put_back(&self, unpublished: Vec<PendingAlert>) {
        self.0.lock().waiting.extend(unpublished);
    }

    pub(super) fn forget_seen_if_full(&self) {
        let seen = &mut self.0.lock().seen;
        if seen.len() > MAX_REMEMBERED {
            seen.clear();
        }
    }
}

impl PendingAlert {
    pub fn operation(&self) -> OperationId {
        self.claim.operation
    }

    pub fn alert(&self, operation: Option<Name>, project: Option<Name>) -> Alert {
        let Self {
            threshold: Threshold { tenant, scope, cell, mark, size }, claim, account, ..
        } = self;
        let (kind, mut data) = self.event.clone();
        if !claim.is_on_credit() {
            let per = |per| claim.counter.limit.per.contains(&per);
            let key =
                account.key.filter(|_| per(Per::Key) || per(Per::User) && account.user.is_none());
            data["project"] = json!(project.filter(|_| per(Per::Project)));
            data["key_id"] = json!(key.map(|key| key.to_string()));
            data["user"] = json!(account.user.as_ref().filter(|_| per(Per::User)));
            data["operation"] = json!(operation);
        }
        let mark = match mark {
            Mark::Percent(percent) => i64::from(*percent),
            Mark::Spent => -1,
            Mark::Low => -2,
        };
        let level = [cell, &mark, &size.unwrap_or(-1)].map(|part| part.to_le_bytes());
        let mark_hash = digest([&scope.to_le_bytes()[..], level.as_flattened()]);
        Alert {
            mark_hash,
            period_end: self.remember_until,
            event: Event { kind, tenant: *tenant, data },
        }
    }
}
