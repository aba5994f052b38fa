//! A tenant as it is stored: its row and its subscriptions.

use kontingent_domain::{
    Calendars, Cap, Cause, Duration, Metadata, Name, PlanRef, PlanVersion, Status, StripeExports,
    Subscription, SubscriptionId, TenantId, Text, Time, Timeline, Versions,
    bill::{Contract, Cutoff},
};
use kontingent_store::{Change, Edit, ROWS_PER_STATEMENT, json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgExecutor, types::Json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    /// `UNSAVED` until it is saved.
    pub id: TenantId,
    pub public_id: String,
    /// `None` once it is deleted.
    pub name: Option<Name>,
    pub status: Status,
    pub display_name: Option<Text>,
    pub billing_reference: Option<Text>,
    pub metadata: Metadata,
    pub calendars: Calendars,
    /// `None` until a catalog file has given one.
    pub applied_plan: Option<AppliedPlan>,
    pub caps: Vec<Cap>,
    pub stripe: StripeExports,
    pub last_subscription_id: SubscriptionId,
    pub bill_from: Time,
    pub created_at: Time,
    pub deleted_at: Option<Time>,
    #[serde(skip_serializing)]
    pub timeline: Timeline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedPlan {
    pub plan: Option<PlanRef>,
}

/// A tenant as it was, unless it is new, and as it is to be.
pub(crate) type Revised = (Option<TenantRecord>, TenantRecord);

impl TenantRecord {
    pub(super) const UNSAVED: TenantId = TenantId(0);

    pub async fn load(from: impl PgExecutor<'_>, id: TenantId) -> sqlx::Result<Self> {
        let record = sqlx::query_scalar!(
            r#"select record as "record!: Json<TenantRecord>" from tenant_records where id = $1"#,
            id.0
        );
        Ok(record.fetch_one(from).await?.0)
    }

    /// The named tenants, and those that were, are or will be on the plans.
    pub(crate) async fn load_all<'a>(
        connection: &mut PgConnection,
        names: impl IntoIterator<Item = &'a Name>,
        plans: &[Name],
    ) -> sqlx::Result<Vec<Self>> {
        let ids = sqlx::query_scalar!(
            "select id from tenants where name is not null and id in (
                 select id from tenants where name in (select unnest($1::text[]))
                 union
                 select tenant_id from subscriptions join plan_versions v on v.id = plan_version_id where plan = any($2)
             )
             order by name",
            &names.into_iter().map(Name::to_string).collect::<Vec<_>>(),
            &plans.iter().map(Name::to_string).collect::<Vec<_>>(),
        );
        let mut all = Vec::new();
        for ids in ids.fetch_all(&mut *connection).await?.chunks(ROWS_PER_STATEMENT) {
            let records = sqlx::query_scalar!(
                r#"select record as "record!: Json<TenantRecord>" from tenant_records where id = any($1) order by name"#,
                ids
            );
            all.extend(
                records.fetch_all(&mut *connection).await?.into_iter().map(|record| record.0),
            );
        }
        Ok(all)
    }

    /// Whether the last catalog file to give it a plan gave this one.
    pub(crate) fn was_applied(&self, plan: Option<&PlanRef>) -> bool {
        self.applied_plan.as_ref().is_some_and(|applied| applied.plan.as_ref() == plan)
    }

    /// What messages call it.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.public_id)
    }

    pub fn version<'a>(&self, versions: &'a Versions, now: Time) -> Option<&'a PlanVersion> {
        versions.get(self.timeline.current(now).plan_version_id)
    }

    pub fn caps_in_force(&self) -> impl Iterator<Item = &Cap> {
        self.caps.iter().filter(|cap| cap.removed_at.is_none())
    }

    pub fn contract<'a>(&'a self, versions: &'a Versions) -> Contract<'a> {
        let Self { calendars, timeline, bill_from, created_at, .. } = self;
        Contract {
            calendars,
            subscriptions: timeline,
            versions,
            bill_from: *bill_from,
            created_at: *created_at,
            old_step_rule_until: Time::EPOCH,
        }
    }

    /// Its row, with the first cut that this change can have brought forward.
    fn row(&self, is_new: bool, versions: &Versions, now: Time) -> Value {
        let before_now = Cutoff::period_end(now - Duration(1));
        let mut row = json(self);
        row["close_at"] =
            json(&self.contract(versions).next_cutoff((!is_new).then_some(before_now)).at);
        row
    }

    /// For the audit log.
    fn describe(&self, versions: &Versions, now: Time) -> Value {
        let plan =
            |terms: &Subscription| versions.get(terms.plan_version_id).map(PlanVersion::reference);
        let pending = |terms: &Subscription| {
            json!({
                "at": terms.starts_at,
                "plan": plan(terms),
                "limits": terms.sets_limits.then_some(&terms.limits),
                "pricing": terms.pricing,
                "reset_usage": terms.reset_usage,
            })
        };
        let (terms, calendar) = (self.timeline.current(now), self.calendars.latest());
        let caps = self.caps_in_force().map(|cap| (cap.name().to_string(), cap.max));
        json!({
            "plan": plan(terms),
            "limits": terms.limits,
            "pricing": terms.pricing,
            "status": self.status,
            "usage_reset_at": self.timeline.last_reset(terms.starts_at),
            "pending": self.timeline.pending(now).iter().map(pending).collect::<Value>(),
            "time_zone": calendar.time_zone,
            "billing_day": calendar.billing_day,
            "week_start": calendar.week_start,
            "display_name": self.display_name,
            "billing_reference": self.billing_reference,
            "metadata": self.metadata,
            "caps": caps.collect::<Value>(),
            "stripe": self.stripe.latest(),
            "starts_at": self.timeline[0].starts_at,
            "bill_from": self.bill_from,
        })
    }
}

