//! A tenant's balance, as the ledger has it.

use kontingent_catalog::{TenantScope, tenants::TenantRecord};
use kontingent_domain::{
    Currency, Money, Period, TenantId, Time, TooLarge,
    bill::{CreditSummary, Standing},
};
use kontingent_store::{Error, Result, Store};
use serde::Serialize;
use sqlx::PgConnection;
use utoipa::ToSchema;

use crate::statements::{BillingState, History};

/// It leaves out open reservations, and about the last second of checks.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CreditBalance)]
pub struct Balance {
    pub currency: Currency,
    /// What the credits have left, less `unpaid`. Only on a prepaid plan can it be negative.
    pub balance: Money,
    /// What the month's usage costs so far, before rounding, and without open reservations.
    pub spend: Money,
    /// The period's spend that no credit has paid for. It is billed unless new credit pays for it.
    pub unpaid: Money,
    pub prepaid: bool,
    /// The current period so far.
    pub period: CreditSummary,
    /// When each credit with something left expires, and what it has left, in the order of drawing.
    #[serde(skip)]
    pub left: Vec<(Time, Money)>,
    /// What the period before spent, if it is closed.
    #[serde(skip)]
    pub last_spend: Money,
}

/// `None` if the tenant has never had a plan with prices.
pub async fn balance(store: &Store, tenant: &TenantScope) -> Result<Option<Balance>> {
    let (mut tx, now) = (store.postgres.snapshot().await?, store.clock.now());
    let mut state = load(&mut tx, tenant.id).await?;
    let Some(currency) = state.tenant.currency(&state.versions, now) else { return Ok(None) };
    let Standing { summary, spend, unpaid, left, .. } =
        state.standing(currency, now).map_err(too_large)?;
    let prices = state.tenant.timeline.current(now).prices(&state.versions);
    let prepaid = prices.is_some_and(|prices| prices.prepaid);
    let balance = summary.closing_balance - unpaid;
    let balance = if prepaid { balance } else { balance.max(Money::ZERO) }.precise(currency);
    let left = state
        .credits
        .iter()
        .filter_map(|own| Some((own.expires_at.unwrap_or(Time::END), *left.get(&own.id)?)));
    let mut left: Vec<_> = left.collect();
    left.sort_by_key(|(expires_at, _)| *expires_at);
    let book = &state.book.credit;
    let last_spend =
        book.last_draws.iter().map(|(_, drawn)| *drawn).sum::<Money>() + book.last_billed;
    Ok(Some(Balance {
        last_spend,
        currency,
        balance,
        spend,
        unpaid,
        prepaid,
        period: summary,
        left,
    }))
}

pub(super) async fn load(
    connection: &mut PgConnection,
    tenant: TenantId,
) -> sqlx::Result<BillingState> {
    let tenant = TenantRecord::load(&mut *connection, tenant).await?;
    Ok(BillingState::without_adjustments(connection, vec![tenant], History::Recent)
        .await?
        .remove(0))
}

pub(super) fn too_large(failure: TooLarge) -> Error {
    Error::Conflict(format!("the tenant's balance cannot be computed: {failure}"))
}

/// Each tenant's standing in a currency, on the day that starts at the given time. It is `None` where
/// the tenant's usage is too large to price.
pub async fn standings(
    connection: &mut PgConnection,
    wanted: &[(TenantId, Currency, Time)],
    now: Time,
) -> sqlx::Result<Vec<Option<Standing>>> {
    let ids: Vec<_> = wanted.iter().map(|(id, ..)| *id).collect();
    let tenants = TenantRecord::load_each(connection, &ids).await?;
    let states = BillingState::without_adjustments(connection, tenants, History::Recent).await?;
    let mut all = Vec::new();
    for (mut state, (_, currency, day)) in states.into_iter().zip(wanted) {
        let day = state.tenant.calendars.period(Period::Day, *day);
        all.push(state.standing(*currency, now.clamp(day.start, Time(day.end.0 - 1))).ok());
        tokio::task::coop::consume_budget().await;
    }
    Ok(all)
}
