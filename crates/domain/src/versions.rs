//! Plan versions, and looking them up by id or by a reference such as `starter@3`.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use crate::{Invalid, ListedPrices, Name, Operations, Plan, PlanRef, PriceList, Time};

/// A plan as it was at one time. It never changes.
#[derive(Clone, Debug, Deserialize)]
pub struct PlanVersion {
    pub id: i32,
    pub plan: Name,
    pub version: i32,
    pub definition: Plan,
    /// The cost of each operation that the plan had when this version was made.
    pub costs: BTreeMap<Name, i64>,
    /// The listed prices when this version was made, where they were not an operation's first.
    pub prices: PriceList,
    pub created_at: Time,
}

impl PlanVersion {
    /// Such as `starter@3`.
    pub fn reference(&self) -> PlanRef {
        PlanRef { name: self.plan.clone(), version: Some(self.version) }
    }
}

/// A set of plan versions, which need not be all of them. Each plan's are kept oldest first.
#[derive(Clone, Debug, Default)]
pub struct Versions {
    by_id: BTreeMap<i32, PlanVersion>,
    by_plan: BTreeMap<Name, Vec<i32>>,
    /// The listed prices that each operation was created with.
    pub first_prices: Arc<PriceList>,
}

impl Versions {
    pub fn add(&mut self, version: PlanVersion) {
        let ids = self.by_plan.entry(version.plan.clone()).or_default();
        if let Err(index) = ids.binary_search(&version.id) {
            ids.insert(index, version.id);
        }
        self.by_id.insert(version.id, version);
    }

    /// An operation's listed prices on a version.
    pub fn listed<'a>(
        &'a self,
        version: &'a PlanVersion,
        operation: &str,
    ) -> Option<&'a ListedPrices> {
        version.prices.get(operation).or(self.first_prices.get(operation))
    }

    /// Every operation's listed prices on a version.
    pub fn price_list(&self, version: &PlanVersion) -> PriceList {
        let all = self.first_prices.iter().chain(&version.prices);
        all.map(|(name, listed)| (name.clone(), listed.clone())).collect()
    }

    /// What a version that is made now keeps in `PlanVersion::prices`.
    pub fn changed_prices(&self, plan: &Plan, operations: &Operations) -> PriceList {
        let sold = operations.iter().filter(|(name, _)| plan.allows(name));
        let current = sold.map(|(name, operation)| (name.clone(), operation.listed_prices()));
        let none = ListedPrices::default();
        current.filter(|(name, now)| now != self.first_prices.get(name).unwrap_or(&none)).collect()
    }

    pub fn get(&self, id: Option<i32>) -> Option<&PlanVersion> {
        self.by_id.get(&id?)
    }

    pub fn of(&self, plan: &str) -> impl DoubleEndedIterator<Item = &PlanVersion> {
        self.by_plan.get(plan).into_iter().flatten().map(|id| &self.by_id[id])
    }

    pub fn has(&self, PlanRef { name, version }: &PlanRef) -> bool {
        self.of(name).any(|known| version.is_none_or(|version| version == known.version))
    }

    pub fn latest(&self, plan: &str) -> Option<&PlanVersion> {
        self.of(plan).next_back()
    }

    pub fn all(&self) -> impl Iterator<Item = &PlanVersion> {
        self.by_id.values()
    }

    pub fn all_latest(&self) -> impl Iterator<Item = &PlanVersion> {
        self.by_plan.keys().filter_map(|plan| self.latest(plan))
    }

    pub fn resolve(&self, PlanRef { name, version }: &PlanRef) -> Result<&PlanVersion, Invalid> {
        let latest =
            self.latest(name).ok_or_else(|| Invalid::unknown("plan", name, self.by_plan.keys()))?;
        let wanted = version.unwrap_or(latest.version);
        self.of(name).rfind(|version| version.version == wanted).ok_or_else(|| {
            Invalid::new(format!("the plan `{name}` has versions 1 to {}", latest.version))
        })
    }

    /// Checks that each plan's `ends.then` exists, and that following them does not go on for ever.
    pub fn check_ends(&self) -> Result<(), Invalid> {
        const MAX_FOLLOWERS: usize = 10;
        for first in self.all_latest() {
            let with_path =
                |invalid: Invalid| invalid.within("then").within("ends").within(&first.plan);
            let (mut version, mut followers) = (first, 0);
            while let Some(then) =
                version.definition.ends.as_ref().and_then(|ends| ends.then.as_ref())
            {
                version = self.resolve(then).map_err(with_path)?;
                followers += 1;
                if followers > MAX_FOLLOWERS {
                    let reason = format!(
                        "plans follow each other in a circle, or more than {MAX_FOLLOWERS} deep"
                    );
                    return Err(with_path(Invalid::new(reason)));
                }
            }
        }
        Ok(())
    }
}

impl FromIterator<PlanVersion> for Versions {
    fn from_iter<I: IntoIterator<Item = PlanVersion>>(all: I) -> Self {
        let mut versions = Self::default();
        all.into_iter().for_each(|version| versions.add(version));
        versions
    }
}
