use std::sync::Arc;

use kontingent_catalog::{PlanVersion, feed};
use kontingent_domain::{
    Amount, Calendars, Counter, Duration, Interval, Invalid, Name, OwnLimits, Period, Status,
    SubscriptionId, TenantId, Time, rule::State,
};
use kontingent_ledger::{Account, Item};
use parking_lot::Mutex;

use super::{Operation, Shared};
use crate::{Problem, code::Code};

/// Longer than any period but a lifetime, with room for one that was prepared ahead.
const RETIREMENT: Duration = Duration::days(62);

pub(crate) struct Tenant {
    pub id: TenantId,
    pub name: Name,
    pub status: Status,
    calendars: Calendars,
    pub current: Subscription,
    /// Oldest first.
    earlier: Vec<Subscription>,
    /// The quota counters that only earlier terms used, each with until when it is kept up.
    /// Otherwise going from one plan to another and back would find its counter behind.
    retired: Vec<(Arc<Counter>, Time)>,
    /// The day, week and month that were last asked for.
    periods: Mutex<[Interval; 3]>,
    /// The token bucket on `GET /v1/quota`.
    pub quota_reads: Mutex<State>,
}

pub(crate) struct Subscription {
    pub id: SubscriptionId,
    pub starts_at: Time,
    pub terms: Arc<Terms>,
}

/// A plan version with a tenant's own limits laid over it.
pub(crate) struct Terms {
    pub version: Option<Arc<PlanVersion>>,
    pub counters: Vec<Arc<Counter>>,
}

impl Terms {
    pub fn new(version: Option<Arc<PlanVersion>>, own: &OwnLimits, shared: &Shared) -> Self {
        let of_plan = version.iter().flat_map(|version| &version.definition.limits);
        let mut limits: OwnLimits =
            of_plan.map(|(name, limit)| (name.clone(), Some(limit.clone()))).collect();
        limits.extend(own.clone());
        let counter = |(name, limit): (_, Option<_>)| {
            Some(Arc::new(Counter::new(name, limit?, |name| shared.id_of(name))))
        };
        Self { counters: limits.into_iter().filter_map(counter).collect(), version }
    }

    pub fn allows(&self, operation: &Operation) -> bool {
        self.version.as_ref().is_some_and(|version| version.definition.allows(&operation.name))
    }

    pub fn cost(&self, operation: &Operation) -> i64 {
        let frozen = self.version.as_ref().and_then(|version| version.costs.get(&operation.name));
        frozen.copied().unwrap_or(operation.first_cost)
    }

    /// Prices usage that has already happened, which no plan or `max_quantity` can refuse.
    pub fn item(&self, shared: &Shared, name: &str, quantity: i64) -> Result<Item, Problem> {
        let wrong = |reason: String| Problem::new(Code::InvalidRequest, reason);
        let known = shared
            .operations
            .iter()
            .filter(|operation| !operation.public)
            .map(|operation| &operation.name);
        let operation = shared.operation(name).filter(|operation| !operation.public);
        let operation = operation
            .ok_or_else(|| wrong(Invalid::unknown("billable operation", name, known).reason))?;
        let amount = Amount::of_item(operation.requests, quantity, self.cost(operation));
        let amount = amount
            .ok_or_else(|| Problem::new(Code::QuantityTooLarge, "the units must be below 10^15"))?;
        Ok(Item { operation: operation.id, amount })
    }
}

impl Tenant {
    pub fn new(row: feed::Tenant, mut earlier: Vec<Subscription>) -> Self {
        let current = earlier.pop().expect("a tenant is saved with its first subscription");
        let mut retired: Vec<(Arc<Counter>, Time)> = Vec::new();
        let mut ended_at = current.starts_at;
        for subscription in earlier.iter().rev() {
            for counter in &subscription.terms.counters {
                let until = match counter.period() {
                    None => continue,
                    Some(Period::Lifetime) => Time::END,
                    Some(_) => ended_at + RETIREMENT,
                };
                let mut known =
                    current.terms.counters.iter().chain(retired.iter().map(|(counter, _)| counter));
                if !known.any(|known| known.id == counter.id) {
                    retired.push((counter.clone(), until));
                }
            }
            ended_at = subscription.starts_at;
        }
        Self {
            id: row.id,
            name: row.name.0,
            status: row.status,
            calendars: row.calendars.0,
            current,
            earlier,
            retired,
            periods: Mutex::new([Interval { start: Time::END, end: Time::END }; 3]),
            quota_reads: Mutex::default(),
        }
    }

    /// For usage under its current terms, without a key or a user.
    pub fn account(&self) -> Account {
        Account { tenant: self.id, subscription: self.current.id, key: None, user: None }
    }

    pub fn retired(&self, at: Time) -> impl Iterator<Item = &Arc<Counter>> {
        self.retired.iter().filter(move |(_, until)| at < *until).map(|(counter, _)| counter)
    }

    fn subscriptions(&self) -> impl DoubleEndedIterator<Item = &Subscription> {
        self.earlier.iter().chain([&self.current])
    }

    pub fn subscription(&self, id: SubscriptionId) -> &Subscription {
        self.subscriptions().rfind(|subscription| subscription.id == id).unwrap_or(&self.current)
    }

    /// The first one also stands for all time before it.
    pub fn subscription_at(&self, at: Time) -> &Subscription {
        let begun = self.subscriptions().rfind(|subscription| subscription.starts_at <= at);
        begun.or(self.earlier.first()).unwrap_or(&self.current)
    }

    pub fn period(&self, period: Period, at: Time) -> Interval {
        let mut periods = self.periods.lock();
        let Some(known) = periods.get_mut(period as usize) else { return Interval::ALWAYS };
        if !known.contains(at) {
            *known = self.calendars.period(period, at);
        }
        *known
    }
}
