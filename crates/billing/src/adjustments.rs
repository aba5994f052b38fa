//! Adjustments: amounts of money, positive or negative, that go on the tenant's next final
//! statement.

use kontingent_catalog::{TenantScope, plans};
use kontingent_domain::{Currency, Invalid, LongText, Money, TenantId, Text, Time};
use kontingent_identity::Permission;
use kontingent_store::{Change, Created, Edit, Error, Page, Paging, Result, Store, new_id};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub struct Adjustment {
    pub id: String,
    #[schema(value_type = Money)]
    pub amount: Json<Money>,
    #[schema(value_type = Currency)]
    pub currency: Json<Currency>,
    pub reason: String,
    pub actor: String,
    pub created_at: Time,
    /// Null until a statement has become final with it.
    pub statement_id: Option<String>,
    /// It is the price of a credit or a grant. Only statements show those.
    #[serde(skip)]
    pub(crate) is_purchase: bool,
    #[serde(skip)]
    is_withdrawn: bool,
    #[serde(skip)]
    position: i64,
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"id": "ticket-881", "amount": "-10.00", "reason": "Credit for the outage"}))]
pub struct NewAdjustment {
    /// Makes a repeat harmless.
    pub id: Option<Text>,
    /// In the currency of the tenant's plan, or of its last one with prices.
    pub amount: Money,
    /// The statement's line says this.
    pub reason: LongText,
}

pub async fn create(
    store: &Store,
    tenant: &TenantScope,
    NewAdjustment { id, amount, reason }: NewAdjustment,
) -> Result<Created<Adjustment>> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    let id = id.map_or_else(|| new_id("adj"), |id| id.to_string());
    if let Some(known) = find(&mut edit.tx, tenant.id, &id).await? {
        if known.is_withdrawn {
            return Err(Error::Conflict("the adjustment of this id was withdrawn".into()));
        }
        let is_same = (known.amount.0, &*known.reason) == (amount, &*reason);
        return Created::existing(known, is_same, "an adjustment of this id");
    }
    let currency = check_amount(&mut edit.tx, tenant, amount, edit.now).await?;
    sqlx::query!(
        "insert into adjustments (tenant_id, id, amount, currency, reason, actor, created_at)
         values ($1, $2, $3::text::numeric, $4, $5, $6, $7)",
        tenant.id.0,
        id,
        amount.round(currency).to_string(),
        currency.code(),
        &*reason,
        edit.actor,
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await?;
    let adjustment = find(&mut edit.tx, tenant.id, &id).await?.ok_or(sqlx::Error::RowNotFound)?;
    edit.changes.push(Change::new("adjustment", id, None, Some(&adjustment)).of_tenant(tenant.id));
    edit.commit().await?;
    Ok(Created::new(adjustment))
}

/// Validates an adjustment as `create` does, and returns the currency that it would be in.
pub async fn check(store: &Store, tenant: &TenantScope, new: &NewAdjustment) -> Result<Currency> {
    let mut connection = store.postgres.pool.acquire().await?;
    check_amount(&mut connection, tenant, new.amount, store.clock.now()).await
}

async fn check_amount(
    connection: &mut PgConnection,
    tenant: &TenantScope,
    amount: Money,
    now: Time,
) -> Result<Currency> {
    let currency = currency_of(connection, tenant, now).await?;
    check_payable("amount", amount, currency)?;
    Ok(currency)
}

pub(crate) async fn currency_of(
    connection: &mut PgConnection,
    tenant: &TenantScope,
    now: Time,
) -> Result<Currency> {
    let versions = plans::versions_of(connection, [&**tenant]).await?;
    tenant.currency(&versions, now).ok_or_else(|| {
        Error::Conflict(
            "the tenant has never had a plan with prices, and so has no currency".into(),
        )
    })
}

pub(crate) fn check_payable(field: &str, amount: Money, currency: Currency) -> Result<(), Invalid> {
    amount.check_size().map_err(|reason| Invalid::at(field, reason))?;
    if amount == Money::ZERO || amount.round(currency) != amount {
        let reason = format!(
            "must not be 0, and has at most {} decimals in {currency}",
            currency.decimals()
        );
        return Err(Invalid::at(field, reason));
    }
    Ok(())
}

pub(crate) fn check_price(price: Option<Money>, currency: Currency) -> Result<(), Invalid> {
    match price.filter(|price| *price != Money::ZERO) {
        Some(price) if price < Money::ZERO => Err(Invalid::at("price", "must not be negative")),
        Some(price) => check_payable("price", price, currency),
        None => Ok(()),
    }
}

