//! A limit as people write it: one flat map, whose `type` says which fields belong. This file
//! validates the fields, and converts between them and a [`Limit`].

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::{Limit, Mode, Per, ProofOfWork};
use crate::{
    Counts, Duration, Flaw, Invalid, LongText, MAX_COUNT, Money, Name, Period, is_default, listing,
    rule::*,
};

/// Bounded because a gateway keeps a connection open for as long as a check is delayed.
const MAX_SHAPING_DELAY: Duration = Duration(300_000);

const MAX_ROLLOVER: i64 = 366;
const MAX_YEARLY_ROLLOVER: i64 = 10;

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LimitType)]
enum Type {
    #[default]
    Quota,
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindow,
    SlidingLog,
    Concurrency,
    Backoff,
    Budget,
}

/// Its `type` says which of the other fields belong.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"type": "quota", "max": 1000, "period": "day"}))]
#[serde(
    deny_unknown_fields,
    expecting = "a limit, such as `{type: quota, max: 1000, period: day}`"
)]
pub struct LimitFields {
    r#type: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<i64>,
    /// A budget's, in the currency of the tenant's plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<Period>,
    /// For a quota: what a period leaves unused lasts this many more periods.
    #[serde(skip_serializing_if = "Option::is_none")]
    rollover: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    burst: Option<i64>,
    /// For a rate limit: a settlement or a cancellation corrects its count.
    #[serde(default, skip_serializing_if = "is_default")]
    settles: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    free_attempts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_delay: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forget_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counts: Option<Counts>,
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "is_default")]
    /// One of these alone will do too.
    per: BTreeSet<Per>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operations: Option<BTreeSet<Name>>,
    #[serde(default, skip_serializing_if = "is_default")]
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof_of_work: Option<ProofOfWork>,
    /// Percentages of a quota or a budget that make a `quota.alert` or a `budget.alert` event.
    #[serde(default, skip_serializing_if = "is_default")]
    alert_at: BTreeSet<u16>,
    /// For a quota: having less than this left makes a `quota.low` event.
    #[serde(skip_serializing_if = "Option::is_none")]
    alert_below: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<LongText>,
}

/// The fields of a limit that only some types have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Max,
    Amount,
    Period,
    Rollover,
    AlertBelow,
    Window,
    Burst,
    FreeAttempts,
    Delay,
    MaxDelay,
    ForgetAfter,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Max => "max",
            Self::Amount => "amount",
            Self::Period => "period",
            Self::Rollover => "rollover",
            Self::AlertBelow => "alert_below",
            Self::Window => "window",
            Self::Burst => "burst",
            Self::FreeAttempts => "free_attempts",
            Self::Delay => "delay",
            Self::MaxDelay => "max_delay",
            Self::ForgetAfter => "forget_after",
        }
    }
}

impl Type {
    /// Its name, the fields that it needs, and those that it may have.
    fn fields(self) -> (&'static str, &'static [Field], &'static [Field]) {
        use Field::{Burst, Delay, ForgetAfter, FreeAttempts, Max, MaxDelay, Period, Window};
        match self {
            Self::Quota => ("quota", &[Max, Period], &[Field::Rollover, Field::AlertBelow]),
            Self::Budget => ("budget", &[Field::Amount, Period], &[]),
            Self::TokenBucket => ("token_bucket", &[Max, Window], &[Burst]),
            Self::LeakyBucket => ("leaky_bucket", &[Max, Window, MaxDelay], &[]),
            Self::FixedWindow => ("fixed_window", &[Max, Window], &[]),
            Self::SlidingWindow => ("sliding_window", &[Max, Window], &[]),
            Self::SlidingLog => ("sliding_log", &[Max, Window], &[]),
            Self::Concurrency => ("concurrency", &[Max], &[]),
            Self::Backoff => ("backoff", &[FreeAttempts, Delay, MaxDelay], &[ForgetAfter]),
        }
    }

    fn default_counts(self) -> Counts {
        if matches!(self, Self::Quota) { Counts::Units } else { Counts::Requests }
    }
}

