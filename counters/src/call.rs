//! The two ends of `lua/decide.lua`: a call of many checks, and its reply. Each is one flat
//! MessagePack array, which Lua unpacks and packs in a single step.

use foldhash::HashMap;
use kontingent_domain::{
    Rule, TenantId, Time,
    rule::{FixedWindow, SlidingLog, SlidingWindow, State},
};
use rmp::{decode, encode};

use crate::{
    Check, Claim, Say, Verdict,
    lease::Leases,
    names::{Names, hold_label},
};

/// What holds for all checks of a call.
pub(crate) struct Header<'a> {
    /// On Redis's clock, as is `abandoned_at`.
    pub deadline: Time,
    pub now: Time,
    pub least_ttl_ms: i64,
    pub trusted_since_us: i64,
    /// When a worker may take the segment, if nothing more is written to it.
    pub abandoned_at: Time,
    pub partition: usize,
    pub segment: &'a str,
}

pub(crate) struct Call<'a> {
    names: &'a Names,
    pub keys: Vec<String>,
    subjects: HashMap<(TenantId, u128), i64>,
    bytes: Vec<u8>,
    values: u32,
    scratch: Vec<u8>,
    /// The tokens of `service` guards that travel with the call, by counter.
    pub tokens: Vec<(i64, i64)>,
}

impl<'a> Call<'a> {
    pub fn new(names: &'a Names, header: &Header, checks: usize) -> Self {
        let mut call = Self {
            names,
            keys: names.segment(header.partition, header.segment).into(),
            subjects: HashMap::with_capacity_and_hasher(checks, Default::default()),
            bytes: Vec::with_capacity(256 * (checks + 1)),
            values: 0,
            scratch: Vec::new(),
            tokens: Vec::new(),
        };
        call.bytes.extend([rmp::Marker::Array32.to_u8(), 0, 0, 0, 0]);
        call.numbers([
            header.deadline.0,
            header.now.0,
            header.least_ttl_ms,
            header.trusted_since_us,
        ]);
        call.text(itoa::Buffer::new().format(header.abandoned_at.0).as_bytes());
        call.text(header.segment.as_bytes());
        call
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
        let (length_at, first_value) = (self.bytes.len() + 1, self.values);
        self.packed([rmp::Marker::U32.to_u8(), 0, 0, 0, 0]);
        self.numbers([check.claims.len() as i64]);
        self.flag(check.dry_run);
        self.flag(degraded);
        let mut entries = std::mem::take(&mut self.scratch);
        entries.clear();
        for entry in pool.clone().filter_map(Check::booking) {
            rmp_serde::encode::write(&mut entries, entry).expect("a Vec takes anything");
        }
        if entries.is_empty() {
            self.flag(false)
        } else {
            self.text(&entries)
        }
        self.scratch = entries;
        let (names, tenant) = (self.names, check.tenant());
        let home = names.home(names.partition(tenant));
        self.list(
            check
                .once
                .map(|once| (names.once(tenant, once.key_hash), once.fingerprint, once.until.0)),
        );
        self.list(
            check
                .hold
                .as_ref()
                .map(|hold| (home, hold_label(hold.id), hold.expires_at.0, &hold.reservation)),
        );
        for (index, claim) in check.claims.iter().enumerate() {
            if claim.leased {
                self.add_leased(claim, leases, now);
            } else {
                let n = pool.clone().map(|check| check.claims[index].n).sum();
                self.add_claim(tenant, claim, n, || check.repeats(index));
            }
        }
        let length = self.values - first_value;
        self.bytes[length_at..length_at + 4].copy_from_slice(&length.to_be_bytes());
    }

