//! The answer to a check, and how it is put together from the counters' results.

use std::sync::Arc;

use kontingent_counters::{Check, CheckResult, Claim, ClaimResult, Enforcement, Part, Verdict};
use kontingent_domain::{
    Counts, Duration, Gateway, HeaderStyle, KeyId, Mode, Name, Period, Rule, Statuses, Time,
    rule::Fit,
};
use kontingent_http::{Challenge, Code, Problem, RequestId};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{BudgetState, Offer};

#[derive(Debug)]
pub struct Decision {
    pub code: Code,
    pub tenant: Option<Name>,
    pub offer: Option<Arc<Offer>>,
    pub project: Option<Name>,
    pub key_id: Option<KeyId>,
    /// The key is a test key, so nothing is billed.
    pub is_test: bool,
    /// The operation of the first item.
    pub operation: Option<Name>,
    pub units: i64,
    pub retry_after_ms: Option<i64>,
    pub delay_ms: i64,
    /// The limits that the caller may see.
    pub limits: Vec<LimitState>,
    pub budgets: Vec<BudgetState>,
    /// How budgets and credit refused the check.
    spend_violations: Vec<(Name, Violation)>,
    pub challenge: Option<Box<Challenge>>,
    pub reservation: Option<String>,
    /// See `receipt.rs`.
    pub receipt: Option<String>,
    pub report_unless: Vec<Statuses>,
    pub max_duration: Option<Duration>,
    pub max_response_bytes: Option<i64>,
    pub replayed: bool,
    pub degraded: bool,
    pub request_id: RequestId,
    pub(crate) header_styles: HeaderStyles,
}

/// One limit, after the decision.
#[derive(Debug, Serialize, ToSchema)]
pub struct LimitState {
    #[schema(value_type = String, example = "daily")]
    pub name: Name,
    pub counts: Counts,
    pub mode: Mode,
    pub max: i64,
    pub remaining: i64,
    /// Until all of it is back; null where time does not bring it back.
    pub reset_ms: Option<i64>,
    #[serde(skip)]
    pub window: Option<Duration>,
    /// The most that can be remaining, which for a token bucket is its `burst`.
    #[serde(skip)]
    pub capacity: i64,
    #[serde(skip)]
    pub is_concurrency: bool,
    /// Set if this limit refused the check.
    #[serde(skip)]
    pub violation: Option<Violation>,
}

/// How a limit refused a check.
#[derive(Clone, Copy, Debug)]
pub struct Violation {
    pub code: Code,
    /// Until the check would fit. `None` if waiting cannot help.
    pub wait_ms: Option<i64>,
}

impl Decision {
    pub(crate) fn new(code: Code, request_id: RequestId) -> Self {
        Self {
            code,
            tenant: None,
            offer: None,
            project: None,
            key_id: None,
            is_test: false,
            operation: None,
            units: 0,
            retry_after_ms: None,
            delay_ms: 0,
            limits: Vec::new(),
            budgets: Vec::new(),
            spend_violations: Vec::new(),
            challenge: None,
            reservation: None,
            receipt: None,
            report_unless: Vec::new(),
            max_duration: None,
            max_response_bytes: None,
            replayed: false,
            degraded: false,
            header_styles: HeaderStyles::default(),
            request_id,
        }
    }

    pub fn plan(&self) -> Option<&str> {
        self.offer.as_ref().map(|offer| &*offer.plan)
    }

    pub fn is_allowed(&self) -> bool {
        self.code == Code::Ok
    }

    pub fn violated(&self) -> impl Iterator<Item = &LimitState> {
        self.limits.iter().filter(|limit| limit.violation.is_some())
    }

    /// Of limits, budgets and credit, each with its name.
    pub fn violations(&self) -> impl Iterator<Item = (&Name, Violation)> {
        let of_limits =
            self.limits.iter().filter_map(|limit| Some((&limit.name, limit.violation?)));
        of_limits.chain(self.spend_violations.iter().map(|(name, violation)| (name, *violation)))
    }

