//! Writes tenants and their subscriptions to Postgres, with their audit entries.

use kontingent_domain::{
    Cause, Duration, OwnBudget, PlanVersion, Subscription, TenantId, Time, Versions, bill::Cutoff,
};
use kontingent_store::{Change, Edit, ROWS_PER_STATEMENT, Result, json};
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{TenantRecord, currency::check_currency_change};

/// A tenant before a change (`None` if it is new), and after it.
type BeforeAndAfter = (Option<TenantRecord>, TenantRecord);

/// Writes the tenants that have changed, and gives new ones their ids. A change gets an audit entry
/// only if it shows in `to_audit_state`.
pub(crate) async fn save(
    edit: &mut Edit,
    versions: &Versions,
    tenants: &mut [BeforeAndAfter],
) -> Result<()> {
    for batch in tenants.chunks_mut(ROWS_PER_STATEMENT) {
        edit.keep_alive().await?;
        save_batch(edit, versions, batch).await?;
    }
    Ok(())
}

async fn save_batch(
    edit: &mut Edit,
    versions: &Versions,
    tenants: &mut [BeforeAndAfter],
) -> Result<()> {
    let mut changed: Vec<_> =
        tenants.iter_mut().filter(|(before, after)| before.as_ref() != Some(after)).collect();
    if changed.is_empty() {
        return Ok(());
    }
    for (before, after) in &changed {
        if let Some(before) = before {
            check_currency_change(edit, versions, before, after).await?;
        }
    }
    let new_tenants = changed.iter().filter(|(before, _)| before.is_none()).count() as i32;
    let ids = sqlx::query_scalar!(
        r#"select nextval('tenants_id_seq') as "id!" from generate_series(1, $1)"#,
        new_tenants
    );
    let mut ids = ids.fetch_all(&mut *edit.tx).await?.into_iter().map(TenantId);
    let mut subscriptions = Vec::new();
    let (mut cancelled_tenant_ids, mut cancelled_ids) = (Vec::new(), Vec::new());
    for (before, after) in &mut changed {
        if after.id == TenantRecord::UNSAVED {
            after.id = ids.next().ok_or(sqlx::Error::RowNotFound)?;
        }
        after.timeline.assign_ids(&mut after.last_subscription_id);
        let stored = before.as_ref().map_or(&[][..], |before| &before.timeline);
        // Only the subscriptions from the first difference on are written.
        let unchanged =
            stored.iter().zip(after.timeline.iter()).take_while(|(old, new)| old == new).count();
        for gone in stored[unchanged..]
            .iter()
            .filter(|old| !after.timeline[unchanged..].iter().any(|new| new.id == old.id))
        {
            cancelled_tenant_ids.push(after.id.0);
            cancelled_ids.push(gone.id.0);
        }
        subscriptions.extend(after.timeline[unchanged..].iter().map(|subscription| {
            let mut row = json(subscription);
            row["tenant_id"] = after.id.0.into();
            // These two causes are not plan changes, so `announce_plan_changes` must skip them.
            row["announced"] = matches!(subscription.cause, Cause::Start | Cause::Limits).into();
            row
        }));
        let (old, new) = (
            before.as_ref().map(|before| before.to_audit_state(versions, edit.now)),
            after.to_audit_state(versions, edit.now),
        );
        if old.as_ref() != Some(&new) {
            edit.changes.push(
                Change::new("tenant", after.label(), old.as_ref(), Some(&new)).of_tenant(after.id),
            );
        }
    }

    let rows =
        changed.iter().map(|(before, after)| after.to_row(before.is_none(), versions, edit.now));
    sqlx::query!(
        "insert into tenants as old (id, public_id, name, status, display_name, billing_reference, metadata, calendars,
             applied_plan, caps, budget, low_credit, features, discounts, stripe, last_subscription_id, bill_from,
             region, moves, created_at, deleted_at, close_at, revision)
         select id, public_id, name, status, display_name, billing_reference, metadata, calendars,
             applied_plan, caps, budget, low_credit, features, discounts, stripe, last_subscription_id, bill_from,
             region, moves, created_at, deleted_at, close_at, $2
         from jsonb_populate_recordset(null::tenants, $1)
         on conflict (id) do update set
             name = excluded.name, status = excluded.status, display_name = excluded.display_name,
             billing_reference = excluded.billing_reference, metadata = excluded.metadata,
             calendars = excluded.calendars, applied_plan = excluded.applied_plan, caps = excluded.caps,
             budget = excluded.budget, low_credit = excluded.low_credit, features = excluded.features,
             discounts = excluded.discounts, stripe = excluded.stripe, region = excluded.region, moves = excluded.moves,
             last_subscription_id = excluded.last_subscription_id, deleted_at = excluded.deleted_at,
             close_at = least(old.close_at, excluded.close_at), revision = excluded.revision",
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
             limits, sets_limits, pricing, reset_usage, restart_period, add_ons, sets_add_ons, announced)
         select tenant_id, id, given_id, cause, starts_at, scheduled, plan_version_id,
             limits, sets_limits, pricing, reset_usage, restart_period, add_ons, sets_add_ons, announced
         from jsonb_populate_recordset(null::subscriptions, $1)
         on conflict (tenant_id, id) do update set starts_at = excluded.starts_at, given_id = excluded.given_id,
             plan_version_id = excluded.plan_version_id, limits = excluded.limits,
             pricing = excluded.pricing, reset_usage = excluded.reset_usage, add_ons = excluded.add_ons",
        Value::from(subscriptions),
        &cancelled_tenant_ids,
        &cancelled_ids,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.has_unaudited_writes = true;
    Ok(())
}

