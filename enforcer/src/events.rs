//! Events and refunds: usage that is reported after it has happened, or taken back.

use kontingent_domain::{Duration, KeyId, Text, Time, digest};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    Account, Source, Usage,
    reports::{Recorded, Rejection, Report, UsageEvent},
};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{Enforcer, quantity::Quantity, report_queue::Pending, snapshot::Snapshot};

/// How far a sender's clock may be ahead of ours.
const MAX_CLOCK_SKEW: Duration = Duration(300_000);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = UsageEvent)]
pub(crate) struct Event {
    /// Unique within the tenant. The same event again is not billed again.
    #[schema(value_type = String, max_length = 256)]
    id: Text,
    tenant: String,
    operation: String,
    #[serde(default)]
    #[schema(value_type = i64, minimum = 0, default = 1)]
    quantity: Quantity<0>,
    /// Picks the period and the plan. Default: now.
    #[schema(value_type = Option<String>, format = DateTime)]
    time: Option<Time>,
    /// Default: that of `key_id`.
    project: Option<String>,
    key_id: Option<String>,
    #[schema(value_type = Option<String>, max_length = 256)]
    user: Option<Text>,
}

impl Event {
    /// Validates the event, and looks up its names. `index` is its place in the batch, for errors.
    fn resolve(
        &self,
        snapshot: &Snapshot,
        source: Source,
        now: Time,
        index: usize,
    ) -> Result<UsageEvent, Problem> {
        let field = |name| format!("events[{index}].{name}");
        let tenant = snapshot.tenant_named(&self.tenant);
        let tenant = tenant
            .ok_or_else(|| Problem::invalid(field("tenant"), "there is no tenant of this name"))?;
        let at = self.time.unwrap_or(now);
        if at > now + MAX_CLOCK_SKEW {
            return Err(Problem::invalid(
                field("time"),
                format_args!("it is in the future; now is {now}"),
            ));
        }
        let own_key = |id: &String| {
            id.parse().ok().filter(|key: &KeyId| snapshot.key_owner(*key) == Some(tenant.id))
        };
        let key = self.key_id.as_ref().map(|id| {
            own_key(id).ok_or_else(|| {
                Problem::invalid(field("key_id"), "the tenant has no key of this id")
            })
        });
        let key = key.transpose()?;
        let tenant = snapshot.counted_as(tenant, key);
        let (subscription, subscription_id) = self
            .time
            .map_or_else(|| tenant.subscription_now(now), |time| tenant.subscription_at(time));
        let item =
            subscription.terms.reported_item(&snapshot.globals, &self.operation, self.quantity.0);
        let item = item.map_err(|problem| problem.with_field(format_args!("events[{index}]")))?;
        let named = snapshot.projects.named(tenant.id, self.project.as_deref());
        let named = named.map_err(|code| Problem::from(code).with_field(field("project")))?;
        let project = named.or(snapshot.key_project(key));
        let account = Account {
            tenant: tenant.id,
            subscription: subscription_id,
            key,
            user: self.user.clone(),
            project,
        };
        let content = (
            item.operation,
            self.quantity.0,
            self.time.map(|time| time.0),
            account.key,
            &self.user,
        );
        let (content, named) =
            (rmp_serde::to_vec(&content).unwrap_or_default(), named.map(|id| id.0.to_le_bytes()));
        Ok(UsageEvent {
            id: self.id.clone(),
            content_hash: digest(
                [&content[..]].into_iter().chain(named.as_ref().map(|id| &id[..])),
            ),
            usage: Usage { account, at, items: vec![item] },
            // Only events need a plan. A refund comes off its month's usage, whatever the plan was.
            is_out_of_service: source == Source::Reported
                && subscription.terms.version.is_none()
                && subscription_id.is_billed(),
        })
    }
}

impl Enforcer {
    /// Records all of the events or none. Returns how many were new.
    pub(crate) async fn record_events(
        &self,
        source: Source,
        events: &[Event],
    ) -> Result<usize, Problem> {
        let events: Vec<_> = {
            let (snapshot, now) = (self.snapshot.read(), self.store.clock.now());
            events
                .iter()
                .enumerate()
                .map(|(index, event)| event.resolve(&snapshot, source, now, index))
                .collect::<Result<_, _>>()?
        };
        let pending = Pending { report: Report::Events(source, events), reservation: None };
        match self.record(pending, Default::default()).await? {
            Recorded::Events(new) => Ok(new),
            Recorded::Rejected(index, why) => Err(rejected(index, why)),
            Recorded::End(_) => Err(Code::Internal.into()),
        }
    }
}

fn rejected(index: usize, why: Rejection) -> Problem {
    let (code, field, reason) = match why {
        Rejection::Conflict => {
            (Code::IdempotencyConflict, "id", "this id is known with other content")
        }
        Rejection::OutOfService => (
            Code::InvalidRequest,
            "time",
            "the tenant had no plan at that time, so no statement would bill it; give a time within its service",
        ),
        Rejection::TooLarge => (
            Code::QuantityTooLarge,
            "quantity",
            "the tenant's usage within a month of that time would reach 8 × 10^18, more than a statement can hold",
        ),
    };
    Problem::new(code, format_args!("{reason}; nothing was recorded"))
        .with_field(format_args!("events[{index}].{field}"))
}
