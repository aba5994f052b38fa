//! A tenant as it is stored: its row and its subscriptions.

use kontingent_domain::{
    Calendars, Cap, Discount, Features, Invalid, Limits, Metadata, Money, Name, OwnBudget, PlanRef,
    PlanVersion, Status, StripeExports, SubscriptionId, TenantId, Text, Time, Timeline, Versions,
    bill::Contract, null_as_default, spend::check_enforceable,
};
use kontingent_store::ROWS_PER_STATEMENT;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor, types::Json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    /// `UNSAVED` until the tenant is first saved.
    pub id: TenantId,
    pub public_id: String,
    /// `None` once the tenant is deleted.
    pub name: Option<Name>,
    pub status: Status,
    pub display_name: Option<Text>,
    pub billing_reference: Option<Text>,
    /// `None` is the installation's first.
    pub region: Option<Name>,
    /// How often its home has changed.
    pub moves: i32,
    pub metadata: Metadata,
    pub calendars: Calendars,
    /// `None` until a catalog file has given the tenant a `plan`.
    pub applied_plan: Option<AppliedPlan>,
    pub caps: Vec<Cap>,
    pub budget: Option<OwnBudget>,
    pub low_credit: Option<Money>,
    #[serde(deserialize_with = "null_as_default")]
    pub features: Features,
    /// Oldest first. A statement knows each by its position, so none is ever removed.
    #[serde(deserialize_with = "null_as_default")]
    pub discounts: Vec<Discount>,
    pub stripe: StripeExports,
    pub last_subscription_id: SubscriptionId,
    pub bill_from: Time,
    pub created_at: Time,
    pub deleted_at: Option<Time>,
    #[serde(skip_serializing)]
    pub timeline: Timeline,
}

/// The `plan` that a catalog file last gave a tenant. Applying the same value again is ignored, so
/// that a file does not undo a plan change that was made through the API or the console.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedPlan {
    pub plan: Option<PlanRef>,
}

impl TenantRecord {
    pub(super) const UNSAVED: TenantId = TenantId(0);

    pub async fn load(from: impl PgExecutor<'_>, id: TenantId) -> sqlx::Result<Self> {
        let record = sqlx::query_scalar!(
            r#"select record as "record!: Json<TenantRecord>" from tenant_records where id = $1"#,
            id.0
        );
        Ok(record.fetch_one(from).await?.0)
    }

    /// In the order of `ids`.
    pub async fn load_each(
        connection: &mut PgConnection,
        ids: &[TenantId],
    ) -> sqlx::Result<Vec<Self>> {
        let records = sqlx::query_scalar!(
            r#"select (select record from tenant_records where id = wanted.id) as "record!: Json<TenantRecord>"
               from unnest($1::bigint[]) with ordinality as wanted (id, position) order by position"#,
            &ids.iter().map(|id| id.0).collect::<Vec<_>>(),
        );
        Ok(records.fetch_all(connection).await?.into_iter().map(|record| record.0).collect())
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

    /// Whether `plan` is what a catalog file last gave the tenant.
    pub(crate) fn was_applied(&self, plan: Option<&PlanRef>) -> bool {
        self.applied_plan.as_ref().is_some_and(|applied| applied.plan.as_ref() == plan)
    }

    /// The tenant's name, or its public id once it is deleted.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.public_id)
    }

    pub fn plan_version_at<'a>(
        &self,
        versions: &'a Versions,
        now: Time,
    ) -> Option<&'a PlanVersion> {
        versions.get(self.timeline.current(now).plan_version_id)
    }

    pub fn caps_in_force(&self) -> impl Iterator<Item = &Cap> {
        self.caps.iter().filter(|cap| cap.removed_at.is_none())
    }

    pub fn budget_in_force(&self) -> Option<&OwnBudget> {
        self.budget.as_ref().filter(|budget| budget.removed_at.is_none())
    }

    /// Checks the budgets of a key, a project or the tenant itself against its prices at `now`.
    pub(crate) fn check_enforceable(
        &self,
        limits: &Limits,
        versions: &Versions,
        now: Time,
    ) -> Result<(), Invalid> {
        let listed = || self.plan_version_at(versions, now).map(|own| versions.price_list(own));
        check_enforceable(self.timeline.current(now).prices(versions), limits, || {
            listed().unwrap_or_default()
        })
    }

    /// The end of the time that its current fee is for.
    pub fn term_end(&self, versions: &Versions, now: Time) -> Time {
        self.contract(versions).term_end(self.timeline.effective_now(now))
    }

    /// Call this after each change to the timeline, so that the calendar has just its restarts.
    pub(super) fn follow_restarts(&mut self, versions: &Versions, now: Time) {
        let (before, now) = (self.calendars.clone(), self.timeline.effective_now(now));
        let restarting = self.timeline.iter().filter(|terms| terms.restart_period);
        self.calendars.restart_after(&Vec::from_iter(restarting.map(|terms| terms.starts_at)), now);
        if self.calendars != before {
            self.timeline.reschedule_pending(now, &self.calendars, versions);
        }
    }

    /// Without the tenant's credits.
    pub fn contract<'a>(&'a self, versions: &'a Versions) -> Contract<'a> {
        let Self { calendars, timeline, bill_from, created_at, .. } = self;
        Contract {
            calendars,
            subscriptions: timeline,
            versions,
            credits: &[],
            discounts: &self.discounts,
            bill_from: *bill_from,
            created_at: *created_at,
            old_step_rule_until: Time::EPOCH,
        }
    }
}
