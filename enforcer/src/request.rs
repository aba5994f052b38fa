//! A check as the enforcer takes it, whichever route it came by.

use std::net::IpAddr;

use kontingent_domain::{Attributes, Duration, KeyId, Text, digest};
use kontingent_ledger::{Account, Usage};

pub struct CheckRequest<'a> {
    pub caller: Caller<'a>,
    /// For a caller without a key. A key's project is its own.
    pub project: Option<&'a str>,
    pub requested: Requested<'a>,
    pub user: Option<Text>,
    pub ip: Option<IpAddr>,
    pub resource: Option<Text>,
    pub idempotency_key: Option<Text>,
    pub reserve: Option<Duration>,
    pub dry_run: bool,
    pub challenge_passed: bool,
    /// The solution of a challenge. See `challenge.rs`.
    pub proof: Option<&'a [u8]>,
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
        host: Option<&'a str>,
        target: &'a str,
        quantity: i64,
    },
    /// Operations by name, with their quantities.
    Items(&'a [(&'a str, i64)]),
    /// A browser asks whether it may send a request. It has no credential, and only guards apply.
    Preflight,
}

/// In a check, or in a settlement.
pub(crate) const MAX_ITEMS: usize = 100;

impl CheckRequest<'_> {
    pub(crate) fn attributes(&self, account: Option<&Account>) -> Attributes<'_> {
        let (user, resource) = (self.user.as_deref(), self.resource.as_deref());
        let (project, key) = account.map_or((None, None), |account| (account.project, account.key));
        Attributes { project, key, user, ip: self.ip, resource, anonymous: account.is_none() }
    }

    /// A hash of the check's content, which tells a retry from another use of its idempotency key.
    /// It leaves out the address and the cost, since those may change between attempts. It has 52
    /// bits, so that Lua holds it exactly.
    pub(crate) fn fingerprint(&self, usage: &Usage) -> i64 {
        let items: Vec<_> =
            usage.items.iter().map(|item| (item.operation, item.amount.quantity)).collect();
        let content = (usage.account.key, &self.user, &self.resource, self.reserve, items);
        let content = rmp_serde::to_vec(&content).unwrap_or_default();
        let project = usage
            .account
            .project
            .filter(|_| usage.account.key.is_none())
            .map(|id| id.0.to_le_bytes());
        digest([&content[..]].into_iter().chain(project.as_ref().map(|id| &id[..]))) as i64
            & ((1 << 52) - 1)
    }
}
