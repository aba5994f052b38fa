//! A charge as it is written in a plan, and its validation. `models.rs` has the arithmetic.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Money, money::check_price};
use crate::{
    Counts, Culprit, Flaw, Invalid, MAX_COUNT, Name, Operations, check_listed, is_default, listing,
};

const MAX_TIERS: usize = 100;
const MAX_IGNORED_DAYS: i64 = 27;

/// A price on usage. Its `model` says which fields belong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a charge, such as `{model: per_unit, price: \"0.01\"}`")]
pub struct Charge {
    pub model: Model,
    /// Default: all.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Option<BTreeSet<Name>>,
    /// Default: `units`. Listed prices are always for the quantity.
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
    /// The share of the listed prices to bill. Default: `"100"`.
    #[serde(skip_serializing_if = "is_default")]
    pub percent: Option<Money>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub period: ChargePeriod,
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregate: Aggregate,
    /// With `peak`: so many of the highest days are left out.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_days: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ChargeModel)]
pub enum Model {
    PerUnit,
    Graduated,
    Volume,
    Package,
    /// Each operation at its own price.
    Listed,
}

/// When a charge's free units and tiers start again. It is billed monthly all the same.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ChargePeriod {
    Day,
    #[default]
    Month,
    Year,
}

/// What a charge bills of a month: its total, its highest day, or its last day with usage. The last two
/// are for stored amounts that are reported once a day, and are not spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Aggregate {
    #[default]
    Sum,
    Peak,
    Last,
}

impl Model {
    /// The fields that a charge with this model must have, and those that it may have.
    fn fields(self) -> (&'static [Field], &'static [Field]) {
        match self {
            Self::PerUnit => (&[Field::Price], &[Field::Per]),
            Self::Graduated | Self::Volume => (&[Field::Tiers], &[]),
            Self::Package => (&[Field::Price, Field::Size], &[Field::Free]),
            Self::Listed => (&[], &[Field::Percent]),
        }
    }
}

/// The fields of a charge that only some models have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Price,
    Per,
    Size,
    Free,
    Tiers,
    Percent,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Price => "price",
            Self::Per => "per",
            Self::Size => "size",
            Self::Free => "free",
            Self::Tiers => "tiers",
            Self::Percent => "percent",
        }
    }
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

impl Charge {
    pub fn counts(&self) -> Counts {
        let default = if self.model == Model::Listed { Counts::Quantity } else { Counts::Units };
        self.counts.unwrap_or(default)
    }

    pub fn covers(&self, operation: &str) -> bool {
        self.operations.as_ref().is_none_or(|covered| covered.contains(operation))
    }

    /// Whether budgets count it, and credit pays for it.
    pub fn is_spend(&self) -> bool {
        self.aggregate == Aggregate::Sum
    }

    /// Whether its price depends on the days on which the usage came.
    pub(crate) fn goes_by_day(&self) -> bool {
        self.period == ChargePeriod::Day || !self.is_spend()
    }

    /// The charge with each unit at its highest price. A package's is `price ÷ size`.
    pub(crate) fn at_highest_price(&self) -> Self {
        let (price, per) = match self.model {
            Model::PerUnit | Model::Listed => return self.clone(),
            Model::Graduated | Model::Volume => {
                (self.tiers.iter().map(|tier| tier.price).max(), None)
            }
            Model::Package => (self.price, self.size),
        };
        Self {
            model: Model::PerUnit,
            price,
            per,
            size: None,
            free: None,
            tiers: Vec::new(),
            period: ChargePeriod::Month,
            ..self.clone()
        }
    }

