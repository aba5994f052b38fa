//! What is left of each quota, and whether it will last.

use askama::Template;
use kontingent_catalog::{TenantScope, keys};
use kontingent_domain::{Limits, Mode, Per, Period, Rule, Time};
use kontingent_enforcer::QuotaLimit;
use kontingent_http::Code;
use kontingent_store::Paging;

use crate::{Result, humanize, visitor::Visitor};

/// Quotas for each key are shown for this many keys.
const MAX_KEYS: u16 = 12;

#[derive(Template)]
#[template(path = "tenant/quotas.html")]
pub struct Quotas<'a> {
    v: &'a Visitor,
    tenant: &'a TenantScope,
    has_plan: bool,
    /// Each quota, with the key's name if it is for one key. `None` while Redis is down: the rest
    /// of the page is still shown.
    quotas: Option<Vec<(QuotaLimit, Option<String>)>>,
    rates: Vec<QuotaLimit>,
    /// Limits that count each key, user or other scope separately, and so have no single number.
    scoped_limits: Limits,
}

impl askama::filters::HtmlSafe for Quotas<'_> {}

impl<'a> Quotas<'a> {
    pub async fn read(v: &'a Visitor, tenant: &'a TenantScope) -> Result<Self> {
        let (terms, is_shown) =
            (tenant.timeline.current(v.now()), |mode| !v.is_portal || mode != Mode::Shadow);
        let versions = tenant.versions(v.store()).await?;
        let mut scoped_limits = terms.all_limits(versions.get(terms.plan_version_id));
        scoped_limits.retain(|_, limit| !limit.per.is_empty() && is_shown(limit.mode));
        let is_by_key = |limit: &kontingent_domain::Limit| {
            matches!(limit.rule, Rule::Quota(_)) && limit.per.iter().eq(&[Per::Key])
        };
        let mut subjects = vec![None];
        if scoped_limits.values().any(is_by_key) {
            let (active, first) = (
                keys::Filter { active: Some(true), search: None },
                Paging { cursor: None, limit: Some(MAX_KEYS) },
            );
            subjects.extend(
                keys::list(v.store(), tenant, &active, &first).await?.items.into_iter().map(Some),
            );
        }

        let mut all = Self {
            v,
            tenant,
            has_plan: terms.plan_version_id.is_some(),
            quotas: None,
            rates: Vec::new(),
            scoped_limits,
        };
        let mut quotas = Vec::new();
        for key in subjects {
            let limits =
                match v.site.enforcer.quota(tenant, key.as_ref().map(|key| key.id), None).await {
                    Err(problem) if problem.code == Code::Unavailable => return Ok(all),
                    quota => quota?.limits.into_iter().filter(|limit| is_shown(limit.mode)),
                };
            let name = key.map(|key| key.name.unwrap_or(key.id.to_string()));
            for limit in
                limits.filter(|limit| name.is_none() || is_by_key(&limit.claim.counter.limit))
            {
                if limit.claim.counter.period().is_some() {
                    quotas.push((limit, name.clone()))
                } else {
                    all.rates.push(limit)
                }
            }
        }
        Ok(Self { quotas: Some(quotas), ..all })
    }

    fn is_cap(&self, quota: &QuotaLimit) -> bool {
        self.tenant.caps.iter().any(|cap| cap.name() == quota.name)
    }

    fn heading(&self, quota: &QuotaLimit) -> String {
        let period = match quota.claim.counter.period() {
            Some(Period::Day) => "Today",
            Some(Period::Week) => "This week",
            Some(Period::Month) => "This month",
            _ => "In all",
        };
        format!("{period}{}", humanize::on_operations(&quota.claim.counter.limit.operations))
    }

    /// A CSS class and a text that say whether the quota will last at the current pace.
    fn outlook(&self, quota: &QuotaLimit) -> (&'static str, String) {
        let (now, period) = (self.v.now(), quota.claim.period);
        let timeline = &self.tenant.timeline;
        let since = period.start.max(timeline.last_reset(now).unwrap_or(timeline[0].starts_at));
        let (elapsed, is_soft) = (now.0 - since.0, matches!(quota.mode, Mode::Soft | Mode::Shadow));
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
                        self.v.format_time(Time(now.0 + lasts_ms as i64), pattern)
                    ),
                )
            }
        }
    }
}
