//! The catalog as a file that `apply` finds nothing to change in.

use std::collections::BTreeMap;

use kontingent_domain::{Calendar, CatalogFile, Name, Plan, PlanRef, TenantChange, Time, Versions};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Result, Store};
use sqlx::types::Json;

use crate::{Globals, plans, tenants::TenantRecord};

pub async fn export(store: &Store, actor: &Actor) -> Result<CatalogFile> {
    actor.require(Permission::Read)?;
    let mut tx = store.postgres.snapshot().await?;
    let (globals, mut versions) = (Globals::load(&mut tx).await?, plans::latest(&mut tx).await?);
    let records = sqlx::query_scalar!(
        r#"select record as "record!: Json<TenantRecord>" from tenant_records where name is not null"#
    );
    let (records, now) = (records.fetch_all(&mut *tx).await?, store.clock.now());
    plans::complete(&mut tx, &mut versions, records.iter().map(|record| &record.0), []).await?;
    Ok(CatalogFile {
        version: Some(1),
        operations: given(globals.operations),
        plans: given(latest_plans(&versions)),
        guards: given(globals.guards),
        gateway: Some(globals.gateway),
        issuers: given(globals.issuers),
        tenants: records
            .into_iter()
            .filter_map(|Json(record)| Some((record.name.clone()?, entry(record, &versions, now))))
            .collect(),
    })
}

fn given<T>(entries: BTreeMap<Name, T>) -> BTreeMap<Name, Option<T>> {
    entries.into_iter().map(|(name, entry)| (name, Some(entry))).collect()
}

pub fn to_yaml(file: &CatalogFile) -> String {
    serde_saphyr::to_string(file).expect("the catalog's maps have text keys")
}

pub(crate) fn latest_plans(versions: &Versions) -> BTreeMap<Name, Plan> {
    versions.all_latest().map(|latest| (latest.plan.clone(), latest.definition.clone())).collect()
}

/// Leaves out what a new tenant would have anyway.
fn entry(record: TenantRecord, versions: &Versions, now: Time) -> TenantChange {
    fn unless<T: PartialEq>(value: T, usual: T) -> Option<T> {
        (value != usual).then_some(value)
    }
    let on = record.version(versions, now).map(|on| on.reference());
    let plan = if record.was_applied(on.as_ref()) {
        on
    } else {
        on.map(|on| PlanRef { version: None, ..on })
    };
    let (calendar, usual) = (record.calendars.latest().clone(), Calendar::default());
    TenantChange {
        name: None,
        plan: Some(plan),
        time_zone: unless(calendar.time_zone, usual.time_zone),
        billing_day: unless(calendar.billing_day, usual.billing_day).map(i64::from),
        week_start: unless(calendar.week_start, usual.week_start),
        status: unless(record.status, Default::default()),
        limits: unless(record.timeline.current(now).own_limits(versions), Default::default()),
        starts_at: unless(record.timeline[0].starts_at, record.created_at),
        bill_from: unless(record.bill_from, record.created_at),
        stripe: unless(record.stripe.latest(), None),
        display_name: unless(record.display_name, None),
        billing_reference: unless(record.billing_reference, None),
        metadata: unless(record.metadata, Default::default()),
    }
}
