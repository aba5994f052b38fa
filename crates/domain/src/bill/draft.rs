//! A statement's contents, before it is stored with a tenant and a number.

use super::{CreditSummary, DailyUsage, Line, LineKey, UsageLine};
use crate::{Currency, Interval, Money};

#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub period: Interval,
    /// `None` if neither a plan in the period nor a line gives it one.
    pub currency: Option<Currency>,
    pub lines: Vec<(LineKey, Line)>,
    /// The usage as the statement shows it: less refunds, by day and operation.
    pub usage: Vec<UsageLine>,
    /// The usage and refunds that this statement is the first to count.
    pub counted: DailyUsage,
    /// `None` if the tenant had no credit in the period.
    pub credit: Option<CreditSummary>,
}

impl Draft {
    pub fn new(period: Interval, currency: Option<Currency>) -> Self {
        Self {
            period,
            currency,
            lines: Vec::new(),
            usage: Vec::new(),
            counted: DailyUsage::default(),
            credit: None,
        }
    }

    pub fn total(&self) -> Money {
        let total: Money = self.lines.iter().map(|(_, line)| line.amount).sum();
        self.currency.map_or(total, |currency| total.round(currency))
    }
}
