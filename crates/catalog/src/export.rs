//! Writes the catalog out as a file. Applying that file changes nothing.

use std::collections::BTreeMap;

use kontingent_domain::{Calendar, CatalogFile, Name, PlanRef, TenantChange, Time, Versions};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Result, Store};
use sqlx::types::Json;

use crate::{Globals, plans, tenants::TenantRecord};

pub async fn export(store: &Store, actor: &Actor) -> Result<CatalogFile> {
    actor.require(Permission::Read)?;
    let mut tx = store.postgres.snapshot().await?;
    let (globals, mut versions) =
        (Globals::load(&mut tx).await?, plans::load_latest(&mut tx).await?);
    let records = sqlx::query_scalar!(
        r#"select record as "record!: Json<TenantRecord>" from tenant_records where name is not null"#
    );
    let (records, now) = (records.fetch_all(&mut *tx).await?, store.clock.now());
    plans::load_referenced(&mut tx, &mut versions, records.iter().map(|record| &record.0), [])
        .await?;
    Ok(CatalogFile {
        version: Some(1),
        operations: as_section(globals.operations),
        plans: as_section(plans::latest_definitions(&versions)),
        guards: as_section(globals.guards),
        gateway: Some(globals.gateway),
        issuers: as_section(globals.issuers),
        tenants: records
            .into_iter()
            .filter_map(|Json(record)| {
                Some((record.name.clone()?, tenant_entry(record, &versions, now)))
            })
            .collect(),
    })
}

fn as_section<T>(entries: BTreeMap<Name, T>) -> BTreeMap<Name, Option<T>> {
    entries.into_iter().map(|(name, entry)| (name, Some(entry))).collect()
}

pub fn to_yaml(file: &CatalogFile) -> String {
    serde_saphyr::to_string(file).expect("the catalog's maps have text keys")
}

/// Leaves out each field that has its default.
fn tenant_entry(record: TenantRecord, versions: &Versions, now: Time) -> TenantChange {
    fn unless_default<T: PartialEq>(value: T, default: T) -> Option<T> {
        (value != default).then_some(value)
    }
    let current = record.plan_version_at(versions, now).map(|version| version.reference());
    // The version is written only if a catalog file pinned the tenant to it.
    let plan = if record.was_applied(current.as_ref()) {
        current
    } else {
        current.map(|current| PlanRef { version: None, ..current })
    };
    let (calendar, default) = (record.calendars.latest().clone(), Calendar::default());
    TenantChange {
        name: None,
        plan: Some(plan),
        time_zone: unless_default(calendar.time_zone, default.time_zone),
        billing_day: unless_default(calendar.billing_day, default.billing_day).map(i64::from),
        week_start: unless_default(calendar.week_start, default.week_start),
        status: unless_default(record.status, Default::default()),
        limits: unless_default(
            record.timeline.current(now).own_limits(versions),
            Default::default(),
        ),
        starts_at: unless_default(record.timeline[0].starts_at, record.created_at),
        bill_from: unless_default(record.bill_from, record.created_at),
        stripe: unless_default(record.stripe.latest(), None),
        low_credit: unless_default(record.low_credit, None),
        features: unless_default(record.features, Default::default()),
        display_name: unless_default(record.display_name, None),
        billing_reference: unless_default(record.billing_reference, None),
        region: unless_default(record.region, None),
        metadata: unless_default(record.metadata, Default::default()),
    }
}
