//! The fields that a catalog file or the admin API can set on a tenant, and their validation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Calendar, Feature, Invalid, Limit, LimitOrNull, Money, Name, Operations, PlanRef, StripeExport,
    Text, Time, Weekday, Zone, check_features, check_limits, given, is_default, rule::Budget,
};

const MAX_METADATA_BYTES: usize = 16 * 1024;
/// Metadata is read back nested in other JSON documents, and the parser bounds their depth.
const MAX_METADATA_DEPTH: usize = 16;

/// A tenant's own limits. Each replaces the plan's limit of the same name, or is added to the
/// plan's. `None` removes the plan's limit.
pub type OwnLimits = BTreeMap<Name, Option<Limit>>;
pub type Metadata = serde_json::Map<String, serde_json::Value>;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type,
)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "tenant_status", rename_all = "snake_case")]
#[schema(as = TenantStatus)]
pub enum Status {
    #[default]
    Active,
    Suspended,
}

/// The fields to set on a tenant. One that is left out stays as it is, and null clears it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "a tenant, such as `{plan: starter}`")]
#[schema(example = json!({"name": "acme", "plan": "starter", "time_zone": "Europe/Berlin"}))]
pub struct TenantChange {
    /// Needed to create one over HTTP. It never changes.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<Name>,
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<PlanRef>)]
    pub plan: Option<Option<PlanRef>>,
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<Zone>,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(minimum = 1, maximum = 31)]
    pub billing_day: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub week_start: Option<Weekday>,
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Text>)]
    pub display_name: Option<Option<Text>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Text>)]
    pub billing_reference: Option<Option<Text>>,
    /// Where its checks are decided. A change moves it at once.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Name>)]
    pub region: Option<Option<Name>>,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Metadata>,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<Status>,
    /// All of its own. Each replaces a limit of the plan, adds one, or (null) removes one.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<BTreeMap<Name, LimitOrNull>>)]
    pub limits: Option<OwnLimits>,
    /// All of its own. Each replaces a feature of the plan, or adds one.
    #[serde(skip_serializing_if = "is_default")]
    pub features: Option<BTreeMap<Name, Feature>>,
    /// For one who moves in: since when it has had its plan. Fixed when it is created.
    #[serde(skip_serializing_if = "is_default")]
    pub starts_at: Option<Time>,
    /// No usage or fee before this is billed. Fixed when it is created.
    #[serde(skip_serializing_if = "is_default")]
    pub bill_from: Option<Time>,
    /// What is sent to Stripe, where `billing_reference` names the customer.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<StripeExport>)]
    pub stripe: Option<Option<StripeExport>>,
    /// A balance below this makes a `credit.low` event. It replaces the plan's.
    #[serde(deserialize_with = "given", skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Money>)]
    pub low_credit: Option<Option<Money>>,
}

pub fn check_own_limits(limits: &OwnLimits, operations: &Operations) -> Result<(), Invalid> {
    check_limits(
        limits.iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?))),
        operations,
    )
    .map_err(|invalid| invalid.within("limits"))
}

impl TenantChange {
    /// The tenant's calendar after this change.
    pub fn calendar(&self, current: &Calendar) -> Calendar {
        Calendar {
            time_zone: self.time_zone.as_ref().unwrap_or(&current.time_zone).clone(),
            billing_day: self.billing_day.map_or(current.billing_day, |day| day as i8),
            week_start: self.week_start.unwrap_or(current.week_start),
        }
    }

    pub fn check(&self, operations: &Operations) -> Result<(), Invalid> {
        if self.billing_day.is_some_and(|day| !(1..=31).contains(&day)) {
            return Err(Invalid::at("billing_day", "must be a day of the month, from 1 to 31"));
        }
        Budget::check_amount(self.low_credit.flatten().unwrap_or_default())
            .map_err(|reason| Invalid::at("low_credit", reason))?;
        self.features.iter().try_for_each(check_features)?;
        self.metadata.iter().try_for_each(check_metadata)?;
        self.limits.iter().try_for_each(|limits| check_own_limits(limits, operations))
    }
}

pub fn check_metadata(metadata: &Metadata) -> Result<(), Invalid> {
    let json = serde_json::Value::from(metadata.clone()).to_string();
    let reason = if json.len() > MAX_METADATA_BYTES || json.replace(r"\\", "").contains(r"\u0000") {
        format!("must be at most {MAX_METADATA_BYTES} bytes as JSON, without NUL")
    } else if !metadata.values().all(|value| is_shallow(value, MAX_METADATA_DEPTH)) {
        format!("must be at most {MAX_METADATA_DEPTH} levels deep")
    } else {
        return Ok(());
    };
    Err(Invalid::at("metadata", reason))
}

fn is_shallow(value: &serde_json::Value, levels: usize) -> bool {
    let mut inside = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(Metadata::values));
    levels > 0 && inside.all(|value| is_shallow(value, levels - 1))
}
