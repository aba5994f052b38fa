use std::sync::Arc;

use foldhash::HashMap;
use kontingent_domain::{
    Counts, OperationId, Restart, SubscriptionId, TenantId, Text, Time, digest,
};
use serde::Serialize;

use crate::Account;

/// Which usage a quota counter counts. `None` matches any.
///
/// As JSON it is a row of `reported_totals`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Filter {
    pub tenant_id: TenantId,
    pub starts_at: Time,
    pub ends_at: Time,
    /// 0 for usage without a key.
    pub key_id: Option<i64>,
    /// `Some(None)` for usage without a user.
    #[serde(serialize_with = "user_column")]
    pub user_id: Option<Option<Text>>,
    /// In order.
    pub operation_ids: Option<Vec<OperationId>>,
    /// Whether `operation_ids` is the counter's one operation, and so narrows what a restart covers.
    #[serde(skip)]
    pub is_per_operation: bool,
    pub counts: Counts,
    #[serde(rename = "excluded_subscription_ids", serialize_with = "excluded_column")]
    pub restart: Option<Arc<Restart>>,
}

impl Filter {
    /// Whether that usage is a part of the count since the last restart.
    pub fn counts(&self, subscription: SubscriptionId, operation: OperationId) -> bool {
        covers(&self.operation_ids, operation) && !self.is_from_before_restart(subscription)
    }

    pub fn is_from_before_restart(&self, subscription: SubscriptionId) -> bool {
        self.restart
            .as_ref()
            .is_some_and(|restart| restart.earlier.contains(&subscription.billed()))
    }

    /// As the ledger stores it, where usage without a user has an empty one.
    pub(super) fn user(&self) -> Option<&str> {
        stored_user(&self.user_id)
    }

    /// Its key in `reported_totals`.
    pub(crate) fn stored_hash(&self) -> u128 {
        let continued =
            self.restart.iter().flat_map(|restart| &restart.continued).map(kontingent_store::json);
        let parts: Vec<_> = [kontingent_store::json(self)]
            .into_iter()
            .chain(continued)
            .map(|part| part.to_string())
            .collect();
        digest(parts.iter().map(String::as_bytes))
    }

    /// The operations whose usage it needs.
    pub(super) fn operations_to_read(&self) -> Option<Vec<OperationId>> {
        let mut all = self.operation_ids.clone()?;
        if !self.is_per_operation {
            for covered in self.restart.iter().flat_map(|restart| restart.covered()) {
                all.extend(covered.operations.as_ref()?);
            }
        }
        all.sort();
        all.dedup();
        Some(all)
    }
}

/// Finds the filters that an account's usage may count in, among many.
pub struct FilterIndex<'a>(HashMap<Owner<'a>, Vec<(usize, &'a Filter)>>);

/// A tenant, and the user that a filter is for, if it is for one.
type Owner<'a> = (TenantId, Option<&'a str>);

impl<'a> FilterIndex<'a> {
    pub fn new(filters: &'a [Filter]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::default();
        for (position, filter) in filters.iter().enumerate() {
            index.entry((filter.tenant_id, filter.user())).or_default().push((position, filter));
        }
        Self(index)
    }

    /// Each with its position.
    pub fn about(&'a self, account: &'a Account) -> impl Iterator<Item = (usize, &'a Filter)> {
        let users = [None, Some(account.user.as_deref().unwrap_or_default())];
        let found = users.into_iter().filter_map(|user| self.0.get(&(account.tenant, user)));
        let key = account.key.map_or(0, |key| key.0);
        found.flatten().copied().filter(move |(_, filter)| filter.key_id.is_none_or(|id| id == key))
    }
}

pub(super) fn covers(operations: &Option<Vec<OperationId>>, operation: OperationId) -> bool {
    operations.as_ref().is_none_or(|covered| covered.binary_search(&operation).is_ok())
}

fn excluded_column<S: serde::Serializer>(
    restart: &Option<Arc<Restart>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    restart.as_ref().map_or(&[][..], |restart| &restart.earlier).serialize(serializer)
}

fn user_column<S: serde::Serializer>(
    user: &Option<Option<Text>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    stored_user(user).serialize(serializer)
}

fn stored_user(user: &Option<Option<Text>>) -> Option<&str> {
    user.as_ref().map(|user| user.as_deref().unwrap_or_default())
}
