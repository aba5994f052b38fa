//! Add-ons: extras of a plan that a tenant buys by count, such as seats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Features, Invalid, Limit, Limits, MAX_COUNT, Money, Name, Pricing, check_features, is_default,
    pricing::check_price,
};

const MAX_ADD_ONS: usize = 32;
const MAX_BOUGHT: i64 = 1_000_000;

pub type AddOns = BTreeMap<Name, AddOn>;
/// How many a tenant has of each.
pub type AddOnCounts = BTreeMap<Name, i64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an add-on, such as `{fee: \"8.00\", max: 100}`")]
#[schema(as = AddOnDefinition)]
pub struct AddOn {
    /// For each one, for as long as the plan's fee is for.
    #[serde(skip_serializing_if = "is_default")]
    pub fee: Money,
    /// How many a tenant can have. Default: a million.
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<i64>,
    /// What each one adds to the `max` of these limits.
    #[serde(skip_serializing_if = "is_default")]
    pub raises: BTreeMap<Name, i64>,
    /// They replace the plan's, for a tenant who has at least one.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<Name, crate::Feature>)]
    pub features: Features,
}

impl AddOn {
    pub fn most(&self) -> i64 {
        self.max.unwrap_or(MAX_BOUGHT)
    }

    pub fn check_all(
        all: &AddOns,
        limits: &Limits,
        pricing: Option<&Pricing>,
    ) -> Result<(), Invalid> {
        if all.len() > MAX_ADD_ONS {
            return Err(Invalid::new(format!("there can be at most {MAX_ADD_ONS}")));
        }
        all.iter().try_for_each(|(name, own)| {
            own.check(limits, pricing).map_err(|invalid| invalid.within(name))
        })
    }

    fn check(&self, limits: &Limits, pricing: Option<&Pricing>) -> Result<(), Invalid> {
        check_price("fee", self.fee)?;
        check_features(&self.features)?;
        if self.fee != Money::ZERO && pricing.is_none() {
            return Err(Invalid::at(
                "fee",
                "needs a currency: give the plan `pricing: {currency: …}`",
            )
            .in_a_form("give the plan a currency first"));
        } else if !(1..=MAX_BOUGHT).contains(&self.most()) {
            return Err(Invalid::at("max", format!("must be from 1 to {MAX_BOUGHT}")));
        }
        for (name, &count) in &self.raises {
            let checked = match limits.get(name) {
                None => Err(Invalid::unknown("plan limit", name, limits.keys())),
                Some(_) if !(1..=MAX_COUNT).contains(&count) => {
                    Err(Invalid::new(format!("must be from 1 to {MAX_COUNT}")))
                }
                Some(limit) => limit.raised_by(count).map(drop).map_err(|invalid| {
                    Invalid::new(format!("the limit cannot be raised so: {}", invalid.reason))
                }),
            };
            checked.map_err(|invalid| invalid.within(name).within("raises"))?;
        }
        Ok(())
    }
}

/// A tenant's add-ons, with what its plan version says of them.
#[derive(Clone, Copy)]
pub struct Bought<'a> {
    pub offered: &'a AddOns,
    pub counts: &'a AddOnCounts,
}

impl<'a> Bought<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a Name, &'a AddOn, i64)> {
        self.counts
            .iter()
            .filter_map(move |(name, count)| Some((name, self.offered.get(name)?, *count)))
    }

    /// `None` if no add-on raises it. A limit on trial is raised like the one that it is to replace.
    pub fn raise(self, name: &Name, limit: &Limit) -> Option<Result<Limit, Invalid>> {
        let is_meant = |own: &Name| own == name || own.on_trial().is_ok_and(|trial| trial == *name);
        let raises = self.iter().flat_map(|(_, add_on, count)| {
            let own = add_on.raises.iter().filter(|(own, _)| is_meant(own));
            own.map(move |(_, each)| each.saturating_mul(count))
        });
        raises.reduce(i64::saturating_add).map(|sum| limit.raised_by(sum))
    }

    /// The plan's features, then the add-ons' by name, and then the tenant's `own`. The last wins.
    pub fn features(self, of_plan: &Features, own: &Features) -> Features {
        let of_add_ons = self.iter().flat_map(|(_, add_on, _)| &add_on.features);
        of_plan
            .iter()
            .chain(of_add_ons)
            .chain(own)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// Says what is wrong with each add-on that the plan does not sell, or not so many of.
    pub fn misfits(self) -> impl Iterator<Item = String> {
        self.counts.iter().filter_map(move |(name, count)| match self.offered.get(name) {
            None => Some(format!("has no add-on `{name}`")),
            Some(own) => (*count > own.most())
                .then(|| format!("sells at most {} of `{name}`, and not {count}", own.most())),
        })
    }
}
