//! Writes a call of many checks for `lua/decide.lua`, which describes it. Its lists are flat
//! MessagePack arrays, each of which Lua unpacks in a single step.

use std::ops::Range;

use foldhash::HashMap;
use kontingent_domain::{
    Rule, TenantId, Time,
    rule::{FixedWindow, SlidingLog, SlidingWindow},
};
use rmp::{Marker, encode};

use crate::{
    Check, Claim, Enforcement,
    lease::Leases,
    redis_keys::{Names, hold_label},
};

/// A rule is known by its place in `RULES`, in `lua/rules.lua`.
const QUOTA: i64 = 1;
const BUCKET: i64 = 4;
const LEASE: i64 = 10;
/// Among how many of the latest demands a check looks for its own.
const RECENT: usize = 8;

/// What holds for all checks of a call.
pub(crate) struct Header<'a> {
    /// On Redis's clock, as is `abandoned_at`.
    pub deadline: Time,
    pub now: Time,
    pub least_ttl_ms: i64,
    pub trusted_since_us: i64,
    /// When a worker may take the segment, if nothing more is written to it.
    pub abandoned_at: Time,
    /// Whether that moves with each call.
    pub is_long: bool,
    pub partition: usize,
    pub segment: &'a str,
}

pub(crate) struct Call<'a> {
    names: &'a Names,
    pub keys: Vec<String>,
    subjects: HashMap<(TenantId, u128), i64>,
    /// After the header.
    demands: List,
    /// Each demand's bytes, and its place in Lua.
    written: Vec<(Range<usize>, u32)>,
    checks: List,
    entries: Vec<u8>,
    /// The tokens of `service` guards that travel with the call, by counter.
    pub tokens: Vec<(i64, i64)>,
}

impl<'a> Call<'a> {
    pub fn new(names: &'a Names, header: &Header, checks: usize) -> Self {
        let Header { deadline, now, least_ttl_ms, trusted_since_us, .. } = *header;
        let mut demands = List::with_capacity(512);
        demands.numbers(&[deadline.0, now.0, least_ttl_ms, trusted_since_us]);
        demands.text(itoa::Buffer::new().format(header.abandoned_at.0));
        demands.flag(header.is_long);
        demands.text(header.segment);
        let mut keys = Vec::with_capacity(3 + checks);
        keys.extend(names.segment(header.partition, header.segment));
        Self {
            names,
            keys,
            subjects: HashMap::with_capacity_and_hasher(checks, Default::default()),
            demands,
            written: Vec::new(),
            checks: List::with_capacity(8 * (checks + 1)),
            entries: Vec::with_capacity(48 * checks),
            tokens: Vec::new(),
        }
    }

