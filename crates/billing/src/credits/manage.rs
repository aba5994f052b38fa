//! Makes, lists and voids credits.

use kontingent_catalog::{TenantScope, plans, tenants};
use kontingent_domain::{
    Currency, Duration, Invalid, LongText, Money, TenantId, Text, Time, check_future,
    spend::check_enforceable_credit,
};
use kontingent_identity::Permission;
use kontingent_store::{Change, Created, Error, Page, Paging, Result, Store, new_id};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};
use utoipa::ToSchema;

use super::balance::{self, too_large};
use crate::{adjustments, statements::BillingState};

/// Each of them is read whenever the balance is.
const MAX_OPEN_CREDITS: usize = 10_000;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Credit {
    pub id: String,
    #[schema(value_type = Money)]
    pub amount: Json<Money>,
    #[schema(value_type = Currency)]
    pub currency: Json<Currency>,
    /// It leaves out open reservations, and about the last second of checks.
    #[schema(value_type = Money)]
    pub remaining: Json<Money>,
    #[schema(value_type = Option<Money>)]
    pub price: Option<Json<Money>>,
    pub reason: Option<String>,
    pub actor: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub voided_at: Option<Time>,
    /// What was left when it was voided.
    #[schema(value_type = Option<Money>)]
    pub voided: Option<Json<Money>>,
    #[serde(skip)]
    position: i64,
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"id": "order-1043", "amount": "50.00", "reason": "Top-up"}))]
pub struct NewCredit {
    /// Makes a repeat harmless.
    pub id: Option<Text>,
    pub amount: Money,
    /// Always that of the tenant's plan. Give it to make sure.
    pub currency: Option<Currency>,
    /// It moves on to the tenant's next midnight, unless it is one. Default: never.
    pub expires_at: Option<Time>,
    /// A line on the next statement. Leave it out for a gift, or for credit that is paid elsewhere.
    pub price: Option<Money>,
    pub reason: Option<LongText>,
}

impl NewCredit {
    fn ends_at(&self, tenant: &TenantScope) -> Option<Time> {
        self.expires_at.map(|time| tenant.calendars.midnight_from(time))
    }
}

pub async fn create(
    store: &Store,
    tenant: &TenantScope,
    new: NewCredit,
) -> Result<Created<Credit>> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    tenants::mark_changed(&mut edit, tenant.id).await?;
    let id = new.id.as_ref().map_or_else(|| new_id("crd"), Text::to_string);
    if let Some(known) = find(&mut edit.tx, tenant, &id, edit.now).await? {
        let is_same = (known.amount.0, known.expires_at, known.price.as_deref())
            == (new.amount, new.ends_at(tenant), new.price.as_ref())
            && new.currency.is_none_or(|currency| currency == known.currency.0);
        return Created::existing(known, is_same, "a credit of this id");
    }
    let mut state = balance::load(&mut edit.tx, tenant.id).await?;
    let created_at = first_open_instant(&state, edit.now);
    let currency = check_new(&mut edit.tx, &mut state, &new, edit.now).await?;
    sqlx::query!(
        "insert into credits (tenant_id, id, amount, currency, price, reason, actor, created_at, expires_at, look_at)
         values ($1, $2, $3::text::numeric, $4, $5::text::numeric, $6, $7, $8, $9, $9)",
        tenant.id.0,
        id,
        new.amount.round(currency).to_string(),
        currency.code(),
        new.price.map(|price| price.round(currency).to_string()),
        new.reason.as_deref(),
        edit.actor,
        created_at,
        new.ends_at(tenant),
    )
    .execute(&mut *edit.tx)
    .await?;
    if let Some(price) = new.price {
        let description = format!("Credit of {} {currency}", new.amount.round(currency));
        adjustments::add_purchase(&mut edit, tenant.id, price, currency, &description).await?;
    }
    let credit =
        find(&mut edit.tx, tenant, &id, edit.now).await?.ok_or(sqlx::Error::RowNotFound)?;
    edit.changes.push(Change::new("credit", id, None, Some(&credit)).of_tenant(tenant.id));
    edit.commit().await?;
    Ok(Created::new(credit))
}