/// Puts the price of a credit or a grant on the tenant's next statement, unless it is zero.
pub(crate) async fn add_purchase(
    edit: &mut Edit,
    tenant: TenantId,
    price: Money,
    currency: Currency,
    description: &str,
) -> sqlx::Result<()> {
    sqlx::query!(
        "insert into adjustments (tenant_id, id, amount, currency, reason, actor, created_at, is_purchase)
         select $1, $2, $3::text::numeric, $4, $5, $6, $7, true where $3::text::numeric <> 0",
        tenant.0,
        new_id("pur"),
        price.round(currency).to_string(),
        currency.code(),
        description,
        edit.actor,
        edit.now,
    )
    .execute(&mut *edit.tx)
    .await
    .map(drop)
}

/// Takes back an adjustment that is on no final statement. Its id stays taken, so that a late retry
/// does not make it again. Withdrawing twice changes nothing.
pub async fn withdraw(store: &Store, tenant: &TenantScope, id: &str) -> Result<()> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    // Closing holds this lock from reading the tenant's adjustments until they are on its statement.
    sqlx::query!("select from tenants where id = $1 for no key update", tenant.id.0)
        .execute(&mut *edit.tx)
        .await?;
    let adjustment = find(&mut edit.tx, tenant.id, id).await?.ok_or_else(unknown)?;
    if adjustment.statement_id.is_some() {
        return Err(Error::Conflict(
            "it is on a final statement; make an opposite adjustment instead".into(),
        ));
    } else if adjustment.is_withdrawn {
        return Ok(());
    }
    sqlx::query!(
        "update adjustments set withdrawn_at = $3 where tenant_id = $1 and id = $2",
        tenant.id.0,
        id,
        edit.now
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes.push(Change::new("adjustment", id, Some(&adjustment), None).of_tenant(tenant.id));
    edit.commit().await.map(drop)
}

pub async fn get(store: &Store, tenant: &TenantScope, id: &str) -> Result<Adjustment> {
    let found = find(&mut *store.postgres.pool.acquire().await?, tenant.id, id).await?;
    found.filter(|adjustment| !adjustment.is_withdrawn).ok_or_else(unknown)
}

fn unknown() -> Error {
    Error::NotFound("the tenant has no adjustment of this id".into())
}

/// Leaves out those that were withdrawn.
pub async fn list(
    store: &Store,
    tenant: &TenantScope,
    paging: &Paging,
) -> Result<Page<Adjustment>> {
    let selection = Selection {
        after_position: paging.after()?.unwrap_or(0),
        limit: Some(paging.rows_to_fetch()?),
        without_purchases: true,
        ..Selection::default()
    };
    let adjustments =
        load(&mut *store.postgres.pool.acquire().await?, tenant.id, selection).await?;
    Ok(paging.page(adjustments, |adjustment| adjustment.position))
}

pub(crate) async fn all(
    connection: &mut PgConnection,
    tenant: TenantId,
) -> sqlx::Result<Vec<Adjustment>> {
    load(connection, tenant, Selection::default()).await
}

/// The adjustments that are not on a final statement yet.
pub(crate) async fn open(
    connection: &mut PgConnection,
    tenant: TenantId,
) -> sqlx::Result<Vec<Adjustment>> {
    load(connection, tenant, Selection { only_open: true, ..Selection::default() }).await
}

/// Replaces the ids of a deleted tenant's open adjustments. The operator chose them, so they may
/// name a person.
pub async fn erase_open_ids(connection: &mut PgConnection, tenant: TenantId) -> sqlx::Result<()> {
    sqlx::query!(
        "update adjustments set id = 'erased-' || position where tenant_id = $1 and statement_id is null",
        tenant.0
    )
    .execute(connection)
    .await
    .map(drop)
}

async fn find(
    connection: &mut PgConnection,
    tenant: TenantId,
    id: &str,
) -> sqlx::Result<Option<Adjustment>> {
    Ok(load(
        connection,
        tenant,
        Selection { id: Some(id), without_purchases: true, ..Selection::default() },
    )
    .await?
    .pop())
}

/// Which of a tenant's adjustments to load. The default is all that are not withdrawn.
#[derive(Default)]
struct Selection<'a> {
    id: Option<&'a str>,
    only_open: bool,
    without_purchases: bool,
    after_position: i64,
    limit: Option<i64>,
}

async fn load(
    connection: &mut PgConnection,
    tenant: TenantId,
    Selection { id, only_open, without_purchases, after_position, limit }: Selection<'_>,
) -> sqlx::Result<Vec<Adjustment>> {
    sqlx::query_as!(
        Adjustment,
        r#"select id, to_jsonb(amount::text) as "amount!: _", to_jsonb(currency) as "currency!: _", reason, actor, created_at,
               statement_id, withdrawn_at is not null as "is_withdrawn!", is_purchase, position
           from adjustments where tenant_id = $1 and ($2::text is null and withdrawn_at is null or id = $2) and position > $3
               and (statement_id is null or not $5) and not (is_purchase and $6)
           order by position limit $4"#,
        tenant.0,
        id,
        after_position,
        limit, only_open, without_purchases).fetch_all(connection)
    .await
}
