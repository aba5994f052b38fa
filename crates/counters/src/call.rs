//! Writes a batch of checks as one call of `lua/decide.lua`, which describes the format. Values are
//! written in the order of their offsets in `script_layout.rs`.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use foldhash::HashMap;
use kontingent_domain::{
    Rule, TenantId, Time,
    rule::{FixedWindow, SlidingLog, SlidingWindow},
    spend::Tariff,
};
use rmp::Marker;

use crate::{
    Check, Claim, Enforcement, Part,
    leased_tokens::LeasedTokens,
    merging::may_refuse_sum,
    msgpack::ArrayWriter,
    redis_keys::{RedisKeys, hold_label},
    script_layout::*,
    spend_call::write_tariff,
};

/// How many of the latest shapes a new one is compared with.
const RECENT_SHAPES: usize = 8;

/// What applies to all checks of a call.
pub(crate) struct Header<'a> {
    /// On Redis's clock, as is `abandoned_at`.
    pub deadline: Time,
    pub now: Time,
    /// The shortest lifetime to give a key.
    pub min_ttl_ms: i64,
    /// A quota counter that was loaded before this counts as missing.
    pub trusted_since_us: i64,
    /// When a worker may recover the segment, if nothing more is written to it.
    pub abandoned_at: Time,
    /// Whether the segment is a long one, for which each call moves `abandoned_at`.
    pub is_long: bool,
    pub partition: usize,
    pub segment: &'a str,
}

/// What a claim asks for in this call.
#[derive(Clone, Copy)]
struct Asked {
    /// For merged checks, their sum.
    n: i64,
    /// From the check's subject to the claim's. `None` for leased tokens.
    distance: Option<i64>,
    may_refuse: bool,
}

pub(crate) struct Call<'a> {
    redis_keys: &'a RedisKeys,
    keys: Vec<String>,
    /// The script finds their names for itself. They are declared because some services insist.
    other_keys: BTreeSet<String>,
    /// Where the header has the position of the last subject's key.
    last_subject_at: usize,
    /// Each subject's number, by tenant and scope.
    subjects: HashMap<(TenantId, u128), i64>,
    /// The header, and then the shapes.
    shapes: ArrayWriter,
    /// For each shape: where its bytes are, and its position in Lua.
    distinct_shapes: Vec<(Range<usize>, u32)>,
    /// The same for the tariffs, which are among the shapes.
    distinct_tariffs: Vec<(Range<usize>, u32)>,
    /// The position of each tariff of the current check that no claim has taken yet, the last first.
    tariffs: Vec<u32>,
    /// With its position. Tenants on one plan mostly share one.
    last_tariff: Option<(Arc<Tariff>, u32)>,
    checks: ArrayWriter,
    entries: Vec<u8>,
    /// The leased tokens that travel with the call: the counter id, and how many.
    pub tokens: Vec<(i64, i64)>,
}

impl<'a> Call<'a> {
    pub fn new(redis_keys: &'a RedisKeys, header: &Header, checks: usize) -> Self {
        let Header { deadline, now, min_ttl_ms, trusted_since_us, .. } = *header;
        let mut shapes = ArrayWriter::with_capacity(4096);
        shapes.numbers(&[deadline.0, now.0, min_ttl_ms, trusted_since_us]);
        shapes.text(itoa::Buffer::new().format(header.abandoned_at.0));
        shapes.flag(header.is_long);
        shapes.text(header.segment);
        let last_subject_at = shapes.bytes.len();
        shapes.numbers(&[0]);
        debug_assert_eq!(shapes.len as usize, HEADER_WIDTH);
        let mut keys = Vec::with_capacity(KEY_SEAL + checks);
        keys.extend(redis_keys.segment(header.partition, header.segment));
        Self {
            redis_keys,
            keys,
            other_keys: BTreeSet::new(),
            last_subject_at,
            subjects: HashMap::with_capacity_and_hasher(checks, Default::default()),
            shapes,
            distinct_shapes: Vec::new(),
            distinct_tariffs: Vec::new(),
            tariffs: Vec::new(),
            last_tariff: None,
            checks: ArrayWriter::with_capacity(40 * (checks + 1)),
            entries: Vec::with_capacity(48 * checks),
            tokens: Vec::new(),
        }
    }

