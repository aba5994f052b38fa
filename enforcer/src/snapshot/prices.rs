//! The prices of a plan version or of negotiated terms, ready for checks.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use kontingent_domain::{
    OperationId, Pricing, SubscriptionId,
    spend::{PricesById, Rates, ResolvedPricing, Scale, Tariff},
};
use parking_lot::{Mutex, RwLock};

/// The listed prices that the operations were created with. All tenants share them, since a new
/// operation reaches every plan version. They only ever grow.
#[derive(Clone, Default)]
pub(crate) struct FirstPrices(Arc<RwLock<Arc<PricesById>>>);

impl FirstPrices {
    pub fn set(&self, prices: PricesById) {
        *self.0.write() = Arc::new(prices);
    }

    pub fn predate(&self, operation: OperationId) -> bool {
        self.0.read().predates(operation)
    }

    pub fn count(&self) -> usize {
        self.0.read().len()
    }
}

pub(crate) struct Prices {
    resolved: ResolvedPricing,
    /// The last result of `rates`, and how many first prices there were then.
    rates: Mutex<Option<(usize, Arc<Rates>)>>,
    tariffs: Mutex<HashMap<TariffKey, Weak<Tariff>>>,
}

/// All else that the tariff of a month with one subscription depends on: that one's id, whether it has
/// unbilled usage, the scale of the month before, and how many first prices there are.
type TariffKey = (SubscriptionId, bool, Option<Scale>, Option<usize>);

impl Prices {
    pub fn new(resolved: ResolvedPricing) -> Arc<Self> {
        Arc::new(Self { resolved, rates: Mutex::default(), tariffs: Mutex::default() })
    }

    pub fn pricing(&self) -> &Pricing {
        &self.resolved.pricing
    }

    /// Sharing a tariff saves memory, and keeps it in the processor's cache.
    pub fn shared_tariff(
        &self,
        key: TariffKey,
        make: impl FnOnce() -> Option<Arc<Tariff>>,
    ) -> Option<Arc<Tariff>> {
        let mut tariffs = self.tariffs.lock();
        let known = tariffs.get(&key).and_then(Weak::upgrade);
        known.or_else(|| make().inspect(|tariff| _ = tariffs.insert(key, Arc::downgrade(tariff))))
    }

    pub fn rates(&self, first: &FirstPrices) -> Arc<Rates> {
        let (first, mut cached) = (first.0.read().clone(), self.rates.lock());
        cached.take_if(|(count, _)| *count != first.len() && self.pricing().has_listed_charge());
        cached
            .get_or_insert_with(|| (first.len(), Arc::new(Rates::new(&self.resolved, &first))))
            .1
            .clone()
    }
}
