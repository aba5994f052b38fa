//! Spotting quotas that have reached a threshold, and queueing their alerts in memory.

use std::mem;

use foldhash::{HashMap, HashSet};
use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Verdict};
use kontingent_domain::{
    Name, OperationId, Per, Rule, TenantId, Time, digest,
    rule::{Fit, Quota},
};
use kontingent_ledger::{Account, Usage, alerts::Alert};
use kontingent_webhooks::events::{Event, EventType};
use parking_lot::Mutex;
use serde_json::json;

/// An alert that does not fit in the queue is dropped, and a later check finds it again.
const MAX_WAITING: usize = 20_000;
const MAX_REMEMBERED: usize = 500_000;

/// One threshold of one counter in one period. Each causes one alert.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Threshold {
    tenant: TenantId,
    scope: u128,
    cell: i64,
    /// `None` means that the quota is spent.
    percent: Option<u16>,
    /// The quota's `max`, where a larger quota should alert again: for a spent quota, and for
    /// prepaid credit, which has no next period.
    quota_max: Option<i64>,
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
    account: Account,
    used: i64,
}

impl AlertQueue {
    /// Queues an alert for each threshold that the check's quotas have reached.
    pub fn watch(&self, check: &Check, outcome: &CheckResult) {
        let Some(account) = check.entry.as_ref().map(|entry| &entry.usage().account) else {
            return;
        };
        for (claim, claim_result) in check.claims.iter().zip(&outcome.claim_results) {
            let (limit, used) = (&claim.counter.limit, claim_result.used);
            let Rule::Quota(Quota { max, .. }) = limit.rule else { continue };
            let refuses = outcome.verdict == Verdict::Refused
                && !claim_result.fit.is_yes()
                && claim_result.fit != Fit::Never;
            if used == 0 && !refuses
                || !claim.counter.is_visible()
                || claim.enforcement == Enforcement::CountOnly
            {
                continue;
            }
            let passed = limit.alert_at.iter().filter(|percent| {
                used > 0 && i128::from(used) * 100 >= i128::from(**percent) * i128::from(max)
            });
            for percent in passed.copied().map(Some).chain((used >= max || refuses).then_some(None))
            {
                let quota_max = (percent.is_none() || claim.period.end == Time::END).then_some(max);
                let threshold = Threshold {
                    tenant: account.tenant,
                    scope: claim.scope,
                    cell: claim.counter.cell(claim.period),
                    percent,
                    quota_max,
                };
                let mut state = self.0.lock();
                if state.waiting.len() < MAX_WAITING && state.seen.insert(threshold) {
                    state.waiting.push(PendingAlert {
                        threshold,
                        claim: claim.clone(),
                        account: account.clone(),
                        used,
                    });
                }
            }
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

    pub fn alert(&self, operation: Option<Name>) -> Alert {
        let Self {
            threshold: Threshold { tenant, scope, cell, percent, quota_max },
            claim: Claim { counter, period, .. },
            account,
            used,
        } = self;
        let per = |per| counter.limit.per.contains(&per);
        let key = account.key.filter(|_| per(Per::Key) || per(Per::User) && account.user.is_none());
        let mut data = json!({
            "limit": counter.name, "counts": counter.limit.counts, "period": counter.period(), "mode": counter.limit.mode,
            "max": counter.limit.rule.allowance().0, "used": used, "resets_at": Some(period.end).filter(|end| *end != Time::END),
            "key_id": key.map(|key| key.to_string()), "user": account.user.as_ref().filter(|_| per(Per::User)), "operation": operation,
        });
        let kind = if percent.is_some() { EventType::QuotaAlert } else { EventType::QuotaSpent };
        percent.inspect(|percent| data["percent"] = json!(percent));
        let level = [cell, &percent.map_or(-1, i64::from), &quota_max.unwrap_or(-1)]
            .map(|part| part.to_le_bytes());
        let hash = digest([&scope.to_le_bytes()[..], level.as_flattened()]);
        Alert {
            mark_hash: hash,
            period_end: period.end,
            event: Event { kind, tenant: *tenant, data },
        }
    }
}