    /// Completes the decision with the counters' answer.
    pub(crate) fn conclude(&mut self, check: &Check, outcome: &CheckResult) {
        let refused = outcome.verdict == Verdict::Refused;
        let pairs = || check.claims.iter().zip(&outcome.claim_results);
        let refuses = |(claim, claim_result): &(&Claim, &ClaimResult)| {
            refused && claim.enforcement == Enforcement::Enforced && !claim_result.fit.is_yes()
        };
        // A `service` guard is shown only if it refuses, and none of the tenant's own limits does.
        let only_service_refuses = pairs().filter(refuses).all(|(claim, _)| claim.leased);
        self.limits.reserve(check.claims.len());
        for pair @ (claim, claim_result) in pairs() {
            let is_hidden = claim.leased && !(only_service_refuses && refuses(&pair));
            if claim.enforcement == Enforcement::CountOnly
                || !claim.counter.is_visible()
                || is_hidden
            {
                continue;
            }
            let violation = refuses(&pair).then(|| Violation::new(claim, claim_result.fit));
            match claim.part {
                Part::Count => self.add_limit(LimitState::new(claim, claim_result, violation)),
                Part::Spend(..) => self.add_spend(claim, claim_result, violation),
                _ => {}
            }
        }
        self.degraded = outcome.degraded;
        match &outcome.verdict {
            Verdict::Admitted => {
                let delay = |(claim, claim_result): (&Claim, &ClaimResult)| match claim_result.fit {
                    Fit::Yes { delay_ms } if claim.enforcement == Enforcement::Enforced => delay_ms,
                    _ => 0,
                };
                self.delay_ms =
                    pairs().map(delay).max().filter(|_| self.is_allowed()).unwrap_or_default();
                self.reservation = check.hold.as_ref().map(|hold| hold.reservation.clone());
            }
            Verdict::Replayed(first) => {
                (self.replayed, self.reservation) = (true, first.reservation.clone())
            }
            Verdict::Refused => {
                let violations = || self.violations().map(|(_, violation)| violation);
                let code =
                    violations().map(|violation| violation.code).max_by_key(|code| *code as u8);
                let wait = violations()
                    .try_fold(0, |longest, violation| Some(violation.wait_ms?.max(longest)));
                (self.code, self.retry_after_ms) = (code.unwrap_or(Code::RateLimited), wait);
            }
            // A caller without a valid credential is refused whatever the guards would have said.
            _ if !self.is_allowed() => {}
            Verdict::Overloaded => {
                (self.code, self.retry_after_ms) = (Code::OverCapacity, Some(1000))
            }
            Verdict::Unavailable | Verdict::Conflict => {
                (self.code, self.retry_after_ms) = (Code::Unavailable, Some(1000))
            }
        }
    }

    /// A budget per operation is shown for the operation with the least remaining.
    fn add_spend(
        &mut self,
        claim: &Claim,
        claim_result: &ClaimResult,
        violation: Option<Violation>,
    ) {
        let name = &claim.counter.name;
        if self.spend_violations.last().is_none_or(|(last, _)| last != name || claim.is_on_credit())
        {
            self.spend_violations.extend(violation.map(|violation| (name.clone(), violation)));
        }
        let Some(budget) = BudgetState::of(claim, claim_result) else { return };
        match self.budgets.last_mut().filter(|last| last.name == budget.name) {
            Some(last) if budget.used > last.used => *last = budget,
            Some(_) => {}
            None => self.budgets.push(budget),
        }
    }

    /// A limit per operation has a state for each operation. Only the tightest is kept.
    fn add_limit(&mut self, limit: LimitState) {
        match self.limits.last_mut().filter(|last| last.name == limit.name) {
            Some(last) if limit.tightness() > last.tightness() => *last = limit,
            Some(_) => {}
            None => self.limits.push(limit),
        }
    }
}

impl From<&Decision> for Problem {
    fn from(refusal: &Decision) -> Self {
        let violated = refusal.violations().map(|(name, _)| name.clone()).collect();
        Self::refusal(refusal.code, violated, refusal.challenge.clone(), refusal.request_id)
    }
}

impl Violation {
    fn new(claim: &Claim, fit: Fit) -> Self {
        let limit = &claim.counter.limit;
        let code = match limit.rule {
            _ if limit.mode == Mode::Challenge => Code::ChallengeRequired,
            _ if claim.leased => Code::OverCapacity,
            _ if claim.is_on_credit() => Code::InsufficientCredit,
            _ if fit == Fit::Never => Code::NeverFits,
            Rule::Quota(_) => Code::QuotaExceeded,
            Rule::Budget(_) => Code::BudgetExceeded,
            Rule::Concurrency(_) => Code::TooManyConcurrent,
            _ => Code::RateLimited,
        };
        Self { code, wait_ms: if let Fit::NotYet { wait_ms } = fit { Some(wait_ms) } else { None } }
    }
}

impl LimitState {
    /// Greater for a longer wait, or else for less remaining.
    pub(crate) fn tightness(&self) -> (Option<i64>, i64) {
        (self.violation.map(|violation| violation.wait_ms.unwrap_or(i64::MAX)), -self.remaining)
    }

    fn new(claim: &Claim, claim_result: &ClaimResult, violation: Option<Violation>) -> Self {
        let limit = &claim.counter.limit;
        let (max, (_, window)) = (claim_result.max, limit.rule.allowance());
        let period = claim.counter.period().filter(|period| *period != Period::Lifetime);
        Self {
            name: claim.counter.name.clone(),
            counts: limit.counts,
            mode: limit.mode,
            max,
            remaining: claim_result.left.remaining,
            capacity: match limit.rule {
                Rule::TokenBucket(bucket) => bucket.burst,
                _ => max.max(claim_result.left.remaining),
            },
            reset_ms: claim_result.left.reset_ms,
            window: window.or(period.map(|_| Duration(claim.period.end.0 - claim.period.start.0))),
            is_concurrency: matches!(limit.rule, Rule::Concurrency(_)),
            violation,
        }
    }
}

/// Which of the rate limit headers a decision gets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HeaderStyles {
    pub is_ietf: bool,
    /// For `X-RateLimit-*`, the time of the decision.
    pub x_ratelimit: Option<Time>,
}

impl HeaderStyles {
    pub fn new(gateway: &Gateway, now: Time) -> Self {
        Self {
            is_ietf: gateway.sends(HeaderStyle::Ietf),
            x_ratelimit: gateway.sends(HeaderStyle::XRateLimit).then_some(now),
        }
    }
}
