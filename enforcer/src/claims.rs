//! The claims that a tenant's usage makes, by its limits in the snapshot.

use std::sync::Arc;

use kontingent_counters::{Claim, Claims, QuotaCounter};
use kontingent_domain::{Attributes, Counter, Time};
use kontingent_ledger::{Item, Usage};

use crate::snapshot::{Snapshot, View};

/// Adds the tenant's limits, the key's own, and then the counters of earlier plans.
pub(crate) fn add_tenant(claims: &mut Claims, snapshot: &Snapshot, view: &View) {
    for counter in &view.counters {
        claims.add_limit(counter, view.period(counter));
    }
    for counter in snapshot.key_limits(claims.key()) {
        claims.add_limit(&view.of_key(counter), view.period(counter));
    }
    for counter in &view.retired {
        claims.add_retired(counter, view.period(counter));
    }
}

/// The tenant's claims as they stand at `now`, for usage that is not being checked.
pub(crate) fn of_usage(snapshot: &Snapshot, usage: &Usage, now: Time) -> Vec<Claim> {
    let account = &usage.account;
    let of =
        Attributes { key: account.key, user: account.user.as_deref(), ..Attributes::default() };
    let mut claims = Claims::new(&usage.items, of, false);
    if let Some(tenant) = snapshot.tenants.get(&account.tenant) {
        add_tenant(&mut claims, snapshot, &tenant.view(now));
    }
    claims.into_vec()
}

/// The distinct quota counters that count any of this usage, in the periods of `now` or later.
pub(crate) fn quotas<'a>(
    snapshot: &Snapshot,
    usages: impl IntoIterator<Item = &'a Usage>,
    now: Time,
) -> Vec<QuotaCounter> {
    let mut quotas = foldhash::HashSet::default();
    for usage in usages {
        let at = now.max(usage.at);
        // Prepaid credit may have covered it under its own subscription, and no longer does.
        let view = snapshot.tenants.get(&usage.account.tenant).map(|tenant| tenant.view(at));
        let earlier =
            view.filter(|view| view.subscription != usage.account.subscription).map(|view| {
                let items =
                    touching(view.counters.iter().filter(|counter| counter.restart.is_some()));
                Usage { items, ..usage.clone() }
            });
        let claims = [usage]
            .into_iter()
            .chain(&earlier)
            .flat_map(|usage| of_usage(snapshot, usage, at))
            .filter(|claim| claim.period.start <= usage.at);
        quotas.extend(claims.filter_map(|claim| claim.quota(&usage.account)));
    }
    quotas.into_iter().collect()
}

/// Items of no amount, such that each of the counters covers some.
pub(crate) fn touching<'a>(counters: impl IntoIterator<Item = &'a Arc<Counter>>) -> Vec<Item> {
    let listed =
        counters.into_iter().filter_map(|counter| counter.operations.as_ref()?.first().copied());
    let operations = listed.chain([Claims::NO_OPERATION]);
    operations.map(|operation| Item { operation, amount: Default::default() }).collect()
}