impl LimitFields {
    fn check_fields(&self) -> Result<(), Invalid> {
        let (kind, needed, optional) = self.r#type.fields();
        for (field, given) in [
            (Field::Max, self.max.is_some()),
            (Field::Amount, self.amount.is_some()),
            (Field::Period, self.period.is_some()),
            (Field::Rollover, self.rollover.is_some()),
            (Field::AlertBelow, self.alert_below.is_some()),
            (Field::Window, self.window.is_some()),
            (Field::Burst, self.burst.is_some()),
            (Field::FreeAttempts, self.free_attempts.is_some()),
            (Field::Delay, self.delay.is_some()),
            (Field::MaxDelay, self.max_delay.is_some()),
            (Field::ForgetAfter, self.forget_after.is_some()),
        ] {
            let name = field.name();
            if !given && needed.contains(&field) {
                let needed = listing(needed.iter().map(|field| field.name()));
                let reason = format!("`{name}` is missing: a {kind} needs {needed}");
                return Err(Invalid { flaw: Flaw::Missing, ..Invalid::about(name, reason) });
            }
            if given && !needed.contains(&field) && !optional.contains(&field) {
                let own = listing(needed.iter().chain(optional).map(|field| field.name()));
                return Err(Invalid::about(
                    name,
                    format!("a {kind} has no `{name}`; its own fields are {own}"),
                ));
            }
        }
        Ok(())
    }

    fn rule(&self) -> Result<Rule, Invalid> {
        self.check_fields()?;
        let max = |least| count("max", self.max, least, MAX_COUNT);
        let window = || positive("window", self.window);
        Ok(match self.r#type {
            Type::Quota => {
                Rule::Quota(Quota { max: max(0)?, period: self.period.unwrap_or(Period::Lifetime) })
            }
            Type::TokenBucket => {
                let rate = Rate::new(max(1)?, window()?);
                let burst = count("burst", self.burst.or(self.max), 1, MAX_COUNT)?;
                check_exact("burst", burst, rate.weight)?;
                Rule::TokenBucket(TokenBucket { rate, burst })
            }
            Type::LeakyBucket => {
                let max_delay = self.max_delay.filter(|delay| *delay <= MAX_SHAPING_DELAY);
                let max_delay = max_delay.ok_or_else(|| {
                    Invalid::about(
                        "max_delay",
                        format!("`max_delay` is at most {MAX_SHAPING_DELAY}"),
                    )
                    .in_a_form("a request can wait for five minutes at most")
                })?;
                let bucket = LeakyBucket { rate: Rate::new(max(1)?, window()?), max_delay };
                if bucket.largest() < bucket.rate.max {
                    return Err(Invalid::about(
                        "max",
                        "this rate cannot be computed exactly: use a rounder `max`, or a shorter `window` or `max_delay`",
                    ).in_a_form("this rate cannot be counted exactly: use a rounder number, or a shorter time or wait"));
                }
                Rule::LeakyBucket(bucket)
            }
            Type::FixedWindow => Rule::FixedWindow(FixedWindow { max: max(0)?, window: window()? }),
            Type::SlidingWindow => {
                check_exact("max", max(0)?, window()?.0)?;
                Rule::SlidingWindow(SlidingWindow { max: max(0)?, window: window()? })
            }
            Type::SlidingLog => {
                let max = count("max", self.max, 0, SlidingLog::MAX_ENTRIES).map_err(
                    |Invalid { reason, .. }| {
                        Invalid::about("max", format!("{reason}; for more, use a sliding_window"))
                            .in_a_form(format!(
                                "must be from 0 to {}; for more, use a sliding window",
                                SlidingLog::MAX_ENTRIES
                            ))
                    },
                )?;
                Rule::SlidingLog(SlidingLog { max, window: window()? })
            }
            Type::Concurrency => Rule::Concurrency(Concurrency { max: max(0)? }),
            Type::Backoff => Rule::Backoff(self.backoff()?),
            Type::Budget => {
                let amount = self.amount.unwrap_or_default();
                Budget::check_amount(amount).map_err(|reason| {
                    Invalid::about("amount", format!("`amount` {reason}")).in_a_form(reason)
                })?;
                Rule::Budget(Budget { amount, period: self.period.unwrap_or(Period::Lifetime) })
            }
        })
    }

    fn backoff(&self) -> Result<Backoff, Invalid> {
        let backoff = Backoff {
            free_attempts: count("free_attempts", self.free_attempts, 1, MAX_COUNT)?,
            delay: positive("delay", self.delay)?,
            max_delay: positive("max_delay", self.max_delay)?,
            forget_after: self.forget_after.unwrap_or(Duration::days(1)),
        };
        if backoff.max_delay < backoff.delay {
            Err(Invalid::about("max_delay", "`max_delay` must be at least `delay`")
                .in_a_form("must be at least as long as the first wait"))
        } else if backoff.forget_after < backoff.max_delay {
            Err(Invalid::about(
                "forget_after",
                "`forget_after` (1d unless given) must be at least `max_delay`",
            )
            .in_a_form("must be at least as long as the longest wait; left empty, it is a day"))
        } else {
            Ok(backoff)
        }
    }
}

