//! A tenant in the snapshot, with a cache of the limits that apply to it now.

use std::sync::Arc;

use kontingent_catalog::feed;
use kontingent_domain::{
    self as domain, Features, Name, Status, SubscriptionId, TenantId, Time, rule::State,
    year_starts,
};
use parking_lot::Mutex;

use super::{
    ActiveLimits, Terms,
    prices::FirstPrices,
    sources::{LimitSources, Subscription},
};

pub(crate) struct Tenant {
    pub id: TenantId,
    /// A deleted tenant has its public id here.
    pub name: Name,
    pub is_deleted: bool,
    pub status: Status,
    pub sources: LimitSources,
    /// The last result of `limits_at`.
    cached_limits: Mutex<Option<Arc<ActiveLimits>>>,
    /// The token bucket on `GET /v1/quota`.
    pub quota_reads: Mutex<State>,
}

impl Tenant {
    pub fn new(
        feed::Tenant { record, grants, credit, .. }: feed::Tenant,
        first_prices: FirstPrices,
        terms: impl Fn(&domain::Subscription, &Features) -> Arc<Terms>,
    ) -> Self {
        let record = record.0;
        let subscription = |(index, own): (usize, &domain::Subscription)| {
            let continues_lines = index > 0 && own.continues_lines_of(&record.timeline[index - 1]);
            let domain::Subscription { id, starts_at, scheduled, reset_usage, .. } = *own;
            Subscription {
                id,
                starts_at,
                scheduled,
                reset_usage,
                continues_lines,
                terms: terms(own, &record.features),
            }
        };
        let subscriptions: Arc<[_]> =
            record.timeline.iter().enumerate().map(subscription).collect();
        let sold = |index: usize| {
            let Terms { version, prices, .. } = &*subscriptions[index].terms;
            Some((&version.as_ref()?.plan, prices.as_ref()?.pricing()))
        };
        let year_starts =
            year_starts(&record.timeline, &record.calendars, record.bill_from, sold).into();
        Self {
            id: record.id,
            is_deleted: record.name.is_none(),
            name: record.name.unwrap_or_else(|| Name::convert(&record.public_id)),
            status: record.status,
            sources: LimitSources {
                calendars: record.calendars,
                year_starts,
                subscriptions,
                caps: record.caps.into(),
                grants: grants.0.into(),
                budget: record.budget.map(Box::new),
                low_credit: record.low_credit,
                credit: credit.map(|credit| Box::new(credit.0)),
                is_for_tests: false,
                first_prices,
                created_at: record.created_at,
                bill_from: record.bill_from,
                checks_billed_from: if record.bill_from > record.created_at {
                    record.bill_from
                } else {
                    Time::EPOCH
                },
            },
            cached_limits: Mutex::default(),
            quota_reads: Mutex::default(),
        }
    }

    /// The twin that its test keys are counted as. It has the same limits, with counters and ledger
    /// lines of its own, and nothing that is about what the tenant pays.
    pub fn for_tests(&self) -> Self {
        Self {
            id: self.id.for_tests(),
            name: self.name.clone(),
            is_deleted: self.is_deleted,
            status: self.status,
            sources: LimitSources {
                is_for_tests: true,
                caps: Box::default(),
                budget: None,
                credit: None,
                ..self.sources.clone()
            },
            cached_limits: Mutex::default(),
            quota_reads: Mutex::default(),
        }
    }

    pub fn limits_at(&self, now: Time) -> Arc<ActiveLimits> {
        let mut cached = self.cached_limits.lock();
        cached.take_if(|active| {
            !active.valid_during.contains(now) || active.spending.lacks_new_prices()
        });
        cached
            .get_or_insert_with(|| Arc::new(ActiveLimits::new(self.id, &self.sources, now)))
            .clone()
    }

    /// The subscription of this id. If it was cancelled at the last moment, the one before it.
    pub fn subscription(&self, id: SubscriptionId) -> &Subscription {
        let known = self.sources.subscriptions.iter().filter(|known| known.id <= id);
        known.max_by_key(|known| known.id).unwrap_or(&self.sources.subscriptions[0])
    }

    /// The subscription in force, and the id to record usage under, which is marked as unbilled
    /// before `bill_from`.
    pub fn subscription_now(&self, now: Time) -> (&Subscription, SubscriptionId) {
        let id = self.limits_at(now).subscription;
        (self.subscription(id.billed()), id)
    }

    /// Like `subscription_now`, for any time. The first subscription also covers all earlier time.
    pub fn subscription_at(&self, at: Time) -> (&Subscription, SubscriptionId) {
        let begun =
            self.sources.subscriptions.iter().rfind(|subscription| subscription.starts_at <= at);
        let subscription = begun.unwrap_or(&self.sources.subscriptions[0]);
        (
            subscription,
            if at < self.sources.bill_from { subscription.id.unbilled() } else { subscription.id },
        )
    }
}
