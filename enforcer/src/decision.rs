//! The answer to a check, and how it is put together from the counters' results.

use kontingent_counters::{Check, CheckResult, Claim, ClaimResult, Enforcement, Verdict};
use kontingent_domain::{Counts, Duration, KeyId, Mode, Name, Period, Rule, rule::Fit};
use kontingent_http::{Code, Problem, RequestId};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug)]
pub struct Decision {
    pub code: Code,
    pub tenant: Option<Name>,
    pub key_id: Option<KeyId>,
    /// The operation of the first item.
    pub operation: Option<Name>,
    pub units: i64,
    pub retry_after_ms: Option<i64>,
    pub delay_ms: i64,
    /// The limits that the caller may see.
    pub limits: Vec<LimitState>,
    pub reservation: Option<String>,
    pub replayed: bool,
    pub degraded: bool,
    pub request_id: RequestId,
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
            key_id: None,
            operation: None,
            units: 0,
            retry_after_ms: None,
            delay_ms: 0,
            limits: Vec::new(),
            reservation: None,
            replayed: false,
            degraded: false,
            request_id,
        }
    }

    pub fn is_allowed(&self) -> bool {
        self.code == Code::Ok
    }

    pub fn violated(&self) -> impl Iterator<Item = &LimitState> {
        self.limits.iter().filter(|limit| limit.violation.is_some())
    }

    /// Completes the decision with the counters' answer.
    pub(crate) fn conclude(&mut self, check: &Check, outcome: CheckResult) {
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
            if claim.enforcement != Enforcement::CountOnly
                && claim.counter.is_visible()
                && !is_hidden
            {
                self.add_limit(LimitState::new(claim, claim_result, refuses(&pair)));
            }
        }

        self.degraded = outcome.degraded;
        match outcome.verdict {
            Verdict::Admitted => {
                let delay = |(claim, claim_result): (&Claim, &ClaimResult)| match claim_result.fit {
                    Fit::Yes { delay_ms } if claim.enforcement == Enforcement::Enforced => delay_ms,
                    _ => 0,
                };
                self.delay_ms =
                    pairs().map(delay).max().filter(|_| self.is_allowed()).unwrap_or_default();
                self.reservation = check.hold.as_ref().map(|hold| hold.reservation.clone());
            }
            Verdict::Replayed(reservation) => {
                (self.replayed, self.reservation) = (true, reservation)
            }
            Verdict::Refused => {
                let violations = || self.limits.iter().filter_map(|limit| limit.violation);
                self.code = violations()
                    .map(|violation| violation.code)
                    .max_by_key(|code| *code as u8)
                    .unwrap_or(Code::RateLimited);
                self.retry_after_ms = violations()
                    .try_fold(0, |longest, violation| Some(violation.wait_ms?.max(longest)));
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

    /// A limit per operation has a state for each operation. Only the tightest is kept: the one
    /// with the longest wait, or else with the least remaining.
    fn add_limit(&mut self, limit: LimitState) {
        let tightness = |limit: &LimitState| {
            (
                limit.violation.map(|violation| violation.wait_ms.unwrap_or(i64::MAX)),
                -limit.remaining,
            )
        };
        match self.limits.last_mut().filter(|last| last.name == limit.name) {
            Some(last) if tightness(&limit) > tightness(last) => *last = limit,
            Some(_) => {}
            None => self.limits.push(limit),
        }
    }
}

impl From<&Decision> for Problem {
    fn from(refusal: &Decision) -> Self {
        let violated = refusal.violated().map(|limit| limit.name.clone()).collect();
        Self::refusal(refusal.code, violated, refusal.request_id)
    }
}

impl LimitState {
    fn new(claim: &Claim, claim_result: &ClaimResult, refuses: bool) -> Self {
        let limit = &claim.counter.limit;
        let code = match limit.rule {
            _ if limit.mode == Mode::Challenge => Code::ChallengeRequired,
            _ if claim.leased => Code::OverCapacity,
            _ if claim_result.fit == Fit::Never => Code::NeverFits,
            Rule::Quota(_) => Code::QuotaExceeded,
            Rule::Concurrency(_) => Code::TooManyConcurrent,
            _ => Code::RateLimited,
        };
        let wait_ms =
            if let Fit::NotYet { wait_ms } = claim_result.fit { Some(wait_ms) } else { None };
        let (max, window) = limit.rule.allowance();
        let period = claim.counter.period().filter(|period| *period != Period::Lifetime);
        Self {
            name: claim.counter.name.clone(),
            counts: limit.counts,
            mode: limit.mode,
            max,
            remaining: claim_result.left.remaining,
            reset_ms: claim_result.left.reset_ms,
            window: window.or(period.map(|_| Duration(claim.period.end.0 - claim.period.start.0))),
            is_concurrency: matches!(limit.rule, Rule::Concurrency(_)),
            violation: refuses.then_some(Violation { code, wait_ms }),
        }
    }
}