    /// One check, or several that can be pooled.
    pub fn add<'c>(
        &mut self,
        pool: impl Iterator<Item = &'c Check> + Clone,
        degraded: bool,
        leases: &Leases,
        now: Time,
    ) {
        let Some(check) = pool.clone().next() else { return };
        let (names, tenant) = (self.names, check.tenant());
        let own_scope = check.claims.iter().find(|claim| !claim.leased).map(|claim| claim.scope);
        let own = own_scope.map_or(0, |scope| self.subject(tenant, scope));

        let (start, place) = (self.demands.bytes.len(), self.demands.values + 1);
        self.demands.flag(false);
        self.demands.numbers(&[check.claims.len() as i64]);
        self.demands.flag(check.dry_run);
        self.demands.flag(degraded);
        self.demands.list(check.idempotency_key.as_ref().map(|idempotency_key| {
            let void = idempotency_key.void.as_deref().unwrap_or_default();
            (
                names.idempotency_key(tenant, idempotency_key.key_hash),
                idempotency_key.fingerprint,
                idempotency_key.until.0,
                void,
            )
        }));
        self.demands.list(check.hold.as_ref().map(|hold| {
            let home = names.home(names.partition(tenant));
            (home, hold_label(hold.id), hold.expires_at.0, &hold.reservation)
        }));
        let mut is_plain = check.is_ordinary();
        for (index, claim) in check.claims.iter().enumerate() {
            if claim.leased {
                self.add_leased(claim, leases, now);
                is_plain = false;
                continue;
            }
            let n = pool.clone().map(|check| check.claims[index].n).sum();
            let other = (Some(claim.scope) != own_scope).then(|| self.subject(tenant, claim.scope));
            let rule = self.add_claim(check, index, other, n);
            is_plain &= matches!(rule, QUOTA | BUCKET) && other.is_none() && n > 0;
        }
        if is_plain {
            self.demands.bytes[start] = Marker::True.to_u8();
        }
        let place = self.share_demand(start, place);

        for entry in pool.filter_map(Check::booking) {
            rmp_serde::encode::write(&mut self.entries, entry).expect("a Vec takes anything");
        }
        self.checks.numbers(&[own, place.into(), self.entries.len() as i64]);
    }

    /// Its place among the keys that the script reads, of which the seal is the first.
    fn subject(&mut self, tenant: TenantId, scope: u128) -> i64 {
        *self.subjects.entry((tenant, scope)).or_insert_with(|| {
            self.keys.push(self.names.subject(tenant, scope));
            self.keys.len() as i64 - 2
        })
    }

    /// Returns the rule. `lua/rules.lua` names the parameters.
    fn add_claim(&mut self, check: &Check, index: usize, subject: Option<i64>, n: i64) -> i64 {
        let claim = &check.claims[index];
        let (rule, parameters): (_, &[i64]) = match claim.counter.limit.rule {
            Rule::Quota(quota) => {
                let rule = match claim.enforcement {
                    _ if check.repeats(index) => 2,
                    Enforcement::CountOnly => 3,
                    _ => QUOTA,
                };
                (rule, &[quota.max, claim.period.end.0])
            }
            Rule::TokenBucket(bucket) => {
                let room = (bucket.burst - n).max(-1) * bucket.rate.weight;
                (BUCKET, &[bucket.rate.weight, bucket.rate.drain, room])
            }
            Rule::LeakyBucket(bucket) => {
                let room = if n > bucket.largest() { -1 } else { bucket.queue() };
                (BUCKET, &[bucket.rate.weight, bucket.rate.drain, room])
            }
            Rule::FixedWindow(FixedWindow { max, window }) => (5, &[max, window.0]),
            Rule::SlidingWindow(SlidingWindow { max, window }) => (6, &[max, window.0]),
            Rule::SlidingLog(SlidingLog { max, window }) => (7, &[max, window.0]),
            Rule::Concurrency(rule) => (8, &[rule.max]),
            Rule::Backoff(rule) => {
                (9, &[rule.free_attempts, rule.delay.0, rule.max_delay.0, rule.forget_after.0])
            }
        };
        self.claim_head(rule, subject, claim, n);
        self.demands.numbers(parameters);
        rule
    }

    fn add_leased(&mut self, claim: &Claim, leases: &Leases, now: Time) {
        let (tokens, can_lease) = leases.take(claim, now);
        self.tokens.push((claim.counter.id, tokens));
        self.claim_head(LEASE, Some(0), claim, claim.n);
        self.demands.numbers(&[tokens]);
        self.demands.flag(can_lease);
    }

    fn claim_head(&mut self, rule: i64, subject: Option<i64>, claim: &Claim, n: i64) {
        self.demands.numbers(&[rule]);
        self.demands.flag(claim.enforcement == Enforcement::Enforced);
        match subject {
            Some(subject) => self.demands.numbers(&[subject]),
            None => self.demands.flag(false),
        }
        self.demands.numbers(&[claim.cell(), n]);
    }

    /// Takes the demand that was just written back, if an earlier one is the same.
    fn share_demand(&mut self, start: usize, place: u32) -> u32 {
        let List { bytes, values } = &mut self.demands;
        let mut recent = self.written.iter().rev().take(RECENT);
        if let Some((_, earlier)) = recent.find(|(range, _)| bytes[range.clone()] == bytes[start..])
        {
            bytes.truncate(start);
            *values = place - 1;
            return *earlier;
        }
        self.written.push((start..bytes.len(), place));
        place
    }

    pub fn arguments(&mut self) -> [Vec<u8>; 3] {
        [self.demands.finish(), self.checks.finish(), std::mem::take(&mut self.entries)]
    }
}

/// An array whose length is filled in at the end.
struct List {
    bytes: Vec<u8>,
    values: u32,
}

impl List {
    fn with_capacity(capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend([Marker::Array32.to_u8(), 0, 0, 0, 0]);
        Self { bytes, values: 0 }
    }

    fn numbers(&mut self, numbers: &[i64]) {
        numbers.iter().for_each(|number| _ = encode::write_sint(&mut self.bytes, *number));
        self.values += numbers.len() as u32;
    }

    fn flag(&mut self, flag: bool) {
        self.bytes.push(if flag { Marker::True } else { Marker::False }.to_u8());
        self.values += 1;
    }

    fn text(&mut self, text: &str) {
        let _ = encode::write_str(&mut self.bytes, text);
        self.values += 1;
    }

    fn list(&mut self, list: Option<impl serde::Serialize>) {
        let Some(list) = list else { return self.flag(false) };
        self.bytes.extend(crate::pack(&list));
        self.values += 1;
    }

    fn finish(&mut self) -> Vec<u8> {
        self.bytes[1..5].copy_from_slice(&self.values.to_be_bytes());
        std::mem::take(&mut self.bytes)
    }
}
