use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Calendar, Invalid, Limit, Name, Operations, PlanRef, Text, Weekday, Zone, check_limits,
};

const MAX_METADATA_BYTES: usize = 16 * 1024;

/// By name, each replaces a limit of the plan, adds one, or (`None`) removes one.
pub type OwnLimits = BTreeMap<Name, Option<Limit>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "tenant_status", rename_all = "snake_case")]
pub enum Status {
    #[default]
    Active,
    Suspended,
}

/// The fields to set on a tenant. One that is left out stays as it is; `Some(None)` clears it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a tenant, such as `{plan: starter}`")]
pub struct TenantChange {
    #[serde(deserialize_with = "given")]
    pub plan: Option<Option<PlanRef>>,
    pub time_zone: Option<Zone>,
    pub billing_day: Option<i64>,
    pub week_start: Option<Weekday>,
    #[serde(deserialize_with = "given")]
    pub display_name: Option<Option<Text>>,
    #[serde(deserialize_with = "given")]
    pub billing_reference: Option<Option<Text>>,
    pub metadata: Option<serde_json::Map<String, serde_json::Value>>,
    pub status: Option<Status>,
    pub limits: Option<OwnLimits>,
}

fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl TenantChange {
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
        if let Some(metadata) = &self.metadata {
            let json = serde_json::Value::from(metadata.clone()).to_string();
            if json.len() > MAX_METADATA_BYTES || json.replace(r"\\", "").contains(r"\u0000") {
                let reason =
                    format!("must be at most {MAX_METADATA_BYTES} bytes as JSON, without NUL");
                return Err(Invalid::at("metadata", reason));
            }
        }
        let limits = self.limits.iter().flatten();
        check_limits(limits.filter_map(|(name, limit)| Some((name, limit.as_ref()?))), operations)
            .map_err(|invalid| invalid.within("limits"))
    }
}
