//! Lists the tenants that are near a quota or a budget.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use kontingent_catalog::tenants::{self, Filter, Tenant};
use kontingent_counters::Part;
use kontingent_domain::{Counter, TenantId};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Error, Page, Paging, Result, Store};

use crate::Enforcer;

const CHECKS_AT_ONCE: usize = 32;

impl Enforcer {
    /// Like `tenants::list`, but only those that have used at least `percent` of a quota or a budget.
    pub async fn tenants_near_limit(
        &self,
        store: &Store,
        actor: &Actor,
        filter: &Filter,
        percent: u16,
        paging: &Paging,
    ) -> Result<Page<Tenant>> {
        actor.require(Permission::Read)?;
        let (wanted, mut near) = (paging.rows_to_fetch()? as usize, Vec::new());
        let mut next = Some(Paging { cursor: paging.cursor.clone(), ..Paging::largest() });
        while let Some(batch) = next.filter(|_| near.len() < wanted) {
            let page = tenants::list_records(store, actor, filter, &batch).await?;
            let ids: Vec<_> = page.items.iter().map(|tenant| tenant.id).collect();
            let levels = self.quota_levels(store, &ids, Counter::is_visible).await?.into_iter();
            let mut reached: BTreeSet<_> = levels
                .filter(|level| level.percent_used() >= percent.into())
                .map(|level| level.tenant_id)
                .collect();
            reached.extend(self.near_a_budget(store, &ids, percent).await?);
            next = batch.following(&page);
            near.extend(page.items.into_iter().filter(|tenant| reached.contains(&tenant.id)));
        }
        tenants::describe(store, paging.page(near, |tenant| tenant.label().to_owned())).await
    }

    async fn near_a_budget(
        &self,
        store: &Store,
        tenants: &[TenantId],
        percent: u16,
    ) -> Result<Vec<TenantId>> {
        let mut near = Vec::new();
        for batch in self.budget_checks(store, tenants).await?.chunks(CHECKS_AT_ONCE) {
            let outcomes = join_all(batch.iter().map(|(_, check)| self.read_counters(check))).await;
            for ((tenant, check), outcome) in batch.iter().zip(outcomes) {
                let outcome = outcome.ok_or(Error::Busy("the budgets cannot be read right now"))?;
                let is_near =
                    check.claims.iter().zip(&outcome.claim_results).any(|(claim, spend)| {
                        matches!(claim.part, Part::Spend(_, None))
                            && i128::from(spend.used) * 100 / i128::from(spend.max.max(1))
                                >= percent.into()
                    });
                near.extend(is_near.then_some(*tenant));
            }
        }
        Ok(near)
    }
}
