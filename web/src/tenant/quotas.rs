//! What is left of each quota, and whether it will last.

use askama::Template;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Mode, Period, Time};
use kontingent_enforcer::{Code, QuotaLimit};

use crate::{Result, visitor::Visitor, words};

#[derive(Template)]
#[template(path = "tenant/quotas.html")]
pub struct Quotas<'a> {
    v: &'a Visitor,
    tenant: &'a TenantScope,
    has_plan: bool,
    /// `None` while Redis is away, which the rest of the page can do without.
    quotas: Option<Vec<QuotaLimit>>,
    rates: Vec<QuotaLimit>,
}

impl askama::filters::HtmlSafe for Quotas<'_> {}

impl<'a> Quotas<'a> {
    pub async fn read(v: &'a Visitor, tenant: &'a TenantScope) -> Result<Self> {
        let has_plan = tenant.timeline.current(v.now()).plan_version_id.is_some();
        let limits = match v.site.enforcer.quota(tenant, None, None).await {
            Err(problem) if problem.code == Code::Unavailable => {
                return Ok(Self { v, tenant, has_plan, quotas: None, rates: Vec::new() });
            }
            quota => {
                quota?.limits.into_iter().filter(|limit| !v.is_portal || limit.mode != Mode::Shadow)
            }
        };
        let (quotas, rates) = limits.partition(|limit| limit.claim.counter.period().is_some());
        Ok(Self { v, tenant, has_plan, quotas: Some(quotas), rates })
    }

    fn heading(&self, quota: &QuotaLimit) -> String {
        let period = ["Today", "This week", "This month", "In all"]
            [quota.claim.counter.period().unwrap_or(Period::Lifetime) as usize];
        let on = quota
            .claim
            .counter
            .limit
            .operations
            .as_ref()
            .map(|names| format!(", on {}", words::list(names)));
        format!("{period}{}", on.unwrap_or_default())
    }

    /// Its style, and its words.
    fn outlook(&self, quota: &QuotaLimit) -> (&'static str, String) {
        let (now, period) = (self.v.now(), quota.claim.period);
        let reset =
            self.tenant.timeline.iter().rfind(|terms| terms.reset_usage && terms.starts_at <= now);
        let since = period.start.max(reset.unwrap_or(&self.tenant.timeline[0]).starts_at);
        let (elapsed, is_soft) = (now.0 - since.0, quota.mode != Mode::Enforce);
        let lasts_ms =
            i128::from(elapsed) * i128::from(quota.remaining) / i128::from(quota.used.max(1));
        match quota.used {
            _ if quota.remaining == 0 && is_soft => ("warn", "Used up; requests still pass".into()),
            _ if quota.remaining == 0 => ("bad", "Used up".into()),
            0 => ("", "Nothing used yet".into()),
            // The first minutes say little about a day, or the first hours about a month.
            _ if elapsed < (period.length() / 50).min(86_400_000) => {
                ("", "Too early to tell whether it will last".into())
            }
            _ if lasts_ms >= i128::from(period.end.0 - now.0) => {
                ("good", "Will last at this pace".into())
            }
            _ => {
                let pattern = if quota.claim.counter.period() == Some(Period::Day) {
                    "%H:%M"
                } else {
                    "%-d %b %Y"
                };
                let style =
                    if period.end == Time::END && lasts_ms > 7 * 86_400_000 { "" } else { "warn" };
                (
                    style,
                    format!(
                        "Runs out around {} at this pace",
                        self.v.format(Time(now.0 + lasts_ms as i64), pattern)
                    ),
                )
            }
        }
    }
}