    /// Adds one check, or the sum of several that can be merged.
    pub fn add<'c>(
        &mut self,
        merged: impl DoubleEndedIterator<Item = &'c Check> + ExactSizeIterator + Clone,
        degraded: bool,
        leased_tokens: &LeasedTokens,
        now: Time,
    ) {
        let Some(check) = merged.clone().next_back() else { return };
        let (redis_keys, tenant) = (self.redis_keys, check.tenant());
        let own_scope = check.claims.iter().find(|claim| !claim.leased).map(|claim| claim.scope);
        let own_subject = own_scope.map_or(0, |scope| self.subject(tenant, scope));

        self.declare_other_keys(check);
        self.add_tariffs(check);
        let (start, position) = (self.shapes.bytes.len(), self.shapes.len + 1);
        // Whether it suits the fast path is known only after its claims.
        self.shapes.flag(false);
        self.shapes.numbers(&[check.claims.len() as i64]);
        self.shapes.flag(check.dry_run);
        self.shapes.flag(degraded);
        self.shapes.list_or_false(check.idempotency_key.as_ref().map(|idempotency_key| {
            let void = idempotency_key.void.as_deref().unwrap_or_default();
            (
                redis_keys.idempotency_key(tenant, idempotency_key.key_hash),
                idempotency_key.fingerprint,
                idempotency_key.until.0,
                void,
            )
        }));
        self.shapes.list_or_false(check.hold.as_ref().map(|hold| {
            let prefix = redis_keys.prefix(redis_keys.partition(tenant));
            (prefix, hold_label(hold.id), hold.expires_at.0, &hold.reservation)
        }));
        let first_meter =
            check.claims.iter().position(|claim| matches!(claim.part, Part::Meter(_)));
        // Its offset is known only when its claim is reached.
        let first_meter_at = self.shapes.bytes.len();
        self.shapes.numbers(&[0]);
        debug_assert_eq!((self.shapes.len + 1 - position) as usize, SHAPE_CLAIMS);
        let (mut suits_fast_path, mut second_subject, mut price) =
            (check.is_ordinary(), None, None);
        for (index, claim) in check.claims.iter().enumerate() {
            if claim.leased {
                self.add_leased_claim(claim, leased_tokens, now);
                suits_fast_path = false;
                continue;
            }
            let mut n = merged.clone().map(|check| check.claims[index].n).sum();
            if Some(index) == first_meter {
                self.shapes.replace_number(first_meter_at, (self.shapes.len + 1 - position).into());
                price = Some(std::mem::take(&mut n));
            }
            let mut distance = 0;
            if Some(claim.scope) != own_scope {
                distance = self.subject(tenant, claim.scope) - own_subject;
                suits_fast_path &= *second_subject.get_or_insert(distance) == distance;
            }
            let may_refuse = match merged.len() {
                1 => claim.enforcement == Enforcement::Enforced,
                _ => may_refuse_sum(claim),
            };
            let asked = Asked { n, distance: Some(distance), may_refuse };
            suits_fast_path &= match self.add_claim(check, index, asked, degraded) {
                RULE_QUOTA | RULE_BUCKET => n > 0,
                RULE_METER => !check.repeats_counter(index),
                RULE_ALLOWANCE | RULE_HELD_OVER | RULE_SPEND => true,
                _ => false,
            };
        }
        if suits_fast_path {
            self.shapes.bytes[start] = Marker::True.to_u8();
        }
        let position = share(&mut self.shapes, &mut self.distinct_shapes, start, position);

        for entry in merged.filter_map(Check::segment_entry) {
            rmp_serde::encode::write(&mut self.entries, entry).expect("a Vec takes anything");
        }
        self.checks.numbers(&[own_subject, position.into(), self.entries.len() as i64]);
        self.checks.number_or_false(price);
    }

    /// Returns the subject's number, and adds its key to the call if it is new.
    fn subject(&mut self, tenant: TenantId, scope: u128) -> i64 {
        *self.subjects.entry((tenant, scope)).or_insert_with(|| {
            self.keys.push(self.redis_keys.subject(tenant, scope));
            (self.keys.len() - SUBJECT_TO_KEY) as i64
        })
    }

    fn declare_other_keys(&mut self, check: &Check) {
        let (redis_keys, tenant) = (self.redis_keys, check.tenant());
        for claim in &check.claims {
            if let Some(key) = claim.side_key(redis_keys, tenant) {
                self.other_keys.insert(key);
            }
        }
        if let Some(own) = &check.idempotency_key {
            self.other_keys.insert(redis_keys.idempotency_key(tenant, own.key_hash));
        }
        if check.hold.is_some() {
            self.other_keys.extend(redis_keys.holds(redis_keys.partition(tenant)));
        }
    }

    fn add_tariffs(&mut self, check: &Check) {
        for claim in check.claims.iter().rev() {
            if let Part::Spend(tariff, _) = &claim.part {
                let position = match &self.last_tariff {
                    Some((last, position)) if Arc::ptr_eq(last, tariff) => *position,
                    _ => {
                        let (start, position) = (self.shapes.bytes.len(), self.shapes.len + 1);
                        write_tariff(tariff, &mut self.shapes);
                        let position =
                            share(&mut self.shapes, &mut self.distinct_tariffs, start, position);
                        self.last_tariff.insert((tariff.clone(), position)).1
                    }
                };
                self.tariffs.push(position);
            }
        }
    }

    /// Returns the rule's code. Of merged checks, `check` is the last.
    fn add_claim(&mut self, check: &Check, index: usize, asked: Asked, degraded: bool) -> i64 {
        let (claim, n) = (&check.claims[index], asked.n);
        let (rule, n, parameters): (_, _, &[i64]) = match &claim.part {
            Part::Count => return self.add_count_claim(check, index, asked),
            Part::Meter(_) => (
                RULE_METER,
                if check.repeats_counter(index) { 0 } else { n },
                &[n, claim.period.end.0],
            ),
            Part::Allowance(allowance) => {
                // Only a degraded check is decided by the estimate. Without it, tenants share the shape.
                (
                    RULE_ALLOWANCE,
                    n,
                    &[if degraded { allowance.estimate } else { 0 }, claim.period.end.0],
                )
            }
            Part::HeldOver(held) => (RULE_HELD_OVER, 0, &[held.factor]),
            Part::Spend(tariff, held) => {
                let position = self.tariffs.pop().unwrap_or_default().into();
                (
                    RULE_SPEND,
                    n,
                    &[claim.amount_in_ticks(tariff), position, held.map_or(0, |held| held.factor)],
                )
            }
        };
        self.add_claim_head(rule, claim, Asked { n, ..asked });
        self.shapes.numbers(parameters);
        rule
    }

    fn add_count_claim(&mut self, check: &Check, index: usize, asked: Asked) -> i64 {
        let (claim, n) = (&check.claims[index], asked.n);
        let (rule, parameters): (_, &[i64]) = match claim.counter.limit.rule {
            Rule::Budget(_) => unreachable!("a budget's claims are on its meters and its spend"),
            Rule::Quota(quota) => {
                let rule = match claim.enforcement {
                    _ if check.repeats_counter(index) => RULE_REPEATED_QUOTA,
                    Enforcement::CountOnly => RULE_RETIRED_QUOTA,
                    _ => RULE_QUOTA,
                };
                (rule, &[quota.max, claim.period.end.0])
            }
            Rule::TokenBucket(bucket) => {
                let max_debt = (bucket.burst - n).max(-1) * bucket.rate.weight;
                (RULE_BUCKET, &[bucket.rate.weight, bucket.rate.drain, max_debt])
            }
            Rule::LeakyBucket(bucket) => {
                // The last of merged checks must find a place behind the others.
                let max_debt = match n > bucket.largest() {
                    true => -1,
                    false => bucket.queue() - (n - claim.n) * bucket.rate.weight,
                };
                (RULE_BUCKET, &[bucket.rate.weight, bucket.rate.drain, max_debt])
            }
            Rule::FixedWindow(FixedWindow { max, window }) => (RULE_FIXED_WINDOW, &[max, window.0]),
            Rule::SlidingWindow(SlidingWindow { max, window }) => {
                (RULE_SLIDING_WINDOW, &[max, window.0])
            }
            Rule::SlidingLog(SlidingLog { max, window }) => (RULE_SLIDING_LOG, &[max, window.0]),
            Rule::Concurrency(rule) => (RULE_CONCURRENCY, &[rule.max]),
            Rule::Backoff(rule) => (
                RULE_BACKOFF,
                &[rule.free_attempts, rule.delay.0, rule.max_delay.0, rule.forget_after.0],
            ),
        };
        self.add_claim_head(rule, claim, asked);
        self.shapes.numbers(parameters);
        rule
    }

    fn add_leased_claim(&mut self, claim: &Claim, leased_tokens: &LeasedTokens, now: Time) {
        let (tokens, can_lease) = leased_tokens.take(claim, now);
        self.tokens.push((claim.counter.id, tokens));
        let may_refuse = claim.enforcement == Enforcement::Enforced;
        self.add_claim_head(RULE_LEASE, claim, Asked { n: claim.n, distance: None, may_refuse });
        self.shapes.numbers(&[tokens]);
        self.shapes.flag(can_lease);
    }

    fn add_claim_head(&mut self, rule: i64, claim: &Claim, asked: Asked) {
        self.shapes.numbers(&[rule]);
        self.shapes.flag(asked.may_refuse);
        self.shapes.number_or_false(asked.distance);
        self.shapes.numbers(&[claim.cell(), asked.n]);
    }

    /// Returns the keys and the arguments.
    pub fn finish(&mut self) -> (Vec<String>, [Vec<u8>; 3]) {
        let mut keys = std::mem::take(&mut self.keys);
        self.shapes.replace_number(self.last_subject_at, keys.len() as i64);
        keys.extend(std::mem::take(&mut self.other_keys));
        (keys, [self.shapes.finish(), self.checks.finish(), std::mem::take(&mut self.entries)])
    }
}

/// Removes the record that was just written from `start` on, if a recent one is the same. Returns the
/// position of the one to use.
fn share(
    ArrayWriter { bytes, len }: &mut ArrayWriter,
    distinct: &mut Vec<(Range<usize>, u32)>,
    start: usize,
    position: u32,
) -> u32 {
    let mut recent = distinct.iter().rev().take(RECENT_SHAPES);
    if let Some((_, earlier)) = recent.find(|(range, _)| bytes[range.clone()] == bytes[start..]) {
        bytes.truncate(start);
        *len = position - 1;
        return *earlier;
    }
    distinct.push((start..bytes.len(), position));
    position
}
