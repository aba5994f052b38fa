//! Which counters a tenant's usage touches. A claim is one such counter, with the amount to charge.

use std::sync::Arc;

use kontingent_counters::{Claim, Claims, QuotaCounter};
use kontingent_domain::{Attributes, Counter, Time};
use kontingent_ledger::{Item, Usage};

use crate::snapshot::{ActiveLimits, Snapshot};

/// Adds the tenant's limits, the key's own, and then the counters of earlier plans.
pub(crate) fn add_tenant(claims: &mut Claims, snapshot: &Snapshot, active: &ActiveLimits) {
    for counter in &active.counters {
        claims.add_limit(counter, active.period(counter));
    }
    for counter in snapshot.key_limits(claims.key()) {
        claims.add_limit(&active.key_counter(counter), active.period(counter));
    }
    for counter in &active.retired {
        claims.add_retired(counter, active.period(counter));
    }
}

/// The claims that this usage would make at `now`, for usage that is not being checked.
pub(crate) fn of_usage(snapshot: &Snapshot, usage: &Usage, now: Time) -> Vec<Claim> {
    let account = &usage.account;
    let attributes =
        Attributes { key: account.key, user: account.user.as_deref(), ..Attributes::default() };
    let mut claims = Claims::new(&usage.items, attributes, false);
    if let Some(tenant) = snapshot.tenants.get(&account.tenant) {
        add_tenant(&mut claims, snapshot, &tenant.limits_at(now));
    }
    claims.into_vec()
}

/// The distinct quota counters that count any of this usage, in the periods of `now` or later.
pub(crate) fn quota_counters<'a>(
    snapshot: &Snapshot,
    usages: impl IntoIterator<Item = &'a Usage>,
    now: Time,
) -> Vec<QuotaCounter> {
    let mut quotas = foldhash::HashSet::default();
    for usage in usages {
        let at = now.max(usage.at);
        // The usage may be from an earlier subscription, under which prepaid credit covered
        // operations that it no longer does. So include every restarted counter.
        let active = snapshot.tenants.get(&usage.account.tenant).map(|tenant| tenant.limits_at(at));
        let earlier = active
            .filter(|active| active.subscription != usage.account.subscription)
            .map(|active| {
                let items = zero_items_for(
                    active.counters.iter().filter(|counter| counter.restart.is_some()),
                );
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

/// Items with an amount of zero, chosen so that each of the counters covers at least one.
pub(crate) fn zero_items_for<'a>(
    counters: impl IntoIterator<Item = &'a Arc<Counter>>,
) -> Vec<Item> {
    let listed =
        counters.into_iter().filter_map(|counter| counter.operations.as_ref()?.first().copied());
    let operations = listed.chain([Claims::NO_OPERATION]);
    operations.map(|operation| Item { operation, amount: Default::default() }).collect()
}
