//! Lists statements for people: the newest first, and filtered by the tenant's own dates.

use kontingent_catalog::TenantScope;
use kontingent_domain::{Calendars, Date, Duration, Interval, Time};
use kontingent_identity::Actor;
use kontingent_store::{Page, Paging, Result, Store};
use sqlx::{PgConnection, types::Json};

use super::{Statement, Status, open::open_statements, read::require_reader};

/// How many statements' dates are read at a time.
const BATCH_SIZE: i64 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub status: Option<Status>,
    /// The earliest and the latest that the period's last day may be, in the tenant's zone.
    pub from: Option<Date>,
    pub to: Option<Date>,
}

impl Selection {
    pub(crate) fn has_period(&self, calendars: &Calendars, period: Interval) -> bool {
        let last = calendars.last_day(period);
        self.from.is_none_or(|from| from <= last) && self.to.is_none_or(|to| last <= to)
    }

    /// Wide enough for the ends of those periods in any zone.
    fn period_ends(&self) -> Interval {
        let day = |date, days| Calendars::default().start_of(date) + Duration::days(days);
        let within_range = |time: Time| time.clamp(Time::EPOCH, Time::END);
        Interval {
            start: self.from.map_or(Time::EPOCH, |from| within_range(day(from, -1))),
            end: self.to.map_or(Time::END, |to| within_range(day(to, 2))),
        }
    }
}

/// The final statements. For one tenant, the first page starts with its open ones.
pub async fn latest(
    store: &Store,
    actor: &Actor,
    tenant: Option<&TenantScope>,
    selection: Selection,
    paging: &Paging,
) -> Result<Page<Statement>> {
    require_reader(actor, tenant)?;
    let mut tx = store.postgres.snapshot().await?;
    let numbers = match selection.status {
        Some(Status::Open) => Vec::new(),
        _ => numbers(&mut tx, tenant, selection, paging).await?,
    };
    let numbers = paging.page(numbers, |number| *number);
    let rows = sqlx::query_scalar!(
        r#"select statement as "statement!: Json<Statement>" from statement_records
           where number = any($1) order by number desc"#,
        &numbers.items,
    );
    let mut items: Vec<_> = rows.fetch_all(&mut *tx).await?.into_iter().map(|row| row.0).collect();
    if let Some(tenant) = tenant
        && paging.cursor.is_none()
        && selection.status != Some(Status::Final)
    {
        let mut open = open_statements(&mut tx, tenant.id, store.clock.now()).await?;
        open.retain(|statement| selection.has_period(&tenant.calendars, statement.period()));
        items.splice(..0, open.into_iter().rev());
    }
    Ok(Page { items, next: numbers.next })
}

/// The numbers of the page's statements, and at least one more if there is a further page.
async fn numbers(
    connection: &mut PgConnection,
    tenant: Option<&TenantScope>,
    selection: Selection,
    paging: &Paging,
) -> Result<Vec<i64>> {
    let (wanted, ends) = (paging.rows_to_fetch()?, selection.period_ends());
    let (mut found, mut before, mut size) =
        (Vec::new(), paging.after()?.unwrap_or(i64::MAX), wanted);
    loop {
        let rows = sqlx::query!(
            r#"select number, period_start, period_end, calendars as "calendars: Json<Calendars>"
               from statements join tenants t on t.id = tenant_id
               where ($1::bigint is null or tenant_id = $1) and number < $2 and period_end between $3 and $4
               order by number desc limit $5"#,
            tenant.map(|tenant| tenant.id.0),
            before,
            ends.start,
            ends.end,
            size,
        );
        let rows = rows.fetch_all(&mut *connection).await?;
        for row in &rows {
            let period = Interval { start: row.period_start, end: row.period_end };
            found.extend(selection.has_period(&row.calendars, period).then_some(row.number));
            before = row.number;
        }
        if found.len() as i64 >= wanted || (rows.len() as i64) < size {
            return Ok(found);
        }
        size = BATCH_SIZE;
    }
}