impl TenantRecord {
    /// The row for the `tenants` table. A change can bring the tenant's next statement forward, so
    /// `close_at` is set to the first cutoff from now on; `save` keeps the stored time if that is
    /// earlier.
    fn to_row(&self, is_new: bool, versions: &Versions, now: Time) -> Value {
        let before_now = Cutoff::period_end(now - Duration(1));
        let mut row = json(self);
        row["close_at"] =
            json(&self.contract(versions).next_cutoff((!is_new).then_some(before_now)).at);
        row
    }

    /// The tenant as the audit log shows it.
    fn to_audit_state(&self, versions: &Versions, now: Time) -> Value {
        let plan =
            |terms: &Subscription| versions.get(terms.plan_version_id).map(PlanVersion::reference);
        let pending = |terms: &Subscription| {
            with_unless_empty(
                json!({
                    "at": terms.starts_at,
                    "plan": plan(terms),
                    "limits": terms.sets_limits.then_some(&terms.limits),
                    "pricing": terms.pricing,
                    "reset_usage": terms.reset_usage,
                }),
                [
                    ("add_ons", json(&terms.sets_add_ons)),
                    ("restart_period", terms.restart_period.into()),
                ],
            )
        };
        let (terms, calendar) = (self.timeline.current(now), self.calendars.latest());
        let caps = self.caps_in_force().map(|cap| (cap.name().to_string(), cap.max));
        let state = json!({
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
        });
        let budget = self.budget_in_force().map(
            |OwnBudget { amount, alert_at, .. }| json!({"amount": amount, "alert_at": alert_at}),
        );
        let discounts = self.discounts.iter().filter(|own| own.withdrawn_at.is_none());
        let discounts = discounts.map(|own| {
            (own.id.to_string(), json!({"percent": own.percent, "periods": own.periods}))
        });
        with_unless_empty(
            state,
            [
                ("region", json(&self.region)),
                ("budget", budget.into()),
                ("low_credit", json(&self.low_credit)),
                ("add_ons", json(&terms.add_ons)),
                ("features", json(&self.features)),
                ("discounts", discounts.collect()),
            ],
        )
    }
}

fn with_unless_empty<const N: usize>(mut object: Value, fields: [(&str, Value); N]) -> Value {
    for (name, value) in fields {
        if ![Value::Null, json!(false), json!({})].contains(&value) {
            object[name] = value;
        }
    }
    object
}

/// Sets when a worker should next look for a statement to close. `None` if there will be no more.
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

/// Makes enforcers read the tenant again, after a change to its grants or its credits. It also
/// waits for a closing of the tenant's statement, and keeps the next one waiting.
pub async fn mark_changed(edit: &mut Edit, tenant: TenantId) -> sqlx::Result<()> {
    let marking =
        sqlx::query!("update tenants set revision = $2 where id = $1", tenant.0, edit.revision);
    marking.execute(&mut *edit.tx).await.map(drop)
}
