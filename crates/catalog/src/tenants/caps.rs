//! Quotas that a tenant sets on itself.

use kontingent_domain::{Cap, Counts, Invalid, MAX_COUNT, Name, Period};
use kontingent_identity::Permission;
use kontingent_store::{Created, Error, Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::modify::modify_tenant;
use crate::TenantScope;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Cap)]
pub struct NamedCap {
    /// Also its name among the tenant's limits.
    #[schema(example = "cap.month.units")]
    pub id: Name,
    pub period: Period,
    pub counts: Counts,
    pub max: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"period": "month", "counts": "units", "max": 5000}))]
pub struct NewCap {
    pub period: Period,
    /// Default: `units`.
    pub counts: Option<Counts>,
    pub max: i64,
}

impl From<&Cap> for NamedCap {
    fn from(cap: &Cap) -> Self {
        Self { id: cap.name(), period: cap.period, counts: cap.counts, max: cap.max }
    }
}

pub fn list(tenant: &TenantScope) -> Vec<NamedCap> {
    tenant.caps_in_force().map(NamedCap::from).collect()
}

impl NewCap {
    pub fn check(&self) -> Result<Cap, Invalid> {
        let Self { period, counts, max } = *self;
        if !(0..=MAX_COUNT).contains(&max) {
            return Err(Invalid::at("max", format!("must be from 0 to {MAX_COUNT}")));
        }
        Ok(Cap {
            period,
            counts: counts.unwrap_or(Counts::Units),
            max,
            set_under: None,
            removed_at: None,
        })
    }
}

/// Replaces the tenant's cap of the same `period` and `counts`, if it has one.
pub async fn set(store: &Store, tenant: &TenantScope, new: NewCap) -> Result<Created<NamedCap>> {
    let new = new.check()?;
    let (.., is_new) =
        modify_tenant(store, tenant, Permission::ManageCaps, None, |record, context| {
            let is_new = !record.caps_in_force().any(|cap| cap.name() == new.name());
            let replaced = record.caps.extract_if(.., |cap| cap.name() == new.name()).next();
            let current = record.timeline.current(context.now).id;
            record.caps.push(Cap {
                set_under: replaced.map_or(Some(current), |cap| cap.set_under),
                ..new
            });
            record.caps.sort_by_key(Cap::name);
            Ok(is_new)
        })
        .await?;
    Ok(Created { value: NamedCap::from(&new), is_new })
}

pub async fn remove(store: &Store, tenant: &TenantScope, id: &str) -> Result<()> {
    modify_tenant(store, tenant, Permission::ManageCaps, None, |record, context| {
        let cap = record.caps.iter_mut().find(|cap| *cap.name() == *id && cap.removed_at.is_none());
        cap.ok_or_else(|| Error::NotFound("the tenant has no cap of this id".into()))?.removed_at =
            Some(context.now);
        Ok(())
    })
    .await
    .map(drop)
}
