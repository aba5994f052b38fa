//! The facts about a tenant from which its limits at any time are worked out.

use std::sync::Arc;

use kontingent_catalog::feed::GrantSum;
use kontingent_domain::{Calendars, Cap, SubscriptionId, Time};

use super::Terms;

pub(crate) struct LimitSources {
    pub calendars: Calendars,
    /// In order of time, including those that have not begun. Never empty.
    pub subscriptions: Box<[Subscription]>,
    pub caps: Box<[Cap]>,
    pub grants: Box<[GrantSum]>,
    /// Checks before this are not billed. It is the epoch for a tenant that is billed from its
    /// creation, so that an enforcer whose clock is a little behind gives nothing away.
    pub checks_billed_from: Time,
}

pub(crate) struct Subscription {
    pub id: SubscriptionId,
    pub starts_at: Time,
    /// Whether it was made to start later. Otherwise it applies as soon as the enforcer sees it,
    /// whatever the clock says.
    pub scheduled: bool,
    pub reset_usage: bool,
    pub terms: Arc<Terms>,
}
