//! Finds the tenants that a new quota would refuse at once, because of what they have used already.

use std::{collections::BTreeMap, collections::BTreeSet};

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{Limit, Limits, Mode, Per, Rule, Time};
use kontingent_ledger::{
    totals::Measure,
    totals::{self, SplitQuota, UsageFilter},
};

use crate::{Result, humanize, question::Question, visitor::Visitor};

/// A tenant's limits before and after a change that takes effect at once.
pub struct NewLimits<'a> {
    pub tenant: &'a TenantRecord,
    pub before: Limits,
    pub after: Limits,
}

impl Question {
    pub async fn with_cut_offs(self, v: &Visitor, changes: &[NewLimits<'_>]) -> Result<Self> {
        let (mut labels, mut quotas) = (Vec::new(), Vec::new());
        for NewLimits { tenant, before, after } in changes {
            let since = tenant.timeline.last_reset(v.now());
            for (name, limit) in after.iter().filter(|(name, own)| before.get(*name) != Some(own)) {
                if let Some(quota) = refusing_quota(v, tenant, limit, since) {
                    labels.push((tenant.label(), name, limit));
                    quotas.push(quota);
                }
            }
        }
        let cut_off = used_up(v, quotas).await?.into_iter().map(|(position, used)| {
            let ((tenant, name, limit), used) = (labels[position], humanize::number(used));
            let whose = if limit.per.is_empty() {
                ""
            } else {
                ", for one of its keys, users or operations"
            };
            format!("{tenant} has used {used} of {name}{whose}.")
        });
        let budgets = changes.iter().flat_map(|NewLimits { before, after, .. }| {
            after.iter().filter(|(name, own)| {
                matches!(own.rule, Rule::Budget(_))
                    && own.mode == Mode::Enforce
                    && before.get(*name) != Some(own)
            })
        });
        let budgets: BTreeSet<_> = budgets.map(|(name, _)| name.to_string()).collect();
        let question = self.list(
            "These budgets count what their period has cost so far. \
             Where that is more already, paid requests are refused at once:",
            budgets,
        );
        Ok(question.list(
            "These quotas are used up already. \
             Unless a grant covers it, requests are refused at once:",
            cut_off,
        ))
    }
}

/// A cap keeps its count when the tenant's usage is reset.
pub async fn cap_is_used_up(v: &Visitor, tenant: &TenantRecord, cap: &Limit) -> Result<bool> {
    let quotas = refusing_quota(v, tenant, cap, None).into_iter().collect();
    Ok(!used_up(v, quotas).await?.is_empty())
}

/// An enforced quota's usage query for its current period, and its `max`. `None` for other limits.
fn refusing_quota(
    v: &Visitor,
    tenant: &TenantRecord,
    limit: &Limit,
    since: Option<Time>,
) -> Option<(SplitQuota, i64)> {
    let (Rule::Quota(quota), Mode::Enforce) = (limit.rule, limit.mode) else { return None };
    let period = tenant.calendars.period(quota.period, v.now());
    let filter = UsageFilter {
        tenant_id: tenant.id,
        starts_at: since.map_or(period.start, |since| since.max(period.start)),
        ends_at: period.end,
        project_id: None,
        key_id: None,
        measure: Measure::Count,
        user_id: None,
        operation_ids: limit.operations.as_ref().map(|names| v.site.enforcer.operation_ids(names)),
        is_per_operation: limit.per.contains(&Per::Operation),
        counts: limit.counts,
        restart: None,
    };
    let [by_project, by_key, by_user] =
        [Per::Project, Per::Key, Per::User].map(|per| limit.per.contains(&per));
    Some((SplitQuota { filter, by_project, by_key, by_user }, quota.max))
}

/// The index of each quota that has reached its `max`, with the usage of its fullest counter.
async fn used_up(v: &Visitor, quotas: Vec<(SplitQuota, i64)>) -> Result<BTreeMap<usize, i64>> {
    let (quotas, maxima): (Vec<_>, Vec<_>) = quotas.into_iter().unzip();
    let mut fullest = vec![0; quotas.len()];
    for (position, _, used) in totals::by_scope(&v.store().postgres.pool, &quotas).await? {
        fullest[position] = used.max(fullest[position]);
    }
    Ok(fullest
        .into_iter()
        .enumerate()
        .filter(|(position, used)| *used >= maxima[*position])
        .collect())
}