/// `now`, unless a worker whose clock is ahead has closed that already.
fn first_open_instant(state: &BillingState, now: Time) -> Time {
    let after_closed = state.last_cutoff.map(|_| state.book.closed_until + Duration(1));
    let latest = state.credits.last().map(|credit| credit.created_at);
    after_closed.into_iter().chain(latest).fold(now, Time::max)
}

/// Validates a credit as `create` does, and returns the currency that it would be in.
pub async fn check(store: &Store, tenant: &TenantScope, new: &NewCredit) -> Result<Currency> {
    let mut tx = store.postgres.snapshot().await?;
    let mut state = balance::load(&mut tx, tenant.id).await?;
    check_new(&mut tx, &mut state, new, store.clock.now()).await
}

async fn check_new(
    connection: &mut PgConnection,
    state: &mut BillingState,
    new: &NewCredit,
    now: Time,
) -> Result<Currency> {
    let tenant = state.tenant.clone();
    let versions = plans::versions_of(connection, [&tenant]).await?;
    let Some((version, pricing)) =
        tenant.plan_version_at(&versions, now).zip(tenant.timeline.current(now).prices(&versions))
    else {
        return Err(Invalid::at(
            "amount",
            "credit needs a plan with prices, whose currency it is in",
        )
        .into());
    };
    let currency = pricing.currency;
    if new.currency.is_some_and(|given| given != currency) {
        return Err(Invalid::at(
            "currency",
            format!("must be {currency}, the currency of the tenant's plan"),
        )
        .into());
    } else if new.amount <= Money::ZERO {
        return Err(Invalid::at("amount", "must be above 0; to take credit back, void it").into());
    }
    adjustments::check_payable("amount", new.amount, currency)?;
    adjustments::check_price(new.price, currency)?;
    check_future("expires_at", new.expires_at, now)?;
    let change = tenant.leaves_currency_at(currency, &versions, now);
    if let Some(at) = change.filter(|at| new.expires_at.is_none_or(|end| end > *at)) {
        let reason = format!(
            "the tenant changes from {currency} to another currency at {at}, so this must expire by then"
        );
        return Err(Invalid::at("expires_at", reason).into());
    }
    let standing = state.standing(currency, now).map_err(too_large)?;
    if standing.left.len() >= MAX_OPEN_CREDITS {
        return Err(Error::Conflict(format!(
            "a tenant has at most {MAX_OPEN_CREDITS} credits with something left"
        )));
    }
    check_enforceable_credit(pricing, standing.allowance + new.amount, || {
        versions.price_list(version)
    })?;
    Ok(currency)
}

/// Takes away what the credit has left. What it has paid for stays paid, and its price stays billed.
/// Voiding twice changes nothing.
pub async fn void(store: &Store, tenant: &TenantScope, id: &str) -> Result<Credit> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    tenants::mark_changed(&mut edit, tenant.id).await?;
    let before = find(&mut edit.tx, tenant, id, edit.now).await?.ok_or_else(unknown)?;
    if before.voided_at.is_some() {
        return Ok(before);
    }
    let voided_at = first_open_instant(&balance::load(&mut edit.tx, tenant.id).await?, edit.now);
    sqlx::query!(
        "update credits set voided_at = $3, voided = $4::text::numeric, look_at = $5 where tenant_id = $1 and id = $2",
        tenant.id.0,
        id,
        voided_at,
        before.remaining.to_string(),
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    let after = find(&mut edit.tx, tenant, id, edit.now).await?.ok_or_else(unknown)?;
    edit.changes.push(Change::new("credit", id, Some(&before), Some(&after)).of_tenant(tenant.id));
    edit.commit().await?;
    Ok(after)
}

