use std::collections::BTreeMap;

use kontingent_domain::{
    Calendar, Calendars, Invalid, Name, Operations, OwnLimits, PlanRef, Status, TenantChange,
    TenantId, Text, Time,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sqlx::types::Json;

use super::plans::Versions;
use crate::{Change, Result, edit::Edit};

/// A row of `tenants`, with the terms of its latest subscription.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Tenant {
    name: Name,
    status: Status,
    display_name: Option<Text>,
    billing_reference: Option<Text>,
    metadata: Map<String, Value>,
    calendars: Calendars,
    applied_plan: Option<PlanRef>,
    plan_version_id: Option<i32>,
    limits: OwnLimits,
}

impl Tenant {
    fn new(name: Name, calendar: Calendar) -> Self {
        Self {
            name,
            status: Status::Active,
            display_name: None,
            billing_reference: None,
            metadata: Map::new(),
            calendars: Calendars::new(calendar),
            applied_plan: None,
            plan_version_id: None,
            limits: OwnLimits::new(),
        }
    }

    fn change(
        &mut self,
        change: TenantChange,
        versions: &Versions,
        now: Time,
    ) -> Result<(), Invalid> {
        self.calendars.change(change.calendar(self.calendars.latest()), now);
        // The same file again must not undo a move that was made in another way.
        if let Some(plan) = change.plan.filter(|plan| *plan != self.applied_plan) {
            let id = plan.as_ref().map(|plan| versions.resolve(plan)).transpose();
            self.plan_version_id = id.map_err(|invalid| invalid.within("plan"))?;
            self.applied_plan = plan;
        }
        self.status = change.status.unwrap_or(self.status);
        set(&mut self.display_name, change.display_name);
        set(&mut self.billing_reference, change.billing_reference);
        set(&mut self.metadata, change.metadata);
        set(&mut self.limits, change.limits);
        Ok(())
    }

    /// Moves it to its plan's latest version, unless a file has pinned the one it is on.
    fn migrate(&mut self, plans: &[Name], versions: &Versions) {
        let Some(current) = versions.get(self.plan_version_id) else { return };
        let pinned = PlanRef { name: current.plan.clone(), version: Some(current.version) };
        if plans.contains(&current.plan) && self.applied_plan != Some(pinned) {
            self.plan_version_id = versions.latest(&current.plan).map(|latest| latest.id);
        }
    }

    /// A misspelt removal would leave the limit in force without a word.
    fn check_removals(&self, versions: &Versions) -> Result<(), Invalid> {
        let Some(version) = versions.get(self.plan_version_id) else { return Ok(()) };
        let limits = &version.definition.limits;
        match self.limits.iter().find(|(name, own)| own.is_none() && !limits.contains_key(*name)) {
            Some((name, _)) => Err(Invalid::unknown("plan limit", name, limits.keys())
                .within(name)
                .within("limits")),
            None => Ok(()),
        }
    }

    fn terms(&self) -> (Option<i32>, &OwnLimits) {
        (self.plan_version_id, &self.limits)
    }

    fn describe(&self, versions: &Versions) -> Value {
        let plan =
            versions.get(self.plan_version_id).map(|on| format!("{}@{}", on.plan, on.version));
        let Calendar { time_zone, billing_day, week_start } = self.calendars.latest();
        json!({
            "plan": plan, "plan_in_file": self.applied_plan, "limits": self.limits, "status": self.status,
            "time_zone": time_zone, "billing_day": billing_day, "week_start": week_start,
            "display_name": self.display_name, "billing_reference": self.billing_reference,
            "metadata": self.metadata,
        })
    }
}

fn set<T>(field: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *field = given;
    }
}

