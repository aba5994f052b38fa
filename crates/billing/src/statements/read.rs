//! Lists and finds statements, both final and open.

use kontingent_catalog::TenantScope;
use kontingent_domain::{TenantId, Text, Time};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Error, Page, Paging, Result, Store};
use serde::Deserialize;
use sqlx::{PgConnection, types::Json};
use utoipa::IntoParams;

use super::{Statement, Status, id::tenant_public_id, open::open_statements};

/// Open statements have to be computed, so one page looks at no more than this many tenants.
const TENANTS_PER_PAGE: i64 = 100;
/// Starts a cursor that points into the open statements.
const TENANT_CURSOR: char = 't';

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

/// The final statements by number, and then the open ones by tenant. The cursor is the last number,
/// or `TENANT_CURSOR` and the last tenant's id.
pub async fn list(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Statement>> {
    require_reader(actor, tenant)?;
    let rows = paging.rows_to_fetch()?;
    let after_tenant =
        match paging.cursor.as_ref().is_some_and(|cursor| cursor.starts_with(TENANT_CURSOR)) {
            true => paging.after_by(|cursor| cursor[1..].parse::<i64>().ok())?,
            false => None,
        };
    // One snapshot, so that a statement which becomes final meanwhile is listed exactly once.
    let mut tx = store.postgres.snapshot().await?;
    let mut page = Page { items: Vec::new(), next: None };
    let tenant = match (tenant, &filter.tenant) {
        (None, Some(name_or_id)) => match find_public_id(&mut tx, name_or_id).await? {
            None => return Ok(page),
            id => id,
        },
        (own, _) => own.map(|own| own.public_id.clone()),
    };
    let tenant = tenant.as_deref();
    if after_tenant.is_none() && filter.status != Some(Status::Open) {
        let after = paging.after()?.max(filter.after_number).unwrap_or(0);
        let stored = load_final(&mut tx, None, tenant, filter.period_end, after, rows).await?;
        page = paging.page(stored, |statement| statement.number.unwrap_or_default());
    }
    if page.next.is_some() || filter.status == Some(Status::Final) || filter.after_number.is_some()
    {
        return Ok(page);
    }
    let mut last_tenant = after_tenant.unwrap_or(0);
    let tenants = sqlx::query_scalar!(
        "select id from tenants where id > $1 and close_at is not null and ($2::text is null or public_id = $2) order by id limit $3",
        last_tenant,
        tenant,
        TENANTS_PER_PAGE + 1,
    );
    for (seen, id) in (0..).zip(tenants.fetch_all(&mut *tx).await?) {
        let mut open = open_statements(&mut tx, TenantId(id), store.clock.now()).await?;
        open.retain(|statement| filter.period_end.is_none_or(|end| end == statement.period_end));
        // A tenant's open statements stay on one page.
        if seen == TENANTS_PER_PAGE
            || !page.items.is_empty() && page.items.len() + open.len() >= rows as usize
        {
            page.next = Some(format!("{TENANT_CURSOR}{last_tenant}"));
            break;
        }
        page.items.extend(open);
        last_tenant = id;
    }
    Ok(page)
}

pub async fn get(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    id: &Text,
) -> Result<Statement> {
    require_reader(actor, tenant)?;
    let is_own =
        |statement: &Statement| tenant.is_none_or(|tenant| tenant.public_id == statement.tenant_id);
    let mut tx = store.postgres.snapshot().await?;
    let mut found = load_final(&mut tx, Some(id), None, None, 0, 1).await?;
    let owner = tenant_public_id(id);
    let owner = sqlx::query_scalar!(
        r#"select id as "id: TenantId" from tenants where public_id = $1"#,
        owner
    );
    if found.is_empty()
        && let Some(tenant) = owner.fetch_optional(&mut *tx).await?
    {
        found = open_statements(&mut tx, tenant, store.clock.now()).await?;
    }
    let found = found.into_iter().find(|statement| statement.id == **id && is_own(statement));
    found.ok_or_else(|| Error::NotFound("there is no statement of this id".into()))
}

/// A scope is enough for its own tenant's statements, since a portal's visitor lacks `Read`.
pub(super) fn require_reader(actor: &Actor, tenant: Option<&TenantScope>) -> Result<()> {
    if tenant.is_some() { Ok(()) } else { actor.require(Permission::Read) }
}

/// If one tenant's name is another tenant's id, the id wins.
async fn find_public_id(
    connection: &mut PgConnection,
    name_or_id: &str,
) -> sqlx::Result<Option<String>> {
    let id = sqlx::query_scalar!(
        "select public_id from tenants where public_id = $1 or name = $1 order by public_id = $1 desc limit 1",
        name_or_id
    );
    id.fetch_optional(connection).await
}

async fn load_final(
    connection: &mut PgConnection,
    id: Option<&str>,
    tenant: Option<&str>,
    period_end: Option<Time>,
    after: i64,
    limit: i64,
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
        limit,
    );
    Ok(rows.fetch_all(connection).await?.into_iter().map(|row| row.0).collect())
}
