//! A check as the enforcer takes it, whichever route it came by.

use std::net::IpAddr;

use kontingent_domain::{Attributes, Duration, KeyId, Text, digest};
use kontingent_ledger::Usage;

pub struct CheckRequest<'a> {
    pub caller: Caller<'a>,
    pub requested: Requested<'a>,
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
    /// A tenant's name, from a backend that has authenticated the caller itself.
    Tenant(&'a str),
    /// A tenant's name and a key's id. For the console, which never knows a key's secret.
    KeyById(&'a str, KeyId),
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

    /// A hash of the check's content, which tells a retry from another use of its idempotency key.
    /// It leaves out the address and the cost, since those may change between attempts. It has 52
    /// bits, so that Lua holds it exactly.
    pub(crate) fn fingerprint(&self, usage: &Usage) -> i64 {
        let items: Vec<_> =
            usage.items.iter().map(|item| (item.operation, item.amount.quantity)).collect();
        let content = (usage.account.key, &self.user, &self.resource, self.reserve, items);
        digest([&rmp_serde::to_vec(&content).unwrap_or_default()[..]]) as i64 & ((1 << 52) - 1)
    }
}
