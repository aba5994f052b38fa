//! A limit as people write it: one flat map, whose `type` says which fields belong.
//! `validation.rs` checks their values, and makes a [`Limit`] of them.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::{Limit, Mode, Per, ProofOfWork};
use crate::{
    Counts, Duration, Flaw, Invalid, LongText, Money, Name, Period, is_default, listing, rule::*,
};

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LimitType)]
pub(super) enum Type {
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
    pub(super) r#type: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max: Option<i64>,
    /// A budget's, in the currency of the tenant's plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) amount: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) period: Option<Period>,
    /// For a quota: what a period leaves unused lasts this many more periods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rollover: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) window: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) burst: Option<i64>,
    /// For a rate limit: a settlement or a cancellation corrects its count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) settles: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) free_attempts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) delay: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_delay: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) forget_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) counts: Option<Counts>,
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "is_default")]
    /// One of these alone will do too.
    pub(super) per: BTreeSet<Per>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) operations: Option<BTreeSet<Name>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) proof_of_work: Option<ProofOfWork>,
    /// Percentages of a quota or a budget that make a `quota.alert` or a `budget.alert` event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) alert_at: BTreeSet<u16>,
    /// For a quota: having less than this left makes a `quota.low` event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) alert_below: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<LongText>,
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

    pub(super) fn default_counts(self) -> Counts {
        if matches!(self, Self::Quota) { Counts::Units } else { Counts::Requests }
    }
}

impl LimitFields {
    pub(super) fn check_fields(&self) -> Result<(), Invalid> {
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
