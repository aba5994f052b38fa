//! A statement as the admin API and the pages show it.

use kontingent_domain::{
    Currency, Interval, Money, Time,
    bill::CreditSummary,
    bill::{Line, UsageLine},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Statement {
    /// The same while it is open and once it is final.
    pub id: String,
    /// From 1, without gaps, in the order in which they became final.
    pub number: Option<i64>,
    /// Null once the tenant is deleted.
    pub tenant: Option<String>,
    pub tenant_id: String,
    pub billing_reference: Option<String>,
    pub status: Status,
    pub period_start: Time,
    pub period_end: Time,
    /// Null for a plan without prices.
    pub currency: Option<Currency>,
    /// Before tax. It may be negative.
    pub total: Money,
    pub lines: Vec<Line>,
    pub usage: Vec<UsageLine>,
    /// Only if the tenant had credit in the period. On an open one, as the period would end with no
    /// more usage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub credit: Option<CreditSummary>,
    pub finalized_at: Option<Time>,
    /// Only on an open one that cannot be computed: why not. It then has no lines and no usage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub failure: Option<String>,
}

impl Statement {
    pub fn period(&self) -> Interval {
        Interval { start: self.period_start, end: self.period_end }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StatementStatus)]
pub enum Status {
    Open,
    Final,
}
