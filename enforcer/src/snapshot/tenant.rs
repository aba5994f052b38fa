use std::sync::Arc;

use kontingent_catalog::feed::{self, GrantSum};
use kontingent_domain::{
    self as domain, Calendars, Cap, Name, Status, SubscriptionId, TenantId, Time, rule::State,
};
use parking_lot::Mutex;

use super::{Terms, View};

pub(crate) struct Tenant {
    pub id: TenantId,
    /// Its id, once it is deleted.
    pub name: Name,
    pub is_deleted: bool,
    pub status: Status,
    pub calendars: Calendars,
    /// In order of time, with those to come. Never empty.
    pub(super) subscriptions: Box<[Subscription]>,
    pub(super) caps: Box<[Cap]>,
    pub(super) grants: Box<[GrantSum]>,
    bill_from: Time,
    /// Checks before this are not billed. A clock that is a little behind does not make them so.
    pub(super) checks_billed_from: Time,
    /// The one that was last asked for.
    view: Mutex<Option<Arc<View>>>,
    /// The token bucket on `GET /v1/quota`.
    pub quota_reads: Mutex<State>,
}

pub(crate) struct Subscription {
    pub id: SubscriptionId,
    pub starts_at: Time,
    /// Any other holds as soon as it is seen, whatever a clock says.
    pub scheduled: bool,
    pub reset_usage: bool,
    pub terms: Arc<Terms>,
}

impl Tenant {
    pub fn new(
        feed::Tenant { record, grants }: feed::Tenant,
        terms: impl Fn(&domain::Subscription) -> Arc<Terms>,
    ) -> Self {
        let record = record.0;
        let subscription = |own: &domain::Subscription| {
            let domain::Subscription { id, starts_at, scheduled, reset_usage, .. } = *own;
            Subscription { id, starts_at, scheduled, reset_usage, terms: terms(own) }
        };
        Self {
            id: record.id,
            is_deleted: record.name.is_none(),
            name: record.name.unwrap_or_else(|| Name::convert(&record.public_id)),
            status: record.status,
            calendars: record.calendars,
            subscriptions: record.timeline.iter().map(subscription).collect(),
            caps: record.caps.into(),
            grants: grants.0.into(),
            bill_from: record.bill_from,
            checks_billed_from: if record.bill_from > record.created_at {
                record.bill_from
            } else {
                Time::EPOCH
            },
            view: Mutex::default(),
            quota_reads: Mutex::default(),
        }
    }

    pub fn view(&self, now: Time) -> Arc<View> {
        let mut known = self.view.lock();
        known.take_if(|view| !view.holds.contains(now));
        known.get_or_insert_with(|| Arc::new(View::new(self, now))).clone()
    }

    /// One that was cancelled at the last moment goes by the terms before it.
    pub fn subscription(&self, id: SubscriptionId) -> &Subscription {
        let known = self.subscriptions.iter().filter(|known| known.id <= id);
        known.max_by_key(|known| known.id).unwrap_or(&self.subscriptions[0])
    }

    /// With the id that usage is booked to.
    pub fn subscription_now(&self, now: Time) -> (&Subscription, SubscriptionId) {
        let id = self.view(now).subscription;
        (self.subscription(id.billed()), id)
    }

    /// Likewise. The first one also stands for all time before it.
    pub fn subscription_at(&self, at: Time) -> (&Subscription, SubscriptionId) {
        let begun = self.subscriptions.iter().rfind(|subscription| subscription.starts_at <= at);
        let subscription = begun.unwrap_or(&self.subscriptions[0]);
        (
            subscription,
            if at < self.bill_from { subscription.id.unbilled() } else { subscription.id },
        )
    }
}
