use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Money, Steps, TooLarge, check_price};
use crate::{Counts, Culprit, Flaw, Invalid, MAX_COUNT, Name, Operations, is_default, listing};

const MAX_TIERS: usize = 100;

/// A price on usage. Its `model` says which fields belong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a charge, such as `{model: per_unit, price: \"0.01\"}`")]
pub struct Charge {
    pub model: Model,
    /// Default: all.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Option<BTreeSet<Name>>,
    /// Default: `units`.
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Option<Counts>,
    #[serde(skip_serializing_if = "is_default")]
    pub price: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub per: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub size: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub free: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ChargeModel)]
pub enum Model {
    PerUnit,
    Graduated,
    Volume,
    Package,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a tier, such as `{up_to: 1000, price: \"0.01\"}`"
)]
pub struct Tier {
    /// Inclusive. The last tier has none.
    #[serde(skip_serializing_if = "is_default")]
    pub up_to: Option<i64>,
    pub price: Money,
    #[serde(skip_serializing_if = "is_default")]
    pub flat_fee: Money,
}

/// A share of a line's count, at one price: it costs `billed × price ÷ per + flat_fee`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = PricedPart)]
pub struct Part {
    /// Of the tier.
    pub up_to: Option<i64>,
    pub count: i64,
    /// The count, or what the packages that it pays for hold.
    pub billed: i64,
    pub price: Money,
    pub per: i64,
    pub flat_fee: Money,
}

impl Part {
    pub fn amount(&self) -> Result<Money, TooLarge> {
        Ok(self.price.times(self.billed, self.per)? + self.flat_fee)
    }
}

impl Charge {
    pub fn counts(&self) -> Counts {
        self.counts.unwrap_or(Counts::Units)
    }

    pub fn covers(&self, operation: &str) -> bool {
        self.operations.as_ref().is_none_or(|covered| covered.contains(operation))
    }

    /// What takes a period's running count from `before` to `after`, on its way to `total`. `to_pay`
    /// is told of the packages and tiers that these units reach into, and says how many to bill.
    pub fn parts(
        &self,
        before: i64,
        after: i64,
        total: i64,
        mut to_pay: impl FnMut(Steps) -> i64,
    ) -> Vec<Part> {
        let part = |up_to, count, price| Part {
            up_to,
            count,
            billed: count,
            price,
            per: 1,
            flat_fee: Money::ZERO,
        };
        let mut of_tier = |(tier, from): (&Tier, i64), count| {
            let to = tier.up_to.unwrap_or(i64::MAX);
            let step = Steps { from, to, size: to - from, price: tier.flat_fee };
            let flat_fee = if count > 0 && to_pay(step) > 0 { tier.flat_fee } else { Money::ZERO };
            Part { flat_fee, ..part(tier.up_to, count, tier.price) }
        };
        let between =
            |from: i64, to: Option<i64>| after.min(to.unwrap_or(after)) - before.max(from);
        let floors = [0].into_iter().chain(self.tiers.iter().filter_map(|tier| tier.up_to));
        let (price, mut tiers) = (self.price.unwrap_or_default(), self.tiers.iter().zip(floors));
        let mut parts = match self.model {
            Model::PerUnit => {
                vec![Part { per: self.per.unwrap_or(1), ..part(None, after - before, price) }]
            }
            Model::Graduated => {
                tiers.map(|(tier, from)| of_tier((tier, from), between(from, tier.up_to))).collect()
            }
            Model::Volume => {
                let tier = tiers.find(|(tier, _)| tier.up_to.is_none_or(|top| total <= top));
                tier.map(|tier| of_tier(tier, after - before)).into_iter().collect()
            }
            Model::Package => {
                let (size, free) = (self.size.unwrap_or(1), self.free.unwrap_or(0));
                let full = |count: i64| free + (count - free).max(0) / size * size;
                let reached = Steps { from: full(before), to: full(after + size - 1), size, price };
                let count = between(free, None);
                let billed = if count > 0 { to_pay(reached) * size } else { 0 };
                vec![
                    part(Some(free), between(0, Some(free)), Money::ZERO),
                    Part { billed, per: size, ..part(None, count, price) },
                ]
            }
        };
        parts.retain(|part| part.count > 0);
        parts
    }

    pub(super) fn check(&self, operations: &Operations) -> Result<(), Invalid> {
        let (needed, optional): (&[&str], &[&str]) = match self.model {
            Model::PerUnit => (&["price"], &["per"]),
            Model::Graduated | Model::Volume => (&["tiers"], &[]),
            Model::Package => (&["price", "size"], &["free"]),
        };
        let counts = [("per", self.per, 1), ("size", self.size, 1), ("free", self.free, 0)];
        let given = counts.map(|(field, count, _)| (field, count.is_some()));
        let others = [("price", self.price.is_some()), ("tiers", !self.tiers.is_empty())];
        for (field, is_given) in given.into_iter().chain(others) {
            if is_given != needed.contains(&field) && !optional.contains(&field) {
                let own = listing(needed.iter().chain(optional));
                let (flaw, words) = if is_given {
                    (Flaw::Wrong, "does not belong here")
                } else {
                    (Flaw::Missing, "is missing")
                };
                let reason = format!("{words}: this model's fields are {own}");
                return Err(Invalid { flaw, ..Invalid::at(field, reason) });
            }
        }
        for (field, count, least) in counts {
            if count.is_some_and(|count| !(least..=MAX_COUNT).contains(&count)) {
                return Err(Invalid::at(field, format!("must be from {least} to {MAX_COUNT}")));
            }
        }
        check_price("price", self.price.unwrap_or_default())?;
        self.check_tiers().map_err(|invalid| invalid.within("tiers"))?;
        crate::operation::check_listed(self.operations.as_ref(), operations)
    }

    fn check_tiers(&self) -> Result<(), Invalid> {
        if self.tiers.len() > MAX_TIERS {
            return Err(Invalid::new(format!("there can be at most {MAX_TIERS}")));
        }
        let mut floor = 0;
        for (index, tier) in self.tiers.iter().enumerate() {
            let number = index + 1;
            let wrong = |field, reason| Invalid {
                culprit: Some(Culprit { item: Some(index), field }),
                ..Invalid::new(format!("tier {number}: {reason}"))
            };
            for (field, price) in [("price", tier.price), ("flat_fee", tier.flat_fee)] {
                check_price(field, price).map_err(|invalid| wrong(field, invalid.to_string()))?;
            }
            match (tier.up_to, number == self.tiers.len()) {
                (None, true) => {}
                (Some(top), false) if top > floor && top <= MAX_COUNT => floor = top,
                (Some(_), true) => {
                    return Err(wrong(
                        "up_to",
                        "the last tier has no `up_to`, so that any count has a price".into(),
                    ));
                }
                _ => {
                    return Err(wrong(
                        "up_to",
                        format!(
                            "tiers must be in rising order, so this one needs an `up_to` above {floor} and below 10^15"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }
}
