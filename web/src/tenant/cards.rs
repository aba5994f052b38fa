//! The cards that show what is left: of money, and of quotas.

use askama::Template;
use kontingent_billing::credits::Balance;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Counter, Mode, OwnBudget, Period};
use kontingent_enforcer::{BudgetState, CreditState, QuotaLimit};

use super::outlook::{self, Outlook};
use crate::{humanize, visitor::Visitor};

#[derive(Template)]
#[template(path = "tenant/cards.html")]
pub struct Cards<'a> {
    pub v: &'a Visitor,
    pub tenant: &'a TenantScope,
    /// `None` unless the tenant's usage has prices, or it has credit.
    pub balance: Option<Balance>,
    pub credit: Option<CreditState>,
    pub budgets: Vec<BudgetState>,
    /// Each quota, with whom it is for if that is not the whole tenant.
    pub quotas: Vec<(QuotaLimit, String)>,
}

impl askama::filters::HtmlSafe for Cards<'_> {}

impl Cards<'_> {
    pub fn is_empty(&self) -> bool {
        self.balance.is_none() && self.budgets.is_empty() && self.quotas.is_empty()
    }

    fn is_cap(&self, quota: &QuotaLimit) -> bool {
        self.tenant.caps.iter().any(|cap| cap.name() == quota.name)
    }

    fn of_quota(&self, quota: &QuotaLimit) -> Outlook {
        outlook::of_quota(self.tenant, quota, self.v.now())
    }

    fn of_budget(&self, budget: &BudgetState) -> Outlook {
        outlook::of_budget(self.tenant, budget, self.v.now())
    }

    fn of_credit(&self, credit: &CreditState, balance: &Balance) -> Outlook {
        outlook::of_credit(self.tenant, credit, balance, self.v.now())
    }

    /// Such as "6.00 USD expires on 8 Mar 2027."
    fn next_expiry(&self, balance: &Balance) -> Option<String> {
        let soonest = balance.left.chunk_by(|a, b| a.0 == b.0).next()?;
        let at = Some(soonest[0].0).filter(|at| *at != kontingent_domain::Time::END)?;
        let amount = humanize::rounded(
            soonest.iter().map(|(_, left)| *left).sum::<kontingent_domain::Money>(),
            balance.currency,
        );
        Some(format!("{amount}\u{a0}{} expires on {}.", balance.currency, self.v.day(&at)))
    }
}

pub fn heading(counter: &Counter) -> String {
    let period = match counter.period() {
        Some(Period::Day) => "Today",
        Some(Period::Week) => "This week",
        Some(Period::Month) => "This month",
        Some(Period::Year) => "This year",
        _ => "In all",
    };
    format!("{period}{}", humanize::on_operations(&counter.limit.operations))
}
