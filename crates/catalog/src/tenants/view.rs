//! A tenant as the admin API and the pages show it.

use std::collections::BTreeMap;

use kontingent_domain::{
    Calendar, Cause, Feature, LimitOrNull, Metadata, Money, Name, OwnLimits, Period, Pricing,
    Status, StripeExport, Text, Time, Versions, Weekday, Zone,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{TenantRecord, plan_changes::PlanChange};

/// A tenant as it stands now.
#[derive(Debug, Serialize, ToSchema)]
pub struct Tenant {
    /// Never changes, and is never used again.
    #[schema(example = "ten_5f0c2a9e7b314d68")]
    pub id: String,
    pub name: Option<Name>,
    pub display_name: Option<Text>,
    pub status: Status,
    pub plan: Option<Name>,
    pub plan_version: Option<i32>,
    /// Its own.
    #[schema(value_type = BTreeMap<Name, LimitOrNull>)]
    pub limits: OwnLimits,
    /// Its own, in place of the plan's.
    pub pricing: Option<Pricing>,
    /// How many it has of each.
    pub add_ons: BTreeMap<Name, i64>,
    /// Its own, which replace those of its plan and add-ons.
    pub features: BTreeMap<Name, Feature>,
    /// The earliest that is still to come.
    pub next_plan_change: Option<PlanChange>,
    /// As last set. A change of this or the next two starts at `period_end`.
    pub time_zone: Zone,
    pub billing_day: i8,
    pub week_start: Weekday,
    /// Of the current monthly period.
    pub period_start: Time,
    pub period_end: Time,
    /// The end of the time that its fee is for: of the year on a yearly plan. Null without a plan.
    pub term_ends_at: Option<Time>,
    /// Where its checks are decided. Null is the installation's first region.
    pub region: Option<Name>,
    pub billing_reference: Option<Text>,
    pub stripe: Option<StripeExport>,
    /// Its own, in place of the plan's.
    pub low_credit: Option<Money>,
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    pub starts_at: Time,
    pub bill_from: Time,
    pub created_at: Time,
}

impl Tenant {
    pub(super) fn new(record: TenantRecord, versions: &Versions, now: Time) -> Self {
        let (terms, version) =
            (record.timeline.current(now), record.plan_version_at(versions, now));
        let Calendar { time_zone, billing_day, week_start } = record.calendars.latest().clone();
        let period = record.calendars.period(Period::Month, now);
        Self {
            plan: version.map(|version| version.plan.clone()),
            plan_version: version.map(|version| version.version),
            limits: terms.limits.clone(),
            pricing: terms.pricing.clone(),
            next_plan_change: record
                .timeline
                .pending(now)
                .iter()
                .find(|next| next.cause != Cause::AddOn)
                .map(|next| PlanChange::new(next, versions, true)),
            time_zone,
            billing_day,
            week_start,
            period_start: period.start,
            period_end: period.end,
            term_ends_at: version.map(|_| record.term_end(versions, now)),
            add_ons: terms.add_ons.clone(),
            features: record.features.clone(),
            stripe: record.stripe.latest(),
            low_credit: record.low_credit,
            starts_at: record.timeline[0].starts_at,
            id: record.public_id,
            name: record.name,
            display_name: record.display_name,
            status: record.status,
            region: record.region,
            billing_reference: record.billing_reference,
            metadata: record.metadata,
            bill_from: record.bill_from,
            created_at: record.created_at,
        }
    }
}