fn count(field: &'static str, value: Option<i64>, least: i64, most: i64) -> Result<i64, Invalid> {
    value.filter(|value| (least..=most).contains(value)).ok_or_else(|| {
        Invalid::about(field, format!("`{field}` must be a whole number from {least} to {most}"))
            .in_a_form(format!("must be from {least} to {most}"))
    })
}

pub fn check_alert_at(marks: &BTreeSet<u16>) -> Result<(), Invalid> {
    if marks.len() <= 10 && marks.iter().all(|mark| (1..=1000).contains(mark)) {
        return Ok(());
    }
    Err(Invalid::about("alert_at", "`alert_at` lists at most 10 percentages, from 1 to 1000")
        .in_a_form("give at most 10 percentages, from 1 to 1,000"))
}

fn positive(field: &'static str, value: Option<Duration>) -> Result<Duration, Invalid> {
    value.filter(|value| value.0 > 0).ok_or_else(|| {
        Invalid::about(field, format!("`{field}` must be at least 1ms"))
            .in_a_form("must be longer than zero")
    })
}

/// Checks that `value × factor` is exact in Lua.
fn check_exact(field: &'static str, value: i64, factor: i64) -> Result<(), Invalid> {
    let most = MAX_EXACT / factor;
    if value <= most {
        return Ok(());
    }
    Err(Invalid::about(
        field,
        format!(
            "this limit cannot be computed exactly: `{field}` can be at most {most} here; shorten the `window`, or use a fixed_window or a quota"
        ),
    ).in_a_form(format!("to be counted exactly, this can be at most {most}; shorten the time, or use a fixed window or a quota")))
}

impl Limit {
    pub fn raised_by(&self, count: i64) -> Result<Self, Invalid> {
        let fields = LimitFields::from(self.clone());
        let max =
            fields.max.ok_or_else(|| Invalid::new("only a limit with a `max` can be raised"))?;
        LimitFields { max: Some(max.saturating_add(count)), ..fields }.try_into()
    }
}

impl TryFrom<LimitFields> for Limit {
    type Error = Invalid;

