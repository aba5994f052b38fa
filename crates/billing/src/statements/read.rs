//! Statements: the final ones as they are stored, and the open ones as they would be now.

use kontingent_catalog::TenantScope;
use kontingent_domain::{
    Currency, Money, TenantId, Text, Time,
    bill::{Draft, Line, Occasion, UsageLine},
};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Error, Page, Paging, Result, Store};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};
use utoipa::{IntoParams, ToSchema};

use super::billing_state::{Books, Reach};

/// An open statement is computed, so a page looks at this many tenants at the most.
const TENANTS_PER_PAGE: i64 = 100;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Statement {
    /// The same while it is open and once it is final.
    pub id: String,
    /// From 1, without gaps, in the order in which they became final.
    pub number: Option<i64>,
    /// Null once the tenant is deleted.
    pub tenant: Option<String>,
    pub tenant_id: String,
    pub billing_reference: Option<String>,
    pub status: Status,
    pub period_start: Time,
    pub period_end: Time,
    /// Null for a plan without prices.
    pub currency: Option<Currency>,
    /// Before tax. It may be negative.
    pub total: Money,
    pub lines: Vec<Line>,
    pub usage: Vec<UsageLine>,
    pub finalized_at: Option<Time>,
    /// Only on an open one that cannot be computed: why not. It then has no lines and no usage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StatementStatus)]
pub enum Status {
    Open,
    Final,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub status: Option<Status>,
    pub period_end: Option<Time>,
    /// Only final ones with a higher number.
    pub after_number: Option<i64>,
    /// A tenant's name or id. The id also finds one that is deleted.
    pub tenant: Option<Text>,
}

/// The final ones by number, and then the open ones by tenant. The cursor is the last number, or
/// the last tenant's id after a `t`.
pub async fn list(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Statement>> {
    tenant.map_or(actor.require(Permission::Read), |_| Ok(()))?;
    let rows = paging.rows()?;
    let after_tenant = match paging.cursor.as_ref().is_some_and(|cursor| cursor.starts_with('t')) {
        true => paging.after_by(|cursor| cursor[1..].parse::<i64>().ok())?,
        false => None,
    };
    // One snapshot, so that a statement which is closing now is there once.
    let mut tx = store.postgres.snapshot().await?;
    let mut page = Page { items: Vec::new(), next: None };
    let tenant = match (tenant, &filter.tenant) {
        (None, Some(which)) => match public_id(&mut tx, which).await? {
            None => return Ok(page),
            id => id,
        },
        (own, _) => own.map(|own| own.public_id.clone()),
    };
    let tenant = tenant.as_deref();
    if after_tenant.is_none() && filter.status != Some(Status::Open) {
        let after = paging.after()?.max(filter.after_number).unwrap_or(0);
        let stored = load(&mut tx, None, tenant, filter.period_end, after, rows).await?;
        page = paging.page(stored, |statement| statement.number.unwrap_or_default());
    }
    if page.next.is_some() || filter.status == Some(Status::Final) || filter.after_number.is_some()
    {
        return Ok(page);
    }
    let mut last = after_tenant.unwrap_or(0);
    let tenants = sqlx::query_scalar!(
        "select id from tenants where id > $1 and close_at is not null and ($2::text is null or public_id = $2) order by id limit $3",
        last,
        tenant,
        TENANTS_PER_PAGE + 1,
    );
    for (seen, id) in (0..).zip(tenants.fetch_all(&mut *tx).await?) {
        let mut open = open(&mut tx, TenantId(id), store.clock.now()).await?;
        open.retain(|statement| filter.period_end.is_none_or(|end| end == statement.period_end));
        // A tenant's open ones stay together.
        if seen == TENANTS_PER_PAGE
            || !page.items.is_empty() && page.items.len() + open.len() >= rows as usize
        {
            page.next = Some(format!("t{last}"));
            break;
        }
        page.items.extend(open);
        last = id;
    }
    Ok(page)
}

pub async fn get(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    id: &Text,
) -> Result<Statement> {
    tenant.map_or(actor.require(Permission::Read), |_| Ok(()))?;
    let is_own =
        |statement: &Statement| tenant.is_none_or(|tenant| tenant.public_id == statement.tenant_id);
    let mut tx = store.postgres.snapshot().await?;
    let mut found = load(&mut tx, Some(id), None, None, 0, 1).await?;
    let owner = format!("ten_{}", id.split('_').nth(1).unwrap_or_default());
    let owner = sqlx::query_scalar!(
        r#"select id as "id: TenantId" from tenants where public_id = $1"#,
        owner
    );
    if found.is_empty()
        && let Some(tenant) = owner.fetch_optional(&mut *tx).await?
    {
        found = open(&mut tx, tenant, store.clock.now()).await?;
    }
    let found = found.into_iter().find(|statement| statement.id == **id && is_own(statement));
    found.ok_or_else(|| Error::NotFound("there is no statement of this id".into()))
}

/// The final ones, newest first. A tenant's first page starts with its open ones.
pub async fn latest(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    paging: &Paging,
) -> Result<Page<Statement>> {
    tenant.map_or(actor.require(Permission::Read), |_| Ok(()))?;
    let mut tx = store.postgres.snapshot().await?;
    let rows = sqlx::query_scalar!(
        r#"select statement as "statement!: Json<Statement>" from statement_records
           where ($1::text is null or tenant_public_id = $1) and number < $2 order by number desc limit $3"#,
        tenant.map(|tenant| &*tenant.public_id),
        paging.after()?.unwrap_or(i64::MAX),
        paging.rows()?,
    );
    let mut page = paging
        .page(rows.fetch_all(&mut *tx).await?, |row| row.number.unwrap_or_default())
        .map(|row| row.0);
    if let Some(tenant) = tenant.filter(|_| paging.cursor.is_none()) {
        let open = open(&mut tx, tenant.id, store.clock.now()).await?;
        page.items.splice(..0, open.into_iter().rev());
    }
    Ok(page)
}

/// Those that wait to be final, and the current period's as it would close without more usage. One
/// that cannot be computed says so, and is the last.
async fn open(
    connection: &mut PgConnection,
    tenant: TenantId,
    now: Time,
) -> sqlx::Result<Vec<Statement>> {
    let (mut books, mut open) =
        (Books::load(connection, tenant, Reach::Changes).await?, Vec::new());
    loop {
        let cut = books.next_cut();
        let made = match books.advance() {
            Ok(made) => made,
            Err(failure) => {
                let (id, draft) = books.blank();
                open.push(Statement {
                    failure: Some(failure.to_string()),
                    ..Statement::open(&books, id, draft)
                });
                return Ok(open);
            }
        };
        let closes = cut.occasion != Occasion::Advance;
        if closes || cut.at <= now {
            open.extend(made.into_iter().map(|made| Statement::open(&books, made.id, made.draft)));
        }
        if closes && cut.at > now {
            return Ok(open);
        }
    }
}

impl Statement {
    fn open(Books { tenant, .. }: &Books, id: String, draft: Draft) -> Self {
        Self {
            number: None,
            tenant: tenant.name.as_deref().map(Into::into),
            tenant_id: tenant.public_id.clone(),
            billing_reference: tenant.billing_reference.as_deref().map(Into::into),
            status: Status::Open,
            period_start: draft.period.start,
            period_end: draft.period.end,
            currency: draft.currency,
            total: draft.total(),
            lines: draft.lines.into_iter().map(|(_, line)| line).collect(),
            usage: draft.usage,
            finalized_at: None,
            failure: None,
            id,
        }
    }
}

/// An id goes before a name that looks like one.
async fn public_id(connection: &mut PgConnection, which: &str) -> sqlx::Result<Option<String>> {
    let id = sqlx::query_scalar!(
        "select public_id from tenants where public_id = $1 or name = $1 order by public_id = $1 desc limit 1",
        which
    );
    id.fetch_optional(connection).await
}

async fn load(
    connection: &mut PgConnection,
    id: Option<&str>,
    tenant: Option<&str>,
    period_end: Option<Time>,
    after: i64,
    most: i64,
) -> sqlx::Result<Vec<Statement>> {
    let rows = sqlx::query_scalar!(
        r#"select statement as "statement!: Json<Statement>" from statement_records
           where ($1::text is null or id = $1) and ($2::text is null or tenant_public_id = $2)
               and ($3::timestamptz is null or period_end = $3) and number > $4
           order by number limit $5"#,
        id,
        tenant,
        period_end,
        after,
        most,
    );
    Ok(rows.fetch_all(connection).await?.into_iter().map(|row| row.0).collect())
}
