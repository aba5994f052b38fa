//! The monthly budget that a tenant sets on itself.

use std::collections::BTreeSet;

use kontingent_domain::{
    Currency, Invalid, Money, Name, OwnBudget, Time, Versions, check_alert_at, rule::Budget,
};
use kontingent_identity::Permission;
use kontingent_store::{Error, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{TenantRecord, TenantScope, modify::modify_tenant};

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"amount": "50.00", "alert_at": [80]}))]
pub struct NewBudget {
    /// In the currency of the tenant's plan.
    pub amount: Money,
    /// Percentages that make a `budget.alert` event.
    #[serde(default)]
    pub alert_at: BTreeSet<u16>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TenantBudget {
    /// Its name in decisions.
    #[schema(example = "cap.month.spend")]
    pub name: &'static str,
    pub amount: Money,
    pub currency: Option<Currency>,
    pub alert_at: BTreeSet<u16>,
}

fn describe(tenant: &TenantRecord, versions: &Versions, now: Time) -> Result<TenantBudget> {
    let OwnBudget { amount, alert_at, .. } = tenant.budget_in_force().ok_or_else(unknown)?.clone();
    Ok(TenantBudget {
        name: OwnBudget::NAME,
        amount,
        currency: tenant.currency(versions, now),
        alert_at,
    })
}

fn unknown() -> Error {
    Error::NotFound("the tenant has no budget of its own".into())
}

pub async fn get(store: &Store, tenant: &TenantScope) -> Result<TenantBudget> {
    describe(tenant, &tenant.versions(store).await?, store.clock.now())
}

impl NewBudget {
    pub fn check(
        self,
        tenant: &TenantRecord,
        versions: &Versions,
        now: Time,
    ) -> Result<OwnBudget, Invalid> {
        let Self { amount, alert_at } = self;
        Budget::check_amount(amount).map_err(|reason| Invalid::at("amount", reason))?;
        check_alert_at(&alert_at)
            .map_err(|invalid| Invalid { culprit: None, ..invalid }.within("alert_at"))?;
        let budget = OwnBudget { amount, alert_at, removed_at: None };
        let limits = [(Name::convert(OwnBudget::NAME), budget.limit())].into();
        let checked = tenant.check_enforceable(&limits, versions, now);
        checked.map_err(|invalid| Invalid { path: vec!["amount".into()], ..invalid })?;
        Ok(budget)
    }
}

pub async fn set(store: &Store, tenant: &TenantScope, new: NewBudget) -> Result<TenantBudget> {
    let (record, context, ()) =
        modify_tenant(store, tenant, Permission::ManageCaps, None, |record, context| {
            record.budget = Some(new.check(record, &context.versions, context.now)?);
            Ok(())
        })
        .await?;
    describe(&record, &context.versions, context.now)
}

pub async fn remove(store: &Store, tenant: &TenantScope) -> Result<()> {
    modify_tenant(store, tenant, Permission::ManageCaps, None, |record, context| {
        let budget = record.budget.as_mut().filter(|budget| budget.removed_at.is_none());
        budget.ok_or_else(unknown)?.removed_at = Some(context.now);
        Ok(())
    })
    .await
    .map(drop)
}
