//! Notices that a quota has reached a mark, or is spent. It goes by the level and not by the step,
//! so whatever one enforcer misses, the next check finds.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use kontingent_counters::{Check, CheckResult, Claim, Verdict};
use kontingent_domain::{
    Name, OperationId, Per, Rule, TenantId, Time, digest,
    rule::{Fit, Quota},
};
use kontingent_ledger::{
    Account, Item, Usage,
    alerts::{self, Alert},
};
use kontingent_webhooks::events::{Event, EventType};
use parking_lot::Mutex;
use serde_json::json;

use crate::Enforcer;

const EVERY: Duration = Duration::from_millis(250);
/// Beyond these, a later check has to find it again.
const MAX_WAITING: usize = 20_000;
const MAX_REMEMBERED: usize = 500_000;

/// A level of one counter in one period.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Mark {
    tenant: TenantId,
    scope: u128,
    cell: i64,
    /// `None` for the whole quota, spent.
    percent: Option<u16>,
    /// Where the level counts anew once the quota has grown: when it is spent, and for prepaid
    /// credit, which has no period to wait for.
    size: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Alerts(Mutex<State>);

#[derive(Default)]
struct State {
    seen: HashSet<Mark>,
    waiting: Vec<Reached>,
    /// Usage that was reported, whose counters nobody has looked at since.
    unread: HashMap<(Account, OperationId), Time>,
}

struct Reached {
    mark: Mark,
    claim: Claim,
    account: Account,
    used: i64,
}

impl Alerts {
    pub fn watch(&self, check: &Check, outcome: &CheckResult) {
        let Some(account) = check.entry.as_ref().map(|entry| &entry.usage().account) else {
            return;
        };
        for (claim, finding) in check.claims.iter().zip(&outcome.claim_results) {
            let (limit, used) = (&claim.counter.limit, finding.used);
            let Rule::Quota(Quota { max, .. }) = limit.rule else { continue };
            let refuses = outcome.verdict == Verdict::Refused
                && !finding.fit.is_yes()
                && finding.fit != Fit::Never;
            if used == 0 && !refuses
                || !claim.counter.is_visible()
                || claim.enforcement == kontingent_counters::Enforcement::CountOnly
            {
                continue;
            }
            let passed = limit.alert_at.iter().filter(|percent| {
                used > 0 && i128::from(used) * 100 >= i128::from(**percent) * i128::from(max)
            });
            for percent in passed.copied().map(Some).chain((used >= max || refuses).then_some(None))
            {
                let size = (percent.is_none() || claim.period.end == Time::END).then_some(max);
                let mark = Mark {
                    tenant: account.tenant,
                    scope: claim.scope,
                    cell: claim.counter.cell(claim.period),
                    percent,
                    size,
                };
                let mut state = self.0.lock();
                if state.waiting.len() < MAX_WAITING && state.seen.insert(mark) {
                    state.waiting.push(Reached {
                        mark,
                        claim: claim.clone(),
                        account: account.clone(),
                        used,
                    });
                }
            }
        }
    }
}

impl Enforcer {
    /// For usage that reached the counters without a check.
    pub(crate) fn watch_usage<'a>(&self, usages: impl Iterator<Item = &'a Usage>) {
        if self.snapshot.read().globals.has_quota_webhooks {
            let unread = &mut self.alerts.0.lock().unread;
            for usage in usages.take(MAX_WAITING.saturating_sub(unread.len())) {
                for item in &usage.items {
                    let at =
                        unread.entry((usage.account.clone(), item.operation)).or_insert(usage.at);
                    *at = usage.at.max(*at);
                }
            }
        }
    }

    pub(crate) async fn keep_alerting(self: Arc<Self>) {
        loop {
            tokio::time::sleep(EVERY).await;
            self.publish_alerts().await;
        }
    }

    pub async fn publish_alerts(&self) {
        let unread = std::mem::take(&mut self.alerts.0.lock().unread);
        let reading = |((account, operation), at)| {
            let items = vec![Item { operation, amount: Default::default() }];
            self.reading(Usage { account, at, items }, |claim| claim.counter.period().is_some())
        };
        for checks in unread.into_iter().map(reading).collect::<Vec<_>>().chunks(50) {
            join_all(
                checks.iter().map(async |check| {
                    self.alerts.watch(check, &self.counters.decide(check).await)
                }),
            )
            .await;
        }

        let waiting = std::mem::take(&mut self.alerts.0.lock().waiting);
        if waiting.is_empty() {
            return;
        }
        let alerts = waiting
            .iter()
            .map(|reached| reached.alert(self.operation_named(reached.claim.operation)))
            .collect();
        let published = self.write_ledger(alerts::publish(&self.store, alerts)).await;
        let mut state = self.alerts.0.lock();
        if published.is_err() {
            state.waiting.extend(waiting);
        } else if state.seen.len() > MAX_REMEMBERED {
            state.seen.clear();
        }
    }

    fn operation_named(&self, id: OperationId) -> Option<Name> {
        self.snapshot
            .read()
            .globals
            .operations
            .iter()
            .find(|operation| operation.id == id)
            .map(|operation| operation.name.clone())
    }
}

impl Reached {
    fn alert(&self, operation: Option<Name>) -> Alert {
        let Self {
            mark: Mark { tenant, scope, cell, percent, size },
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
        let level = [cell, &percent.map_or(-1, i64::from), &size.unwrap_or(-1)]
            .map(|part| part.to_le_bytes());
        let mark = digest([&scope.to_le_bytes()[..], level.as_flattened()]);
        Alert {
            mark_hash: mark,
            period_end: period.end,
            event: Event { kind, tenant: *tenant, data },
        }
    }
}
