//! `lua/spend.lua` and `Tariff::spend` must give the same spend, for any month of plan changes.

use std::sync::Arc;

use kontingent_domain::{
    Amount, Attributes, Counter, Interval, OperationId, Pricing, SubscriptionId, Time,
    spend::{MonthSoFar, PricedSubscription, Rates, ResolvedPricing, Tariff},
};
use kontingent_ledger::Item;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::harness::{Case, STEP_COUNT, Step, agree};
use crate::{Claim, Claims};

/// Few prices and bounds, so that different plans often share a package or a tier.
fn charge() -> impl Strategy<Value = Value> {
    let price = || select(&["0", "0.01", "0.25", "0.333", "2"]);
    let tier = move || (price(), select(&["0", "0", "1.5"]));
    let tiered = (
        select(&["graduated", "volume"]),
        select(&[3, 8]),
        select(&[12, 30]),
        [tier(), tier(), tier()],
    );
    let charge = prop_oneof![
        (price(), select(&[1, 3, 1000])).prop_map(|(price, per)| json!({"model": "per_unit", "price": price, "per": per})),
        (price(), select(&[4, 6]), select(&[0, 2, 6])).prop_map(|(price, size, free)| json!({"model": "package", "price": price, "size": size, "free": free})),
        tiered.prop_map(|(model, first, second, tiers)| {
            let tiers = tiers.iter().zip([Some(first), Some(second), None]);
            let tiers = tiers.map(|((price, flat_fee), up_to)| json!({"up_to": up_to, "price": price, "flat_fee": flat_fee}));
            json!({"model": model, "tiers": tiers.collect::<Value>()})
        }),
    ];
    let period = select(&["month", "month", "day", "year"]);
    (charge, prop::bool::weighted(0.2), period).prop_map(|(mut charge, is_narrow, period)| {
        if charge["model"] == "package" || charge["model"] == "graduated" {
            charge["period"] = period.into();
        }
        if is_narrow {
            charge["operations"] = json!(["first"]);
        }
        charge
    })
}

/// A tenant's month under one budget.
#[derive(Debug)]
struct Month {
    budget: Arc<Counter>,
    tariff: Arc<Tariff>,
    /// What usage is recorded under, one after the other.
    subscriptions: Vec<SubscriptionId>,
}

fn month() -> impl Strategy<Value = Month> {
    let plan = (vec(charge(), 1..3), prop::bool::weighted(0.15));
    let amount = select(&["0.05", "3", "12.50", "40", "100000000"]);
    (vec(plan, 1..5), prop::bool::weighted(0.3), amount).prop_map(
        |(plans, has_unbilled, amount)| {
            let subscription = |((charges, reset_usage), id): ((Vec<Value>, _), _)| {
                let charges: Value = ["a", "b"].into_iter().zip(charges).collect();
                let pricing: Pricing =
                    serde_json::from_value(json!({"currency": "EUR", "charges": charges})).unwrap();
                let pricing =
                    ResolvedPricing::new(pricing, Arc::default(), |_| Some(OperationId(1)));
                let rates = Some(Arc::new(Rates::new(&pricing, &Arc::default())));
                PricedSubscription {
                    id: SubscriptionId(id),
                    during: Interval::ALWAYS,
                    rates,
                    continues_lines: false,
                    reset_usage,
                }
            };
            let priced: Vec<_> = plans.into_iter().zip(1..).map(subscription).collect();
            let unbilled = has_unbilled.then(|| priced[0].id.unbilled());
            let ids = Vec::from_iter(unbilled.into_iter().chain(priced.iter().map(|own| own.id)));
            let during = |start, end| Interval { start: Time(start), end: Time(end) };
            let month = MonthSoFar {
                subscriptions: priced,
                has_unbilled,
                days: vec![during(10, 11), during(11, 12)],
                month: during(10, 40),
                year_start: Time(0),
                earlier: Vec::new(),
                before_reset: Vec::new(),
            };
            let limit = serde_json::from_value(
                json!({"type": "budget", "amount": amount, "period": "month"}),
            );
            Month {
                budget: Arc::new(Counter::new("spend".parse().unwrap(), limit.unwrap(), |_| None)),
                tariff: Arc::new(Tariff::real(&month, None).unwrap()),
                subscriptions: ids,
            }
        },
    )
}

impl Case for Month {
    fn claims(&self, step: &Step, position: usize) -> Vec<Claim> {
        let amount = Amount { requests: 1, quantity: step.n, units: step.n };
        let items = [Item { operation: OperationId(1 + step.scope as i32), amount }];
        let subscription = self.subscriptions[position * self.subscriptions.len() / STEP_COUNT];
        let mut claims = Claims::new(&items, Attributes::default(), false);
        claims.add_budget(&self.budget, Interval::ALWAYS, &self.tariff, subscription);
        claims.into_vec()
    }
}

#[test]
fn every_model_through_plan_changes_and_resets() {
    assert!(agree(month(), 400) > 200);
}