/// When a worker should next look for a statement to close. `None` if there will be no more.
pub async fn set_close_at(
    connection: &mut PgConnection,
    tenant: TenantId,
    at: Option<Time>,
) -> sqlx::Result<()> {
    sqlx::query!("update tenants set close_at = $2 where id = $1", tenant.0, at)
        .execute(connection)
        .await
        .map(drop)
}

/// Writes those that differ from what they were, and notes what a person would call a change.
pub(crate) async fn save(
    edit: &mut Edit,
    versions: &Versions,
    tenants: &mut [Revised],
) -> sqlx::Result<()> {
    for some in tenants.chunks_mut(ROWS_PER_STATEMENT) {
        edit.keep_alive().await?;
        save_some(edit, versions, some).await?;
    }
    Ok(())
}

async fn save_some(
    edit: &mut Edit,
    versions: &Versions,
    tenants: &mut [Revised],
) -> sqlx::Result<()> {
    let mut changed: Vec<_> =
        tenants.iter_mut().filter(|(before, after)| before.as_ref() != Some(after)).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let new = changed.iter().filter(|(before, _)| before.is_none()).count() as i32;
    let ids = sqlx::query_scalar!(
        r#"select nextval('tenants_id_seq') as "id!" from generate_series(1, $1)"#,
        new
    );
    let mut ids = ids.fetch_all(&mut *edit.tx).await?.into_iter().map(TenantId);
    let (mut subscriptions, mut cancelled) = (Vec::new(), (Vec::new(), Vec::new()));
    for (before, after) in &mut changed {
        if after.id == TenantRecord::UNSAVED {
            after.id = ids.next().ok_or(sqlx::Error::RowNotFound)?;
        }
        after.timeline.assign_ids(&mut after.last_subscription_id);
        let stored = before.as_ref().map_or(&[][..], |before| &before.timeline);
        let same =
            stored.iter().zip(after.timeline.iter()).take_while(|(old, new)| old == new).count();
        for gone in stored[same..]
            .iter()
            .filter(|old| !after.timeline[same..].iter().any(|new| new.id == old.id))
        {
            cancelled.0.push(after.id.0);
            cancelled.1.push(gone.id.0);
        }
        subscriptions.extend(after.timeline[same..].iter().map(|subscription| {
            let mut row = json(subscription);
            row["tenant_id"] = after.id.0.into();
            row["announced"] = matches!(subscription.cause, Cause::Start | Cause::Limits).into();
            row
        }));
        let (old, new) = (
            before.as_ref().map(|before| before.describe(versions, edit.now)),
            after.describe(versions, edit.now),
        );
        if old.as_ref() != Some(&new) {
            edit.changes.push(
                Change::new("tenant", after.label(), old.as_ref(), Some(&new)).of_tenant(after.id),
            );
        }
    }

    let rows =
        changed.iter().map(|(before, after)| after.row(before.is_none(), versions, edit.now));
    sqlx::query!(
        "insert into tenants as old (id, public_id, name, status, display_name, billing_reference, metadata, calendars,
             applied_plan, caps, stripe, last_subscription_id, bill_from, created_at, deleted_at, close_at, revision)
         select id, public_id, name, status, display_name, billing_reference, metadata, calendars, applied_plan, caps,
                stripe, last_subscription_id, bill_from, created_at, deleted_at, close_at, $2
         from jsonb_populate_recordset(null::tenants, $1)
         on conflict (id) do update set
             name = excluded.name, status = excluded.status, display_name = excluded.display_name,
             billing_reference = excluded.billing_reference, metadata = excluded.metadata,
             calendars = excluded.calendars, applied_plan = excluded.applied_plan, caps = excluded.caps,
             stripe = excluded.stripe, last_subscription_id = excluded.last_subscription_id,
             deleted_at = excluded.deleted_at, close_at = least(old.close_at, excluded.close_at),
             revision = excluded.revision",
        rows.collect::<Value>(),
        edit.revision,
    )
    .execute(&mut *edit.tx)
    .await?;
    sqlx::query!(
        "with cancelled as (
             delete from subscriptions where (tenant_id, id) in (select * from unnest($2::bigint[], $3::bigint[]))
         )
         insert into subscriptions (tenant_id, id, given_id, cause, starts_at, scheduled, plan_version_id,
             limits, sets_limits, pricing, reset_usage, announced)
         select tenant_id, id, given_id, cause, starts_at, scheduled, plan_version_id,
             limits, sets_limits, pricing, reset_usage, announced
         from jsonb_populate_recordset(null::subscriptions, $1)
         on conflict (tenant_id, id) do update set starts_at = excluded.starts_at, given_id = excluded.given_id,
             plan_version_id = excluded.plan_version_id, limits = excluded.limits,
             pricing = excluded.pricing, reset_usage = excluded.reset_usage",
        Value::from(subscriptions),
        &cancelled.0,
        &cancelled.1,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.has_unaudited_writes = true;
    Ok(())
}
