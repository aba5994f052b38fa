//! Warnings about what a file does that is allowed, but may cost the operator money.

use std::{collections::BTreeMap, fmt};

use kontingent_domain::{Name, Operation, PlanRef, PlanVersion, Pricing, Route, listing};
use kontingent_store::Edit;
use sqlx::types::Json;

use crate::{plans, tenants::ChangeContext};

#[derive(Debug, PartialEq)]
pub enum Warning {
    UnusualMethod(Route),
    /// Why a stored route is not matched as it was meant.
    ForeignSyntax(String),
    /// The catalog has gained its first operation that needs outcomes.
    GatewayFileIsOld,
    /// It has gained this, which the gateway files of the first release lack.
    NotInFirstGatewayFiles(&'static str),
    /// No charge of the plan's latest version covers these operations.
    PlanGivesAway {
        plan: Name,
        operations: Vec<Name>,
    },
    /// The same for tenants on an older version, or with prices of their own.
    TenantsGetForFree {
        version: PlanRef,
        tenants: String,
        has_own_prices: bool,
        operations: Vec<Name>,
    },
    /// See `Plan::may_be_used_up_cheaply`.
    UsedUpCheaply {
        plan: Name,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnusualMethod(route) => write!(f, "the route `{route}` has an unusual method"),
            Self::GatewayFileIsOld => f.write_str(
                "billing by status, and ending with the response, need a gateway that reports \
                 outcomes: print its file again with `kontingent gateway`",
            ),
            Self::ForeignSyntax(reason) => f.write_str(reason),
            Self::NotInFirstGatewayFiles(what) => write!(
                f,
                "{what} do not work with a gateway file from the first release: if yours is one, print it again with `kontingent gateway`"
            ),
            Self::PlanGivesAway { plan, operations } => write!(
                f,
                "the plan `{plan}` gives away {}: none of its charges covers that",
                listing(operations)
            ),
            Self::TenantsGetForFree { version, tenants, has_own_prices: true, operations } => {
                write!(
                    f,
                    "the negotiated prices of {tenants} on `{version}` give away {}: none of their \
                 charges covers that; make a plan change with prices that do",
                    listing(operations)
                )
            }
            Self::TenantsGetForFree { version, tenants, operations, .. } => write!(
                f,
                "the version `{version}` gives away {} to {tenants}: none of its charges covers \
                 that; move them to a version whose charges do",
                listing(operations)
            ),
            Self::UsedUpCheaply { plan } => write!(
                f,
                "on the plan `{plan}`, a tenant can use a whole month's included units and leave an \
                 hour later, for an hour's share of the fee: set `prorate: false` to bill the whole \
                 fee, or `prorate: true` to accept that"
            ),
        }
    }
}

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
) -> sqlx::Result<Vec<Warning>> {
    let mut warnings = odd_routes(operations);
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
                && pricing.gives_away(name, context.versions.listed(version, name))
        });
        let free: Vec<_> = free.map(|(name, _)| name.clone()).collect();
        (!free.is_empty()).then_some(free)
    };

    for latest @ PlanVersion { plan, definition, .. } in context.versions.all_latest() {
        let free = given_away(latest, None);
        warnings.extend(
            free.map(|operations| Warning::PlanGivesAway { plan: plan.clone(), operations }),
        );
        if named_plans.contains(plan) && definition.may_be_used_up_cheaply() {
            warnings.push(Warning::UsedUpCheaply { plan: plan.clone() });
        }
    }
    for (subscribers, reference) in subscribers.iter().zip(&references) {
        edit.keep_alive().await?;
        let Ok(version) = context.versions.resolve(reference) else { continue };
        let Some(free) = given_away(version, subscribers.pricing.as_deref()) else { continue };
        warnings.push(Warning::TenantsGetForFree {
            version: reference.clone(),
            tenants: subscribers.names_in_words(),
            has_own_prices: subscribers.pricing.is_some(),
            operations: free,
        });
    }
    Ok(warnings)
}

impl Subscribers {
    fn reference(&self) -> PlanRef {
        PlanRef { name: self.plan.0.clone(), version: Some(self.version) }
    }

    fn names_in_words(&self) -> String {
        match self.count - self.names.len() as i64 {
            0 => listing(&self.names),
            more => format!("{} and {more} more", listing(&self.names)),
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

fn odd_routes(operations: &BTreeMap<Name, Option<Operation>>) -> Vec<Warning> {
    const USUAL: [&str; 9] =
        ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"];
    let routes = operations.values().flatten().flat_map(|operation| &operation.routes);
    let foreign = routes.clone().filter_map(|route| route.check_own_syntax().err());
    let unusual = routes.filter(|route| !USUAL.contains(&route.method()));
    unusual
        .cloned()
        .map(Warning::UnusualMethod)
        .chain(foreign.map(Warning::ForeignSyntax))
        .collect()
}
