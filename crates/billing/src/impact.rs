//! Previews an edit of a plan: what the draft would have done to each tenant in its last complete
//! month.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use kontingent_catalog::{
    plans,
    tenants::{self, TenantRecord},
};
use kontingent_domain::{
    Amount, Currency, Date, Duration, Interval, Limit, Mode, Money, Name, Operations, Per, Period,
    Plan, PlanVersion, Pricing, Rule, Time, Versions, bill::Estimate, price_list,
};
use kontingent_identity::Actor;
use kontingent_store::{Paging, Result, Store};
use sqlx::{PgPool, types::Json};

/// What the draft would have meant for one tenant.
#[derive(Debug)]
pub struct Impact {
    pub tenant: String,
    /// The draft's quotas and budgets that would have refused checks, each with the first day on which it would
    /// have.
    pub hits: Vec<(Name, Date)>,
    /// The operations that the tenant used, and that the draft does not allow.
    pub dropped: BTreeSet<Name>,
    /// The bill at the current prices. It is for a whole month and all of the usage, even what a
    /// quota would have refused.
    pub before: Option<(Currency, Money)>,
    /// The same bill at the draft's prices.
    pub after: Option<(Currency, Money)>,
}

/// A day's usage of one operation, less refunds. Usage from before the month is added up over
/// longer spans, and `day` is then the span's start.
struct DayUsage {
    tenant_id: i64,
    day: Time,
    operation: Json<Name>,
    project_id: i32,
    key_id: i64,
    user_id: String,
    requests: i64,
    quantity: i64,
}

/// The impact on each tenant that is on `plan` now, and that had started before its current month.
pub async fn preview(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    draft: &Plan,
    operations: &Operations,
) -> Result<Vec<Impact>> {
    let (pool, now) = (&store.postgres.pool, store.clock.now());
    let costs = draft.current_costs(operations);
    let draft = PlanVersion {
        id: 0,
        plan: plan.clone(),
        version: 0,
        definition: draft.clone(),
        costs,
        prices: price_list(operations),
        created_at: now,
    };
    let filter = tenants::Filter { plan: Some(plan.clone()), ..Default::default() };
    let (mut impacts, mut next) = (Vec::new(), Some(Paging::largest()));
    while let Some(paging) = next {
        let mut page = tenants::list_records(store, actor, &filter, &paging).await?;
        page.items.retain(|tenant| {
            tenant.timeline[0].starts_at < tenant.calendars.period(Period::Month, now).start
        });
        let versions = plans::versions_of(&mut *pool.acquire().await?, &page.items).await?;
        let used = read_usage(pool, &page.items, &draft, now).await?;
        let used: HashMap<_, _> = used
            .chunk_by(|a, b| a.tenant_id == b.tenant_id)
            .map(|own| (own[0].tenant_id, own))
            .collect();
        impacts.extend(page.items.iter().map(|tenant| {
            impact_on(
                tenant,
                used.get(&tenant.id.0).copied().unwrap_or_default(),
                &versions,
                &draft,
            )
        }));
        next = paging.following(&page);
    }
    Ok(impacts)
}

/// The last month's usage, sorted by tenant and day. It is split by project, key and user only for a
/// tenant with a limit that counts by them.
async fn read_usage(
    pool: &PgPool,
    tenants: &[TenantRecord],
    draft: &PlanVersion,
    now: Time,
) -> sqlx::Result<Vec<DayUsage>> {
    let (mut ids, mut starts, mut ends, mut detailed) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for tenant in tenants {
        let period = |period, at| tenant.calendars.period(period, at);
        let month = last_month(tenant, now);
        let limits = tenant.timeline.current(now).all_limits(Some(draft));
        let is_detailed = limits.values().any(|limit| {
            limit.rule.period().is_some() && limit.per.iter().any(|per| *per != Per::Operation)
        });
        let days = std::iter::successors(Some(period(Period::Day, month.start)), |day| {
            Some(period(Period::Day, day.end))
        });
        // A weekly or lifetime quota also needs the usage that it had counted when the month began.
        let has_quota_per =
            |wanted| limits.values().any(|limit| limit.rule.period() == Some(wanted));
        let since = tenant.timeline.last_reset(month.start).unwrap_or(Time::EPOCH);
        let week = Interval {
            start: period(Period::Week, month.start).start.max(since),
            end: month.start,
        };
        let earlier =
            has_quota_per(Period::Lifetime).then_some(Interval { start: since, end: week.start });
        let before = earlier.into_iter().chain(
            (has_quota_per(Period::Week) || has_quota_per(Period::Lifetime)).then_some(week),
        );
        for day in before.chain(days.take_while(|day| day.start < month.end)) {
            ids.push(tenant.id.0);
            starts.push(day.start);
            ends.push(day.end);
            detailed.push(is_detailed);
        }
    }
    sqlx::query_as!(
        DayUsage,
        r#"select d.id as "tenant_id!", starts_at as "day!", to_jsonb(name) as "operation!: _", project_id as "project_id!", key_id as "key_id!", user_id as "user_id!",
               greatest(least(requests, 1e15), -1e15)::bigint as "requests!", greatest(least(quantity, 1e15), -1e15)::bigint as "quantity!"
           from unnest($1::bigint[], $2::timestamptz[], $3::timestamptz[], $4::bool[]) as d (id, starts_at, ends_at, detailed)
           cross join lateral (
               select operation_id, case when detailed then key_id else 0 end as key_id, case when detailed then user_id else '' end as user_id,
                      case when detailed then project_id else 0 end as project_id,
                   sum(case source when 'refunded' then -requests else requests end) as requests,
                   sum(case source when 'refunded' then -quantity else quantity end) as quantity
               from usage where tenant_id = d.id and quarter_hour >= starts_at and quarter_hour < ends_at group by 1, 2, 3, 4
           ) u join operations o on o.id = operation_id
           order by 1, 2"#,
        &ids,
        starts as _,
        ends as _,
        &detailed,
    )
    .fetch_all(pool)
    .await
}

