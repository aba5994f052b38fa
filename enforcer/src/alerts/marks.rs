//! Which marks a quota, a budget or a balance has reached, and what the event for each says. A **mark**
//! is a level that causes an alert: a percentage in `alert_at`, running low, or being spent.

use kontingent_counters::{Claim, ClaimResult, Part};
use kontingent_domain::{Allowance, AllowanceOf, MAX_COUNT, Money, Time, rule::Fit};
use kontingent_webhooks::events::EventType;
use serde_json::{Value, json};

use crate::{BudgetState, CreditState};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mark {
    Percent(u16),
    Low,
    Spent,
}

/// One claim after a decision, with the allowance that it was held against, if any.
pub(super) struct Reading<'a> {
    pub claim: &'a Claim,
    pub result: ClaimResult,
    pub allowance: Option<&'a Allowance>,
}

impl Reading<'_> {
    /// Operators charge cards on these events, so an estimate must not cause one.
    pub fn leave_out_reservations(&mut self, has_made_one: bool) {
        let ClaimResult { used, asked, held, .. } = self.result;
        self.result.used = used - held - if has_made_one { asked } else { 0 };
    }

    pub fn marks(&self, was_refused: bool) -> impl Iterator<Item = Mark> {
        let ClaimResult { used, max, fit, .. } = self.result;
        let refuses = was_refused && !fit.is_yes() && fit != Fit::Never;
        let is_in_use = used > 0 || refuses || self.allowance.is_some_and(|own| own.top_ups > 0);
        let has_passed = move |percent: &u16| {
            used > 0 && i128::from(used) * 100 >= i128::from(*percent) * i128::from(max)
        };
        let percents =
            self.claim.counter.limit.alert_at.iter().copied().filter(has_passed).map(Mark::Percent);
        let low = self.low_mark().filter(|low| is_in_use && max - used < *low).map(|_| Mark::Low);
        percents.chain(low).chain((is_in_use && (used >= max || refuses)).then_some(Mark::Spent))
    }

    fn low_mark(&self) -> Option<i64> {
        match self.allowance.map(|allowance| &allowance.of) {
            Some(AllowanceOf::Credit { scale, alert_below, .. }) => {
                alert_below.map(|low| scale.of_price(low))
            }
            _ => self.claim.counter.limit.alert_below,
        }
    }

    /// A mark causes one event for each occasion. Returns an id for the counter in its period, a
    /// number that changes when the event is due again (after a top-up, say), and until when the
    /// occasion must be remembered.
    pub fn occasion(&self, mark: Mark) -> (i64, Option<i64>, Time) {
        let Claim { counter, period, .. } = self.claim;
        let top_ups = self.allowance.map_or(0, |allowance| allowance.top_ups);
        match self.claim.part {
            _ if let Some(CreditState { balance, currency, .. }) =
                CreditState::of(self.claim, &self.result) =>
            {
                // The refusal of one huge check must not use up the event for when the credit does run out.
                let has_much =
                    balance >= Money::from_fraction(100, 10_i64.pow(currency.decimals()));
                (i64::from(mark == Mark::Spent && has_much), Some(top_ups), Time::END)
            }
            Part::Spend(..) => {
                (counter.own_id() + period.start.0, Some(counter.fingerprint), period.end)
            }
            // A larger quota is spent again, and prepaid units have no next period.
            _ => {
                let size =
                    counter.limit.rule.allowance().0.wrapping_add(top_ups.wrapping_mul(MAX_COUNT));
                let depends_on_size = !matches!(mark, Mark::Percent(_)) || period.end == Time::END;
                (counter.cell(*period), depends_on_size.then_some(size), period.end)
            }
        }
    }

    pub fn event(&self, mark: Mark) -> (EventType, Value) {
        let (Claim { counter, period, .. }, result) = (self.claim, &self.result);
        let (kind, mut data) = if let Some(credit) = CreditState::of(self.claim, result) {
            (
                if mark == Mark::Low { EventType::CreditLow } else { EventType::CreditSpent },
                json!(credit),
            )
        } else if let Some(BudgetState { name, mode, currency, amount, used, resets_at, .. }) =
            BudgetState::of(self.claim, result)
        {
            let data = json!({
                "limit": name, "period": counter.period(), "mode": mode, "currency": currency,
                "amount": amount, "used": used, "resets_at": resets_at,
            });
            (
                if mark == Mark::Spent { EventType::BudgetSpent } else { EventType::BudgetAlert },
                data,
            )
        } else {
            let kind = match mark {
                Mark::Percent(_) => EventType::QuotaAlert,
                Mark::Low => EventType::QuotaLow,
                Mark::Spent => EventType::QuotaSpent,
            };
            let data = json!({
                "limit": counter.name, "counts": counter.limit.counts, "period": counter.period(),
                "mode": counter.limit.mode, "max": result.max, "used": result.used,
                "resets_at": Some(period.end).filter(|end| *end != Time::END),
            });
            (kind, data)
        };
        match (mark, self.allowance.map(|allowance| &allowance.of)) {
            (Mark::Percent(percent), _) => data["percent"] = json!(percent),
            (Mark::Low, Some(AllowanceOf::Credit { alert_below, .. })) => {
                data["low_credit"] = json!(alert_below)
            }
            (Mark::Low, _) => {
                data["alert_below"] = json!(counter.limit.alert_below);
                data["remaining"] = json!(result.left.remaining);
            }
            (Mark::Spent, _) => {}
        }
        (kind, data)
    }
}
