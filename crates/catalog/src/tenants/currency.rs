//! Keeps a tenant from changing its currency while it has credit or budgets in the old one.

use kontingent_domain::{Currency, Time, Versions};
use kontingent_store::{Edit, Error, Result};

use super::TenantRecord;

impl TenantRecord {
    /// When the tenant's prices will next be in a currency other than this one.
    pub fn leaves_currency_at(
        &self,
        currency: Currency,
        versions: &Versions,
        now: Time,
    ) -> Option<Time> {
        let from_now = [self.timeline.current(now)].into_iter().chain(self.timeline.pending(now));
        let mut others = from_now
            .filter(|terms| terms.prices(versions).is_some_and(|own| own.currency != currency));
        others.next().map(|terms| terms.starts_at.max(now))
    }

    /// `None` unless its usage has prices that a budget could count.
    pub fn spend_currency(&self, versions: &Versions, now: Time) -> Option<Currency> {
        let prices = self.timeline.current(now).prices(versions);
        prices.filter(|prices| prices.has_spend()).map(|prices| prices.currency)
    }

    /// That of its plan, or of its last one with prices.
    pub fn currency(&self, versions: &Versions, now: Time) -> Option<Currency> {
        let begun = self.timeline.begun(now);
        begun.iter().rev().find_map(|terms| terms.prices(versions)).map(|prices| prices.currency)
    }
}

/// Until its statement is final, a refund can still return to a credit that is used up, so that one
/// counts as having something left.
pub(crate) async fn check_currency_change(
    edit: &mut Edit,
    versions: &Versions,
    before: &TenantRecord,
    after: &TenantRecord,
) -> Result<()> {
    let Some(currency) = before.currency(versions, edit.now) else { return Ok(()) };
    let [was_at, at] =
        [before, after].map(|own| own.leaves_currency_at(currency, versions, edit.now));
    let Some(at) = at.filter(|at| was_at.is_none_or(|was_at| *at < was_at)) else { return Ok(()) };
    let open = sqlx::query_scalar!(
        "select id from credits left join books using (tenant_id)
         where tenant_id = $1 and currency = $2 and voided_at is null and coalesce(expires_at, 'infinity') > $3
           and (created_at >= coalesce((credit ->> 'until')::timestamptz, '-infinity') or credit -> 'left' ? id)
         order by position limit 21",
        before.id.0,
        currency.code(),
        at,
    );
    let open = open.fetch_all(&mut *edit.tx).await?;
    if !open.is_empty() {
        return Err(Error::Conflict(format!(
            "`{}` has credit in {currency}, which cannot pay in another currency. First void {}, \
             or wait until it has expired or a final statement shows it used up",
            before.label(),
            kontingent_domain::listing(open),
        )));
    }
    let budgets = sqlx::query_scalar!(
        r#"select 'project ' || name as "whose!" from projects
           where tenant_id = $1 and deleted_at is null and limits @? '$.*.amount'
           union all
           select 'key ' || coalesce(name, 'without a name') from keys
           where tenant_id = $1 and revoked_at is null and coalesce(expires_at, 'infinity') > $2
             and limits @? '$.*.amount'
           limit 21"#,
        before.id.0,
        at,
    );
    let mut budgets = budgets.fetch_all(&mut *edit.tx).await?;
    budgets.extend(after.budget_in_force().map(|_| "the tenant itself".into()));
    if !budgets.is_empty() {
        return Err(Error::Conflict(format!(
            "`{}` has budgets in {currency}, which would mean another amount in another currency. \
             First remove those of {}",
            before.label(),
            budgets.join(", ")
        )));
    }
    Ok(())
}
