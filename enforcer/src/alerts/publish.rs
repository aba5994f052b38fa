//! Writing queued alerts to Postgres, where they become webhook events.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use kontingent_billing::credits;
use kontingent_domain::{Name, OperationId};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{Item, Usage, alerts};

use crate::Enforcer;

const PUBLISH_INTERVAL: Duration = Duration::from_millis(250);
const READS_PER_BATCH: usize = 50;

impl Enforcer {
    /// Notes usage that was reported without a check, so that `publish_alerts` reads its counters.
    pub(crate) fn watch_reported_usage<'a>(&self, usages: impl Iterator<Item = &'a Usage>) {
        if self.snapshot.read().globals.has_alert_webhooks {
            self.alerts.add_unread(usages.filter(|usage| !usage.account.tenant.is_for_tests()));
        }
    }

    /// Looks at the balances of tenants whose credit has expired or was voided, since no check or
    /// report may follow to show that they are low.
    pub async fn watch_ended_credit(&self) -> Result<(), Problem> {
        let now = self.store.clock.now();
        let unavailable = |error| Problem::unavailable("Postgres", error);
        let tenants =
            credits::tenants_with_ended_credit(&self.store, now).await.map_err(unavailable)?;
        if tenants.is_empty() {
            return Ok(());
        }
        self.catch_up().await;
        for id in tenants.iter().filter(|_| self.snapshot.read().globals.has_alert_webhooks) {
            let account =
                self.snapshot.read().tenants.get(id).map(|own| own.limits_at(now).account());
            let Some(account) = account else { continue };
            let usage = Usage { account, at: now, items: Vec::new() };
            let check = self.read_only_check(usage, |counter| !counter.is_quota());
            let outcome = self.read_counters(&check).await.ok_or(Code::Unavailable)?;
            self.alerts.watch(&check, &outcome);
        }
        self.publish_alerts().await;
        credits::mark_looked_at(&self.store, &tenants, now).await.map_err(unavailable)
    }

    pub(crate) async fn keep_publishing_alerts(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PUBLISH_INTERVAL).await;
            self.publish_alerts().await;
        }
    }

    pub async fn publish_alerts(&self) {
        let unread = self.alerts.take_unread();
        let to_check = |((account, operation), at)| {
            let items = vec![Item { operation, amount: Default::default() }];
            self.read_only_check(Usage { account, at, items }, |counter| counter.period().is_some())
        };
        for checks in unread.into_iter().map(to_check).collect::<Vec<_>>().chunks(READS_PER_BATCH) {
            join_all(
                checks.iter().map(async |check| {
                    self.alerts.watch(check, &self.counters.decide(check).await)
                }),
            )
            .await;
        }

        let waiting = self.alerts.take_waiting();
        if waiting.is_empty() {
            return;
        }
        let alerts = waiting
            .iter()
            .map(|pending| {
                let project = self.snapshot.read().projects.name(pending.account.project).cloned();
                pending.alert(self.operation_name(pending.operation()), project)
            })
            .collect();
        match self.ledger.run(alerts::publish(&self.store, alerts)).await {
            Ok(_) => self.alerts.forget_seen_if_full(),
            Err(_) => self.alerts.put_back(waiting),
        }
    }

    fn operation_name(&self, id: OperationId) -> Option<Name> {
        self.snapshot
            .read()
            .globals
            .operations
            .iter()
            .find(|operation| operation.id == id)
            .map(|operation| operation.name.clone())
    }
}
