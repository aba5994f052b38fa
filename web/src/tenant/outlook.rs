//! Whether a quota, a budget or a balance will last at the current pace.

use kontingent_billing::credits::Balance;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Duration, Interval, Mode, Money, Period, Time};
use kontingent_enforcer::{BudgetState, CreditState, QuotaLimit};

/// No date is given for running out later than this.
const FORESIGHT: Duration = Duration::days(365);

/// A CSS class, and a text.
pub type Outlook = (&'static str, String);

/// How fast something has been used in its period.
struct Pace<'a> {
    tenant: &'a TenantScope,
    period: Interval,
    elapsed_ms: i64,
    used: f64,
    now: Time,
}

pub fn of_quota(tenant: &TenantScope, quota: &QuotaLimit, now: Time) -> Outlook {
    let since = tenant.timeline.last_reset(now);
    let pace = Pace::new(tenant, quota.claim.period, since, quota.used as f64, now);
    pace.of_limit(quota.remaining as f64, quota.mode, quota.claim.counter.period())
}

pub fn of_budget(tenant: &TenantScope, budget: &BudgetState, now: Time) -> Outlook {
    let pace = Pace::new(tenant, budget.period, None, budget.used.approximately(), now);
    pace.of_limit(budget.remaining.approximately(), budget.mode, budget.counter.period())
}

/// Credit that expires before it is reached does not make the balance last.
pub fn of_credit(
    tenant: &TenantScope,
    credit: &CreditState,
    balance: &Balance,
    now: Time,
) -> Outlook {
    let month = tenant.calendars.period(Period::Month, now);
    let mut pace = Pace::new(tenant, month, None, balance.spend.approximately(), now);
    if pace.too_little_to_tell().is_some() && balance.last_spend > Money::ZERO {
        let start = tenant.calendars.period(Period::Month, month.start - Duration(1)).start;
        let spend = (balance.spend + balance.last_spend).approximately();
        pace = Pace::new(tenant, Interval { start, ..month }, None, spend, now);
    }
    match pace.too_little_to_tell() {
        _ if credit.balance <= Money::ZERO && credit.prepaid => {
            ("bad", "Used up, so paid requests are refused".into())
        }
        _ if credit.balance <= Money::ZERO => ("", "Used up, so usage is billed".into()),
        Some(outlook) => outlook,
        None => {
            let after = |at: Time, (expires_at, left): &(Time, Money)| {
                Time(at.0.saturating_add(pace.lasts_ms(left.approximately())))
                    .min(*expires_at)
                    .max(at)
            };
            pace.runs_out(balance.left.iter().fold(now, after), "%-d %b %Y", true)
        }
    }
}

impl<'a> Pace<'a> {
    fn new(
        tenant: &'a TenantScope,
        period: Interval,
        since: Option<Time>,
        used: f64,
        now: Time,
    ) -> Self {
        let since = period.start.max(since.unwrap_or(tenant.timeline[0].starts_at));
        Self { tenant, period, elapsed_ms: now.0 - since.0, used, now }
    }

    fn lasts_ms(&self, remaining: f64) -> i64 {
        (self.elapsed_ms as f64 * remaining / self.used) as i64
    }

    fn too_little_to_tell(&self) -> Option<Outlook> {
        // The first minutes say little about a day, or the first hours about a month.
        let is_early = self.elapsed_ms < (self.period.length() / 50).min(86_400_000);
        if self.used <= 0.0 {
            return Some(("", "Nothing used yet".into()));
        }
        is_early.then(|| ("", "Too early to tell whether it will last".into()))
    }

    fn of_limit(&self, remaining: f64, mode: Mode, period: Option<Period>) -> Outlook {
        match self.too_little_to_tell() {
            _ if remaining <= 0.0 && matches!(mode, Mode::Soft | Mode::Shadow) => {
                ("warn", "Used up; requests still pass".into())
            }
            _ if remaining <= 0.0 => ("bad", "Used up".into()),
            Some(outlook) => outlook,
            None if self.lasts_ms(remaining) >= self.period.end.0 - self.now.0 => {
                ("good", "Will last at this pace".into())
            }
            None => {
                let pattern = if period == Some(Period::Day) { "%H:%M" } else { "%-d %b %Y" };
                self.runs_out(
                    self.now + Duration(self.lasts_ms(remaining)),
                    pattern,
                    self.period.end == Time::END,
                )
            }
        }
    }

    /// Credit and lifetime quotas never reset, so they `must_run_out`. That is a warning only in
    /// their last week.
    fn runs_out(&self, at: Time, pattern: &str, must_run_out: bool) -> Outlook {
        if at > self.now + FORESIGHT {
            return ("good", "Will last over a year at this pace".into());
        }
        let style = if must_run_out && at > self.now + Duration::days(7) { "" } else { "warn" };
        (
            style,
            format!("Runs out around {} at this pace", self.tenant.calendars.format(at, pattern)),
        )
    }
}
