//! Warnings about what a file does that is allowed, but may cost the operator money.

use std::collections::BTreeMap;

use kontingent_domain::{Name, Operation, PlanRef, PlanVersion, Pricing, listing};
use kontingent_store::Edit;
use sqlx::types::Json;

use crate::{plans, tenants::ChangeContext};

/// Tenants who have the same plan version and prices, now or after a pending change.
struct Subscribers {
    plan: Json<Name>,
    version: i32,
    /// Negotiated prices, which replace the plan's.
    pricing: Option<Json<Pricing>>,
    count: i64,
    /// The first 20 tenants' names.
    names: Vec<String>,
}

/// Runs after the file has been applied, and looks only at the operations and plans that it names.
pub(super) async fn find(
    edit: &mut Edit,
    operations: &BTreeMap<Name, Option<Operation>>,
    named_plans: &[Name],
    context: &mut ChangeContext,
) -> sqlx::Result<Vec<String>> {
    let mut warnings = unusual_methods(operations);
    if operations.is_empty() && named_plans.is_empty() {
        return Ok(warnings);
    }
    let subscribers = subscribers(edit).await?;
    let references: Vec<_> = subscribers.iter().map(Subscribers::reference).collect();
    plans::load_referenced(&mut edit.tx, &mut context.versions, [], &references).await?;
    let first_costs = super::plans::first_costs(edit).await?;
    // Lists the operations that a version allows and that cost units, but that no charge bills.
    let given_away = |version: &PlanVersion, pricing: Option<&Pricing>| {
        let pricing = pricing.or(version.definition.pricing.as_ref())?;
        let is_named = named_plans.contains(&version.plan);
        let free = context.operations.iter().filter(|(name, operation)| {
            let cost = version.costs.get(*name).or(first_costs.get(&***name));
            (is_named || operations.contains_key(*name))
                && !operation.public
                && version.definition.allows(name)
                && cost.is_some_and(|cost| *cost > 0)
                && pricing.gives_away(name)
        });
        let free: Vec<_> = free.map(|(name, _)| name).collect();
        (!free.is_empty()).then(|| listing(free))
    };

    for latest @ PlanVersion { plan, definition, .. } in context.versions.all_latest() {
        warnings.extend(given_away(latest, None).map(|free| {
            format!("the plan `{plan}` gives away {free}: none of its charges covers that")
        }));
        if named_plans.contains(plan) && definition.may_be_used_up_cheaply() {
            warnings.push(format!(
                "on the plan `{plan}`, a tenant can use a whole month's included units and leave an \
                 hour later, for an hour's share of the fee: set `prorate: false` to bill the whole \
                 fee, or `prorate: true` to accept that"
            ));
        }
    }
    for (subscribers, reference) in subscribers.iter().zip(&references) {
        edit.keep_alive().await?;
        let Ok(version) = context.versions.resolve(reference) else { continue };
        let Some(free) = given_away(version, subscribers.pricing.as_deref()) else { continue };
        let who = subscribers.names_in_words();
        warnings.push(match subscribers.pricing {
            Some(_) => format!(
                "the negotiated prices of {who} on `{reference}` give away {free}: none of their \
                 charges covers that; make a plan change with prices that do"
            ),
            None => format!(
                "the version `{reference}` gives away {free} to {who}: none of its charges covers \
                 that; move them to a version whose charges do"
            ),
        });
    }
    Ok(warnings)
}

impl Subscribers {
    fn reference(&self) -> PlanRef {
        PlanRef { name: self.plan.0.clone(), version: Some(self.version) }
    }

    fn names_in_words(&self) -> String {
        let names: Vec<_> = self.names.iter().map(|name| format!("`{name}`")).collect();
        match self.count - names.len() as i64 {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }
}

/// Leaves out tenants on a plan's latest version without negotiated prices: the warning about the
/// plan covers them.
async fn subscribers(edit: &mut Edit) -> sqlx::Result<Vec<Subscribers>> {
    sqlx::query_as!(
        Subscribers,
        r#"select to_jsonb(plan) as "plan!: _", version, pricing as "pricing: _", count(distinct name) as "count!",
               (array_agg(distinct name order by name))[:20] as "names!"
           from subscriptions s join plan_versions v on v.id = plan_version_id join tenants t on t.id = tenant_id
           where name is not null and (pricing is not null or v.id not in (select max(id) from plan_versions group by plan))
               and not exists (
                   select from subscriptions next
                   where next.tenant_id = s.tenant_id and (next.starts_at, next.id) > (s.starts_at, s.id)
                       and (next.starts_at <= $1 or not next.scheduled)
               )
           group by plan, version, pricing order by plan, version, 5"#,
        edit.now
    )
    .fetch_all(&mut *edit.tx)
    .await
}

fn unusual_methods(operations: &BTreeMap<Name, Option<Operation>>) -> Vec<String> {
    const USUAL: [&str; 9] =
        ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"];
    let routes = operations.values().flatten().flat_map(|operation| &operation.routes);
    let unusual = routes.filter(|route| !USUAL.contains(&route.method()));
    unusual.map(|route| format!("the route `{route}` has an unusual method")).collect()
}