    pub(super) fn check(&self, operations: &Operations) -> Result<(), Invalid> {
        let (needed, optional) = self.model.fields();
        let counts =
            [(Field::Per, self.per, 1), (Field::Size, self.size, 1), (Field::Free, self.free, 0)];
        let given = counts.map(|(field, count, _)| (field, count.is_some()));
        let others = [
            (Field::Price, self.price.is_some()),
            (Field::Tiers, !self.tiers.is_empty()),
            (Field::Percent, self.percent.is_some()),
        ];
        for (field, is_given) in given.into_iter().chain(others) {
            if is_given != needed.contains(&field) && !optional.contains(&field) {
                let own = listing(needed.iter().chain(optional).map(|field| field.name()));
                let (flaw, words) = if is_given {
                    (Flaw::Wrong, "does not belong here")
                } else {
                    (Flaw::Missing, "is missing")
                };
                let reason = format!("{words}: this model's fields are {own}");
                return Err(Invalid { flaw, ..Invalid::at(field.name(), reason) });
            }
        }
        for (field, count, least) in counts {
            if count.is_some_and(|count| !(least..=MAX_COUNT).contains(&count)) {
                return Err(Invalid::at(
                    field.name(),
                    format!("must be from {least} to {MAX_COUNT}"),
                ));
            }
        }
        check_price("price", self.price.unwrap_or_default())?;
        self.check_listed_fields()?;
        self.check_timing()?;
        self.check_tiers().map_err(|invalid| invalid.within("tiers"))?;
        check_listed(self.operations.as_ref(), operations)
    }

    fn check_listed_fields(&self) -> Result<(), Invalid> {
        let ten_thousandths = self.percent.unwrap_or_default().in_units_of(4);
        if ten_thousandths.is_none_or(|percent| !(0..=10_000_000).contains(&percent)) {
            return Err(Invalid::at("percent", "must be from 0 to 1000, with at most 4 decimals"));
        } else if self.model == Model::Listed && self.counts() != Counts::Quantity {
            return Err(Invalid::at("counts", "listed prices are always for the `quantity`")
                .in_a_form("listed prices are always for the quantity"));
        }
        Ok(())
    }

    fn check_timing(&self) -> Result<(), Invalid> {
        let (field, reason) = match (self.model, self.period) {
            (Model::Listed, _) if !self.is_spend() => (
                "aggregate",
                "listed prices are for all usage; for a stored amount, use the model `per_unit`",
            ),
            (_, ChargePeriod::Day | ChargePeriod::Year) if !self.is_spend() => (
                "period",
                "a stored amount is billed once for each month; to bill every day's amount, use the aggregate `sum`",
            ),
            (Model::PerUnit | Model::Listed, ChargePeriod::Day | ChargePeriod::Year) => (
                "period",
                "this model has nothing that starts again; for free units, use `graduated` with a first tier at 0",
            ),
            (Model::Volume, ChargePeriod::Year) => (
                "period",
                "the year's total would change the price of months that are billed already; use `graduated`",
            ),
            _ if self.ignore_days.is_some() && self.aggregate != Aggregate::Peak => {
                ("ignore_days", "goes with the aggregate `peak`")
            }
            _ if self.ignore_days.is_some_and(|days| !(0..=MAX_IGNORED_DAYS).contains(&days)) => {
                return Err(Invalid::at(
                    "ignore_days",
                    format!("must be from 0 to {MAX_IGNORED_DAYS}"),
                ));
            }
            _ => return Ok(()),
        };
        Err(Invalid::at(field, reason))
    }

    fn check_tiers(&self) -> Result<(), Invalid> {
        if self.tiers.len() > MAX_TIERS {
            return Err(Invalid::new(format!("there can be at most {MAX_TIERS}")));
        }
        let mut floor = 0;
        for (index, tier) in self.tiers.iter().enumerate() {
            let number = index + 1;
            let wrong = |field, reason: &str| Invalid {
                culprit: Some(Culprit { item: Some(index), field }),
                ..Invalid::new(format!("tier {number}: {reason}"))
            };
            for (field, price) in [("price", tier.price), ("flat_fee", tier.flat_fee)] {
                check_price(field, price).map_err(|invalid| {
                    wrong(field, &invalid.to_string()).in_a_form(invalid.reason)
                })?;
            }
            match (tier.up_to, number == self.tiers.len()) {
                (None, true) => {}
                (Some(top), false) if top > floor && top <= MAX_COUNT => floor = top,
                (Some(_), true) => {
                    let reason = "the last tier has no `up_to`, so that any count has a price";
                    return Err(wrong("up_to", reason).in_a_form(
                        "leave this empty in the last tier, so that any count has a price",
                    ));
                }
                _ => {
                    let reason = format!(
                        "tiers must be in rising order, so this one needs an `up_to` above {floor} and below 10^15"
                    );
                    return Err(wrong("up_to", &reason).in_a_form(format!(
                        "tiers must rise, so give a number from {} to {MAX_COUNT}",
                        floor + 1
                    )));
                }
            }
        }
        Ok(())
    }
}
