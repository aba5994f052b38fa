//! The part of the catalog that all tenants share: operations and their routes, guards, issuers and
//! the gateway's settings.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use kontingent_domain::{
    self as domain, Counter, Gateway, Issuer, ListedPrices, Name, OperationId, PriceList, Router,
    Unrouted, spend::PricesById,
};

#[derive(Default)]
pub(crate) struct Globals {
    /// Sorted by name. The router returns an index into this.
    pub operations: Vec<Operation>,
    router: Router,
    /// Of the operations that have one.
    pub min_quantities: BTreeMap<OperationId, i64>,
    /// The guards on checks that have no tenant.
    pub guards: Vec<Arc<Counter>>,
    /// The guards on the service as a whole.
    pub service_guards: Vec<Arc<Counter>>,
    pub issuers: BTreeMap<Name, Issuer>,
    pub gateway: Gateway,
    pub has_alert_webhooks: bool,
}

pub(crate) struct Operation {
    pub id: OperationId,
    pub name: Name,
    /// Its cost when it was created, which applies on plan versions that are older than it is.
    pub first_cost: i64,
    definition: domain::Operation,
}

impl Deref for Operation {
    type Target = domain::Operation;

    fn deref(&self) -> &domain::Operation {
        &self.definition
    }
}

impl Globals {
    pub fn new(stored: kontingent_catalog::Globals) -> Self {
        let kontingent_catalog::Globals {
            operations,
            first_costs,
            guards,
            issuers,
            gateway,
            has_alert_webhooks,
        } = stored;
        let router = Router::new(&operations, gateway.encoded_slashes).unwrap_or_else(|error| {
            tracing::error!(%error, "the stored routes contradict each other, so none matches");
            Router::default()
        });
        let operations = operations.into_iter().zip(first_costs.into_values());
        let operations = operations.map(|((name, definition), (id, first_cost))| Operation {
            id,
            name,
            first_cost,
            definition,
        });
        let mut globals = Self {
            operations: operations.collect(),
            router,
            issuers,
            gateway,
            has_alert_webhooks,
            ..Self::default()
        };
        globals.min_quantities =
            globals.operations.iter().filter_map(|own| Some((own.id, own.min_quantity?))).collect();
        for (name, guard) in guards {
            let is_for_service = guard.is_for_service();
            let counter = Arc::new(Counter::new(name, guard.0, |name| globals.id_of(name)));
            if is_for_service { &mut globals.service_guards } else { &mut globals.guards }
                .push(counter);
        }
        globals
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        let index = self.operations.binary_search_by(|operation| (*operation.name).cmp(name));
        index.ok().map(|index| &self.operations[index])
    }

    pub fn id_of(&self, name: &str) -> Option<OperationId> {
        self.operation(name).map(|operation| operation.id)
    }

    pub fn prices_by_id(&self, prices: &PriceList) -> PricesById {
        PricesById::new(
            prices.iter().filter_map(|(name, listed)| Some((self.id_of(name)?, listed))),
        )
    }

    /// Like `prices_by_id`, but with every operation, so that the list shows which ones it has heard of.
    pub fn first_prices(&self, prices: &PriceList) -> PricesById {
        let none = ListedPrices::default();
        PricesById::new(
            self.operations.iter().map(|own| (own.id, prices.get(&own.name).unwrap_or(&none))),
        )
    }

    pub fn route(
        &self,
        method: &str,
        host: Option<&str>,
        target: &str,
    ) -> Result<&Operation, Unrouted> {
        self.router.find(method, host, target).map(|index| &self.operations[index])
    }
}
