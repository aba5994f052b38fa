//! Makes a [`Limit`] of its fields, and refuses values that are out of range or do not go together.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, de};

use super::{
    Limit, Mode, Per, ProofOfWork,
    fields::{LimitFields, Type},
};
use crate::{Counts, Duration, Flaw, Invalid, MAX_COUNT, Period, rule::*};

/// Bounded because a gateway keeps a connection open for as long as a check is delayed.
const MAX_SHAPING_DELAY: Duration = Duration(300_000);

const MAX_ROLLOVER: i64 = 366;
const MAX_YEARLY_ROLLOVER: i64 = 10;

impl LimitFields {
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
    pub(crate) fn raised_by(&self, count: i64) -> Result<Self, Invalid> {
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

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        LimitFields::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}