pub async fn get(store: &Store, tenant: &TenantScope, id: &str) -> Result<Credit> {
    find(&mut *store.postgres.snapshot().await?, tenant, id, store.clock.now())
        .await?
        .ok_or_else(unknown)
}

/// Oldest first, or else `newest_first`.
pub async fn list(
    store: &Store,
    tenant: &TenantScope,
    newest_first: bool,
    paging: &Paging,
) -> Result<Page<Credit>> {
    let mut tx = store.postgres.snapshot().await?;
    let credits = load(&mut tx, tenant, None, newest_first, paging, store.clock.now()).await?;
    Ok(paging.page(credits, |credit| credit.position))
}

fn unknown() -> Error {
    Error::NotFound("the tenant has no credit of this id".into())
}

async fn find(
    connection: &mut PgConnection,
    tenant: &TenantScope,
    id: &str,
    now: Time,
) -> Result<Option<Credit>> {
    Ok(load(connection, tenant, Some(id), false, &Paging::default(), now).await?.pop())
}

async fn load(
    connection: &mut PgConnection,
    tenant: &TenantScope,
    id: Option<&str>,
    newest_first: bool,
    paging: &Paging,
    now: Time,
) -> Result<Vec<Credit>> {
    let credits = sqlx::query_as!(
        Credit,
        r#"select id as "id!", to_jsonb(amount::text) as "amount!: _", to_jsonb(currency) as "currency!: _",
                  '"0"'::jsonb as "remaining!: _", to_jsonb(price::text) as "price: _", reason, actor as "actor!",
                  created_at as "created_at!", expires_at, voided_at, to_jsonb(voided::text) as "voided: _", position as "position!"
           from (
               (select * from credits where tenant_id = $1 and id = $2)
               union all
               (select * from credits where tenant_id = $1 and $2 is null and not $3 and position > coalesce($4::bigint, 0)
                order by position limit $5)
               union all
               (select * from credits where tenant_id = $1 and $2 is null and $3 and position < coalesce($4, 9223372036854775807)
                order by position desc limit $5)
           ) found order by case when $3 then -position else position end"#,
        tenant.id.0,
        id,
        newest_first,
        paging.after::<i64>()?,
        paging.rows_to_fetch()?,
    );
    let mut credits = credits.fetch_all(&mut *connection).await?;
    if credits.is_empty() {
        return Ok(credits);
    }
    let mut state = balance::load(connection, tenant.id).await?;
    let currency = state.tenant.currency(&state.versions, now).unwrap_or(credits[0].currency.0);
    let left = state.standing(currency, now).map_err(too_large)?.left;
    for credit in &mut credits {
        let remaining = left.get(&credit.id).copied().unwrap_or_default();
        credit.remaining = Json(remaining.precise(credit.currency.0));
    }
    Ok(credits)
}

/// The tenants with a credit that has expired or was voided by `now`, until `mark_looked_at`.
pub async fn tenants_with_ended_credit(store: &Store, now: Time) -> sqlx::Result<Vec<TenantId>> {
    sqlx::query_scalar!(
        r#"select distinct tenant_id as "id: TenantId" from credits where look_at <= $1 limit 200"#,
        now
    )
    .fetch_all(&store.postgres.pool)
    .await
}

pub async fn mark_looked_at(store: &Store, tenants: &[TenantId], now: Time) -> sqlx::Result<()> {
    let ids: Vec<_> = tenants.iter().map(|id| id.0).collect();
    sqlx::query!(
        "update credits set look_at = null where tenant_id = any($1) and look_at <= $2",
        &ids,
        now
    )
    .execute(&store.postgres.pool)
    .await
    .map(drop)
}

/// Erases the reasons of a deleted tenant's credits. Their ids are on its statements, and stay.
pub async fn erase(connection: &mut PgConnection, tenant: TenantId) -> sqlx::Result<()> {
    sqlx::query!("update credits set reason = null, look_at = null where tenant_id = $1", tenant.0)
        .execute(connection)
        .await
        .map(drop)
}