    /// The first number is the rule's place in `RULES`; `lua/rules.lua` names the others.
    fn add_claim(&mut self, tenant: TenantId, claim: &Claim, n: i64, repeats: impl Fn() -> bool) {
        let subject = *self.subjects.entry((tenant, claim.scope)).or_insert_with(|| {
            self.keys.push(self.names.subject(tenant, claim.scope));
            self.keys.len() as i64
        });

        let (rule, parameters): (_, &[i64]) = match claim.counter.limit.rule {
            Rule::Quota(quota) => {
                let rule = if repeats() {
                    2
                } else if claim.say == Say::None {
                    3
                } else {
                    1
                };
                (rule, &[quota.max, claim.period.end.0])
            }
            Rule::TokenBucket(bucket) => {
                let room = (bucket.burst - n).max(-1) * bucket.rate.weight;
                (4, &[bucket.rate.weight, bucket.rate.drain, room])
            }
            Rule::LeakyBucket(bucket) => {
                let room = if n > bucket.largest() { -1 } else { bucket.queue() };
                (4, &[bucket.rate.weight, bucket.rate.drain, room])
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
        self.numbers(parameters.iter().copied());
    }

    fn add_leased(&mut self, claim: &Claim, leases: &Leases, now: Time) {
        let (tokens, can_lease) = leases.take(claim, now);
        self.tokens.push((claim.counter.id, tokens));
        self.claim_head(10, 0, claim, claim.n);
        self.numbers([tokens]);
        self.flag(can_lease);
    }

    fn claim_head(&mut self, rule: i64, subject: i64, claim: &Claim, n: i64) {
        self.numbers([rule]);
        self.flag(claim.say == Say::MayRefuse);
        self.numbers([subject, claim.cell(), n]);
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.bytes[1..5].copy_from_slice(&self.values.to_be_bytes());
        std::mem::take(&mut self.bytes)
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = i64>) {
        for number in numbers {
            let _ = encode::write_sint(&mut self.bytes, number);
            self.values += 1;
        }
    }

    fn flag(&mut self, flag: bool) {
        self.packed([if flag { rmp::Marker::True } else { rmp::Marker::False }.to_u8()]);
    }

    /// Redis 7.0 knows MessagePack's strings, but not its byte arrays.
    fn text(&mut self, bytes: &[u8]) {
        let _ = encode::write_str_len(&mut self.bytes, bytes.len() as u32);
        self.packed(bytes);
    }

    fn list(&mut self, list: Option<impl serde::Serialize>) {
        match list {
            Some(list) => self.packed(crate::pack(&list)),
            None => self.flag(false),
        }
    }

    fn packed(&mut self, value: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(value.as_ref());
        self.values += 1;
    }
}

/// What the script did with one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ruling {
    Refused,
    Admitted,
    Replayed {
        entry: Vec<u8>,
        reservation: String,
    },
    Conflict,
    /// A quota counter must first be raised to the ledger. Its reading ends in a token.
    Missing,
    /// Only a `service` guard stands in the way, and more of it may be had.
    Starved,
    Failed(String),
}

impl Ruling {
    /// Gives itself back if the check is not decided yet.
    pub fn into_verdict(self) -> Result<Verdict, Self> {
        match self {
            Self::Admitted => Ok(Verdict::Admitted),
            Self::Refused => Ok(Verdict::Refused),
            Self::Conflict => Ok(Verdict::Conflict),
            Self::Replayed { reservation, .. } => {
                Ok(Verdict::Replayed(Some(reservation).filter(|id| !id.is_empty())))
            }
            undecided => Err(undecided),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ran,
    /// It came after its deadline.
    Late,
    /// A worker has taken the segment.
    Sealed,
}

pub(crate) struct Reply<'a>(&'a [u8]);

impl<'a> Reply<'a> {
    /// Also returns Redis's time, in microseconds.
    pub fn open(mut bytes: &'a [u8]) -> Option<(i64, Status, Self)> {
        decode::read_array_len(&mut bytes).ok()?;
        let mut reply = Self(bytes);
        let time_us = reply.number()?;
        let status = *[Status::Ran, Status::Late, Status::Sealed].get(reply.number()? as usize)?;
        Some((time_us, status, reply))
    }

    /// The next check's ruling, and the state before it of each of its claims.
    pub fn next(&mut self, claims: usize) -> Option<(Ruling, Vec<State>)> {
        let code = self.number()?;
        if code == 6 {
            return Some((Ruling::Failed(self.text()?), Vec::new()));
        }
        let mut readings = Vec::with_capacity(claims);
        for _ in 0..claims {
            readings.push([self.number()?, self.number()?, self.number()?]);
        }
        let ruling = match code {
            0 => Ruling::Refused,
            1 => Ruling::Admitted,
            2 => Ruling::Replayed { entry: self.bytes()?.into(), reservation: self.text()? },
            3 => Ruling::Conflict,
            4 => Ruling::Missing,
            5 => Ruling::Starved,
            _ => return None,
        };
        Some((ruling, readings))
    }

    fn number(&mut self) -> Option<i64> {
        decode::read_int(&mut self.0).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    fn text(&mut self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into())
    }
}
