//! Whether a quota will last at the current pace.

use kontingent_catalog::TenantScope;
use kontingent_domain::{Duration, Mode, Period, Time};
use kontingent_enforcer::QuotaLimit;

/// No date is given for running out later than this.
const FORESIGHT: Duration = Duration::days(365);

/// A CSS class, and a text.
pub fn outlook(tenant: &TenantScope, quota: &QuotaLimit, now: Time) -> (&'static str, String) {
    let (period, timeline) = (quota.claim.period, &tenant.timeline);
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
        _ if lasts_ms > FORESIGHT.0.into() => ("good", "Will last over a year at this pace".into()),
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
                    tenant.calendars.format(Time(now.0 + lasts_ms as i64), pattern)
                ),
            )
        }
    }
}