fn last_month(tenant: &TenantRecord, now: Time) -> Interval {
    tenant
        .calendars
        .period(Period::Month, tenant.calendars.period(Period::Month, now).start - Duration(1))
}

fn impact_on(
    tenant: &TenantRecord,
    history: &[DayUsage],
    versions: &Versions,
    draft: &PlanVersion,
) -> Impact {
    let subscription = tenant.timeline.current(draft.created_at);
    let start = last_month(tenant, draft.created_at).start;
    let used = &history[history.partition_point(|used| used.day < start)..];
    let bill = |pricing: Option<&Pricing>, version: &PlanVersion| {
        let mut usage = BTreeMap::<_, Amount>::new();
        used.iter().for_each(|used| {
            *usage.entry(used.operation.0.clone()).or_default() += used.at_costs_of(version, draft)
        });
        usage.values_mut().for_each(|amount| *amount = amount.combine(Amount::default(), i64::max));
        let listed = |operation: &str| match version.id == draft.id {
            true => draft.prices.get(operation),
            false => versions.listed(version, operation),
        };
        Some((pricing?.currency, Estimate::new(pricing?, &usage, listed).ok()?.total))
    };
    let pricing = subscription.pricing.as_ref().or(draft.definition.pricing.as_ref());
    let hit = |(name, limit)| {
        Some((
            name,
            tenant
                .calendars
                .date(first_refusal_day(tenant, &limit, history, start, draft, pricing)?),
        ))
    };
    Impact {
        tenant: tenant.label().into(),
        hits: subscription.all_limits(Some(draft)).into_iter().filter_map(hit).collect(),
        dropped: used
            .iter()
            .map(|used| used.operation.0.clone())
            .filter(|name| !draft.definition.allows(name))
            .collect(),
        before: versions
            .get(subscription.plan_version_id)
            .and_then(|version| bill(subscription.prices(versions), version)),
        after: bill(pricing, draft),
    }
}

/// It does not know of grants, rollover or credit.
fn first_refusal_day(
    tenant: &TenantRecord,
    limit: &Limit,
    used: &[DayUsage],
    start: Time,
    draft: &PlanVersion,
    pricing: Option<&Pricing>,
) -> Option<Time> {
    let period =
        limit.rule.period().filter(|_| matches!(limit.mode, Mode::Enforce | Mode::Challenge))?;
    let pricing = pricing
        .map(|own| if limit.follows_real_prices() { own.clone() } else { own.at_highest_prices() });
    let is_exceeded = |usage: &BTreeMap<Name, Amount>| match (limit.rule, &pricing) {
        (Rule::Budget(budget), Some(pricing)) => {
            Estimate::new(pricing, usage, |operation| draft.prices.get(operation))
                .map_or(true, |own| own.spend > budget.amount)
        }
        (Rule::Quota(quota), _) => {
            usage.values().copied().sum::<Amount>().get(limit.counts) > quota.max
        }
        _ => false,
    };
    let (mut sums, per) =
        (HashMap::<_, BTreeMap<_, Amount>>::default(), |per| limit.per.contains(&per));
    let exceeding = used.chunk_by(|a, b| a.day == b.day).find(|of_day| {
        let mut scopes = HashSet::default();
        for used in of_day.iter().filter(|used| {
            limit.operations.as_ref().is_none_or(|own| own.contains(&used.operation.0))
        }) {
            let scope = (
                tenant.calendars.period(period, used.day).start,
                per(Per::Project).then_some(used.project_id),
                (per(Per::Key) || per(Per::User) && used.user_id.is_empty()).then_some(used.key_id),
                per(Per::User).then_some(&used.user_id),
                per(Per::Operation).then_some(&used.operation.0),
            );
            *sums.entry(scope).or_default().entry(used.operation.0.clone()).or_default() +=
                used.at_costs_of(draft, draft);
            scopes.insert(scope);
        }
        of_day[0].day >= start && scopes.iter().any(|scope| is_exceeded(&sums[scope]))
    });
    exceeding.map(|of_day| of_day[0].day)
}

impl DayUsage {
    /// The amount at the operation's cost in `version`. An operation that is newer than that
    /// version has the draft's cost.
    fn at_costs_of(&self, version: &PlanVersion, draft: &PlanVersion) -> Amount {
        let cost = version.costs.get(&self.operation.0).or(draft.costs.get(&self.operation.0));
        Amount {
            requests: self.requests,
            quantity: self.quantity,
            units: self.quantity.saturating_mul(cost.copied().unwrap_or(0)),
        }
    }
}
