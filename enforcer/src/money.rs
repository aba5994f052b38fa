//! A budget and a balance of credit as callers see them, from the result of a claim on a spend.

use std::sync::Arc;

use kontingent_counters::{Claim, ClaimResult, Part};
use kontingent_domain::{Counter, Currency, Interval, Mode, Money, Name, Rule, Time};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub struct BudgetState {
    #[schema(value_type = String, example = "monthly-spend")]
    pub name: Name,
    pub mode: Mode,
    pub currency: Currency,
    pub amount: Money,
    /// Before rounding, and with open reservations at their estimate.
    pub used: Money,
    pub remaining: Money,
    /// Null for a lifetime.
    pub resets_at: Option<Time>,
    #[serde(skip)]
    pub counter: Arc<Counter>,
    #[serde(skip)]
    pub period: Interval,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CreditState {
    pub currency: Currency,
    /// Less open reservations at their estimate. Only on a prepaid plan can it be negative.
    pub balance: Money,
    /// A check that the balance cannot pay for is refused.
    pub prepaid: bool,
}

impl BudgetState {
    /// `None` for any other claim.
    pub fn of(claim: &Claim, result: &ClaimResult) -> Option<Self> {
        let (Part::Spend(tariff, None), Rule::Budget(budget)) =
            (&claim.part, claim.counter.limit.rule)
        else {
            return None;
        };
        let (currency, used) = (tariff.currency, tariff.scale.money(result.used, tariff.currency));
        Some(Self {
            name: claim.counter.name.clone(),
            mode: claim.counter.limit.mode,
            counter: claim.counter.clone(),
            period: claim.period,
            currency,
            amount: budget.amount.precise(currency),
            used,
            remaining: (budget.amount - used).max(Money::ZERO).precise(currency),
            resets_at: Some(claim.period.end).filter(|end| *end != Time::END),
        })
    }
}

impl CreditState {
    /// `None` for any other claim.
    pub fn of(claim: &Claim, result: &ClaimResult) -> Option<Self> {
        let Part::Spend(tariff, Some(_)) = &claim.part else { return None };
        let balance = tariff.scale.money(result.max - result.used, tariff.currency);
        let prepaid = claim.counter.limit.mode == Mode::Enforce;
        Some(Self { currency: tariff.currency, balance, prepaid }.plus(Money::ZERO))
    }

    pub(crate) fn plus(self, amount: Money) -> Self {
        let balance = self.balance + amount;
        let balance = if self.prepaid { balance } else { balance.max(Money::ZERO) };
        Self { balance: balance.precise(self.currency), ..self }
    }
}
