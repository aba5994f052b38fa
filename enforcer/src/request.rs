//! A check, whichever route it came by.

use std::net::IpAddr;

use kontingent_domain::{Attributes, Duration, KeyId, Text, digest};
use kontingent_ledger::Usage;

pub struct CheckRequest<'a> {
    pub who: Caller<'a>,
    pub what: Requested<'a>,
    pub user: Option<Text>,
    pub ip: Option<IpAddr>,
    pub resource: Option<Text>,
    pub idempotency_key: Option<Text>,
    pub reserve: Option<Duration>,
    pub dry_run: bool,
    pub challenge_passed: bool,
}

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    Anonymous,
    Key(&'a [u8]),
    Jwt(&'a [u8]),
    /// From a backend that has authenticated the caller itself.
    Tenant(&'a str),
    /// From an operator, who knows a key by its id alone.
    KeyOf(&'a str, KeyId),
}

#[derive(Clone, Copy)]
pub enum Requested<'a> {
    Route {
        method: &'a str,
        target: &'a str,
        quantity: i64,
    },
    /// Operations by name, with their quantities.
    Items(&'a [(&'a str, i64)]),
}

impl CheckRequest<'_> {
    pub(crate) fn attributes(&self, key: Option<KeyId>, anonymous: bool) -> Attributes<'_> {
        let (user, resource) = (self.user.as_deref(), self.resource.as_deref());
        Attributes { key, user, ip: self.ip, resource, anonymous }
    }

    /// What makes two checks the same one. A retry may come from another address, or meet a new price.
    pub(crate) fn fingerprint(&self, usage: &Usage) -> i64 {
        let items: Vec<_> =
            usage.items.iter().map(|item| (item.operation, item.amount.quantity)).collect();
        let content = (usage.account.key, &self.user, &self.resource, self.reserve, items);
        digest([&rmp_serde::to_vec(&content).unwrap_or_default()[..]]) as i64 & ((1 << 52) - 1)
    }
}