pub(super) async fn apply(
    edit: &mut Edit,
    mut given: BTreeMap<Name, TenantChange>,
    migrating: &[Name],
    versions: &Versions,
    operations: &Operations,
) -> Result<()> {
    let mut stored = load(edit, given.keys(), migrating).await?;
    for name in stored.keys() {
        given.entry(name.clone()).or_default();
    }
    let mut changed = Vec::new();
    for (name, change) in given {
        let place = |invalid: Invalid| invalid.within(&name).within("tenants");
        change.check(operations).map_err(place)?;
        let before = stored.remove(&name);
        let mut after = before
            .clone()
            .unwrap_or_else(|| Tenant::new(name.clone(), change.calendar(&Calendar::default())));
        after.change(change, versions, edit.now).map_err(place)?;
        after.migrate(migrating, versions);
        if before.as_ref().is_none_or(|before| before.limits != after.limits) {
            after.check_removals(versions).map_err(place)?;
        }
        if before.as_ref() != Some(&after) {
            changed.push((before, after));
        }
    }

    let ids = save(edit, &changed).await?;
    for (before, after) in changed {
        let (old, new) = (before.map(|before| before.describe(versions)), after.describe(versions));
        edit.changes.push(
            Change::new("tenant", &after.name, old.as_ref(), Some(&new))
                .of_tenant(ids[&*after.name]),
        );
    }
    Ok(())
}

/// The named tenants, and those on the given plans.
async fn load(
    edit: &mut Edit,
    names: impl Iterator<Item = &Name>,
    plans: &[Name],
) -> sqlx::Result<BTreeMap<Name, Tenant>> {
    let tenants = sqlx::query_scalar!(
        r#"select to_jsonb(t) || to_jsonb(s) as "tenant!: Json<Tenant>"
           from tenants t
           cross join lateral (
               select plan_version_id, limits from subscriptions where tenant_id = t.id order by id desc limit 1
           ) s
           left join plan_versions v on v.id = s.plan_version_id
           where t.name = any($1) or v.plan = any($2)"#,
        &names.map(Name::to_string).collect::<Vec<_>>(),
        &plans.iter().map(Name::to_string).collect::<Vec<_>>(),
    )
    .persistent(false);
    let tenants = tenants.fetch_all(&mut *edit.tx).await?;
    Ok(tenants.into_iter().map(|Json(tenant)| (tenant.name.clone(), tenant)).collect())
}

/// Writes the tenants, and a subscription for each whose terms are new. Returns their ids.
async fn save(
    edit: &mut Edit,
    changed: &[(Option<Tenant>, Tenant)],
) -> sqlx::Result<BTreeMap<String, TenantId>> {
    let ids = sqlx::query!(
        r#"insert into tenants
               (name, status, display_name, billing_reference, metadata, calendars, applied_plan, created_at, revision)
           select name, status, display_name, billing_reference, metadata, calendars, applied_plan, $2, $3
           from jsonb_populate_recordset(null::tenants, $1)
           on conflict (name) do update set
               status = excluded.status, display_name = excluded.display_name,
               billing_reference = excluded.billing_reference, metadata = excluded.metadata,
               calendars = excluded.calendars, applied_plan = excluded.applied_plan, revision = excluded.revision
           returning name, id as "id: TenantId""#,
        crate::json(&changed.iter().map(|(_, after)| after).collect::<Vec<_>>()),
        edit.now,
        edit.revision,
    )
    .fetch_all(&mut *edit.tx)
    .await?;
    let ids: BTreeMap<_, _> = ids.into_iter().map(|row| (row.name, row.id)).collect();

    let subscriptions = changed
        .iter()
        .filter(|(before, after)| before.as_ref().map(Tenant::terms) != Some(after.terms()))
        .map(|(_, new)| json!({"tenant_id": ids[&*new.name], "plan_version_id": new.plan_version_id, "limits": new.limits}));
    sqlx::query!(
        "insert into subscriptions (tenant_id, plan_version_id, limits, starts_at)
         select tenant_id, plan_version_id, limits, $2 from jsonb_populate_recordset(null::subscriptions, $1)",
        subscriptions.collect::<Value>(),
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    Ok(ids)
}