    fn try_from(fields: LimitFields) -> Result<Self, Invalid> {
        let rule = fields.rule()?;
        let counts = fields.counts.unwrap_or(fields.r#type.default_counts());
        let most =
            if fields.period == Some(Period::Year) { MAX_YEARLY_ROLLOVER } else { MAX_ROLLOVER };
        let rollover = count("rollover", fields.rollover.or(Some(0)), 0, most)? as u16;
        count("alert_below", fields.alert_below.or(Some(1)), 1, MAX_COUNT)?;
        let LimitFields { mut per, operations, mode, alert_at, alert_below, note, settles, .. } =
            fields;
        let proof_of_work = fields.proof_of_work;
        per.remove(&Per::Tenant);
        let scope_is_not_in_ledger = per.contains(&Per::Ip) || per.contains(&Per::Resource);
        let invalid = match rule {
            _ if operations.as_ref().is_some_and(BTreeSet::is_empty) => Invalid::about(
                "operations",
                "`operations` is empty, so the limit would cover nothing; leave it out to cover all",
            ),
            _ if !alert_at.is_empty() && rule.period().is_none() => {
                Invalid::about("alert_at", "only a quota or a budget has `alert_at`")
            }
            _ if let Err(invalid) = check_alert_at(&alert_at) => invalid,
            _ if proof_of_work.is_some() && mode != Mode::Challenge => Invalid::about(
                "proof_of_work",
                "only a limit with `mode: challenge` has `proof_of_work`",
            ),
            _ if let Some(Err(reason)) = proof_of_work.map(ProofOfWork::check) => {
                Invalid::about("proof_of_work", format!("`difficulty` {reason}"))
            }
            _ if settles && fields.window.is_none() => Invalid::about(
                "settles",
                "only a rate limit has `settles`: quotas and budgets always take the settled amount",
            ),
            Rule::Quota(Quota { period: Period::Lifetime, .. }) if rollover > 0 => {
                Invalid::about("rollover", "a lifetime quota has no next period for its `rollover`")
                    .in_a_form("a lifetime quota has no next period")
            }
            Rule::Budget(_) if fields.counts.is_some() => {
                Invalid::about("counts", "a budget has no `counts`: it counts money")
            }
            Rule::Budget(_) if scope_is_not_in_ledger => Invalid::about(
                "per",
                "a budget cannot be per `ip` or `resource`, which the ledger does not keep",
            )
            .in_a_form("a budget cannot be counted for each address or resource"),
            Rule::Quota(_) if scope_is_not_in_ledger => Invalid::about(
                "per",
                "a quota cannot be per `ip` or `resource`, which the ledger does not keep; use a fixed_window",
            ).in_a_form("a quota cannot be counted for each address or resource; use a fixed window"),
            Rule::Concurrency(_) if operations.is_none() => {
                let reason = "`operations` is missing: a concurrency limit lists the operations whose reservations it counts";
                Invalid { flaw: Flaw::Missing, ..Invalid::about("operations", reason) }
            }
            Rule::Concurrency(_) | Rule::Backoff(_) if counts != Counts::Requests => {
                Invalid::about(
                    "counts",
                    "`counts` can only be `requests` here: each check counts once",
                ).in_a_form("this type can only count requests")
            }
            _ => return Ok(Self { rule, counts, per, operations, mode, proof_of_work, alert_at, alert_below, rollover, settles, note }),
        };
        Err(invalid)
    }
}

impl From<Limit> for LimitFields {
    fn from(limit: Limit) -> Self {
        let Limit {
            rule,
            counts,
            per,
            operations,
            mode,
            proof_of_work,
            alert_at,
            alert_below,
            rollover,
            settles,
            note,
        } = limit;
        let (max, window) = rule.allowance();
        let base = Self {
            max: Some(max),
            window,
            per,
            operations,
            mode,
            proof_of_work,
            alert_at,
            alert_below,
            rollover: (rollover > 0).then_some(rollover.into()),
            settles,
            note,
            ..Self::default()
        };
        let fields = match rule {
            Rule::Quota(Quota { period, .. }) => Self { period: Some(period), ..base },
            Rule::TokenBucket(TokenBucket { burst, .. }) => {
                Self { r#type: Type::TokenBucket, burst: (burst != max).then_some(burst), ..base }
            }
            Rule::LeakyBucket(LeakyBucket { max_delay, .. }) => {
                Self { r#type: Type::LeakyBucket, max_delay: Some(max_delay), ..base }
            }
            Rule::FixedWindow(_) => Self { r#type: Type::FixedWindow, ..base },
            Rule::SlidingWindow(_) => Self { r#type: Type::SlidingWindow, ..base },
            Rule::SlidingLog(_) => Self { r#type: Type::SlidingLog, ..base },
            Rule::Concurrency(_) => Self { r#type: Type::Concurrency, ..base },
            Rule::Budget(Budget { amount, period }) => Self {
                r#type: Type::Budget,
                max: None,
                amount: Some(amount),
                period: Some(period),
                ..base
            },
            Rule::Backoff(backoff) => Self {
                r#type: Type::Backoff,
                max: None,
                free_attempts: Some(backoff.free_attempts),
                delay: Some(backoff.delay),
                max_delay: Some(backoff.max_delay),
                forget_after: Some(backoff.forget_after),
                ..base
            },
        };
        Self { counts: (counts != fields.r#type.default_counts()).then_some(counts), ..fields }
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<Per>, D::Error> {
    struct OneOrMore;
    impl<'de> de::Visitor<'de> for OneOrMore {
        type Value = BTreeSet<Per>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(
                "`tenant`, `project`, `key`, `user`, `operation`, `ip` or `resource`, or a list of them",
            )
        }
        fn visit_str<E: de::Error>(self, one: &str) -> Result<Self::Value, E> {
            Ok([Per::deserialize(de::value::StrDeserializer::new(one))?].into())
        }
        fn visit_seq<A: de::SeqAccess<'de>>(self, more: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(de::value::SeqAccessDeserializer::new(more))
        }
    }
    deserializer.deserialize_any(OneOrMore)
}

impl ToSchema for Limit {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        LimitFields::schemas(schemas);
    }
}

impl PartialSchema for Limit {
    fn schema() -> RefOr<Schema> {
        LimitFields::schema()
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        LimitFields::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        LimitFields::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}
