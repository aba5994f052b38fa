use std::sync::Arc;

use kontingent_domain::{Amount, Counter, Invalid, Limits, PlanVersion};
use kontingent_ledger::Item;

use super::{Operation, Shared};
use crate::{Problem, code::Code};

/// A plan version with a tenant's own limits laid over it.
pub(crate) struct Terms {
    pub version: Option<Arc<PlanVersion>>,
    pub counters: Vec<Arc<Counter>>,
}

impl Terms {
    pub fn new(version: Option<Arc<PlanVersion>>, limits: Limits, shared: &Shared) -> Self {
        let counter =
            |(name, limit)| Arc::new(Counter::new(name, limit, |name| shared.id_of(name)));
        Self { counters: limits.into_iter().map(counter).collect(), version }
    }

    pub fn allows(&self, operation: &Operation) -> bool {
        self.version.as_ref().is_some_and(|version| version.definition.allows(&operation.name))
    }

    pub fn cost(&self, operation: &Operation) -> i64 {
        let frozen = self.version.as_ref().and_then(|version| version.costs.get(&operation.name));
        frozen.copied().unwrap_or(operation.first_cost)
    }

    /// Prices usage that has already happened, which no plan or `max_quantity` can refuse.
    pub fn item(&self, shared: &Shared, name: &str, quantity: i64) -> Result<Item, Problem> {
        let wrong = |reason: String| Problem::new(Code::InvalidRequest, reason);
        let known = shared
            .operations
            .iter()
            .filter(|operation| !operation.public)
            .map(|operation| &operation.name);
        let operation = shared.operation(name).filter(|operation| !operation.public);
        let operation = operation
            .ok_or_else(|| wrong(Invalid::unknown("billable operation", name, known).reason))?;
        let amount = Amount::of_item(operation.requests, quantity, self.cost(operation));
        let amount = amount
            .ok_or_else(|| Problem::new(Code::QuantityTooLarge, "the units must be below 10^15"))?;
        Ok(Item { operation: operation.id, amount })
    }
}
