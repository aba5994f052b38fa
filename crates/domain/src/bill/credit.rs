//! Credit, and how a statement shows what became of it. `credit_period.rs` has the calculation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Currency, Date, Money, Time};

/// An amount that pays for usage.
#[derive(Clone, Debug, Deserialize)]
pub struct Credit {
    pub id: String,
    pub currency: Currency,
    pub amount: Money,
    /// It pays from the start of this day on. It is never in a period that had been closed.
    pub created_at: Time,
    /// A midnight.
    pub expires_at: Option<Time>,
    pub voided_at: Option<Time>,
    /// What was left at `voided_at`.
    pub voided: Option<Money>,
}

/// A tenant's credit as its last final statement left it. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CreditBook {
    /// The credits that were made or voided before this are accounted for.
    pub until: Option<Time>,
    /// Leaves out the credits with nothing left.
    pub left: BTreeMap<String, Money>,
    /// How the last period's usage was paid for, so that a refund can go back the same way: its
    /// draws in order, and then what was billed.
    pub last_draws: Vec<(String, Money)>,
    pub last_billed: Money,
}

/// `opening_balance + added − drawn − expired − voided = closing_balance`. No amount is rounded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StatementCredit)]
pub struct CreditSummary {
    pub opening_balance: Money,
    pub added: Money,
    /// Less what refunds have returned.
    pub drawn: Money,
    pub expired: Money,
    pub voided: Money,
    pub closing_balance: Money,
    /// Every change of the balance, in order.
    pub entries: Vec<CreditEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CreditEntry {
    #[schema(value_type = String, format = Date)]
    pub day: Date,
    pub kind: CreditEntryKind,
    /// The credit's id.
    pub credit: String,
    /// What it adds to the balance.
    pub amount: Money,
    /// What all credits have left afterwards.
    pub balance: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CreditEntryKind {
    Added,
    Drawn,
    /// A draw has gone back, because the spend fell.
    Returned,
    Expired,
    Voided,
}

/// A tenant's credit in one currency, on a day of an open period.
#[derive(Clone, Debug)]
pub struct Standing {
    /// The period so far.
    pub summary: CreditSummary,
    /// Leaves out the credits with nothing left.
    pub left: BTreeMap<String, Money>,
    /// What the month's own usage costs so far.
    pub spend: Money,
    /// The spend that no credit has paid for.
    pub unpaid: Money,
    /// What refunds of usage that was billed give back as money, and not as credit.
    pub paid_back: Money,
    /// The most that the month's own usage can cost before credit runs out. Today's usage does not
    /// change it.
    pub allowance: Money,
    /// What today's refunds have returned to credits that have ended, and so is lost.
    pub lost_today: Money,
}
