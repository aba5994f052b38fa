//! What a member has typed on a page of the console, and not saved. It outlasts their session.

use kontingent_domain::{Duration, Time};
use kontingent_store::Store;
use sqlx::PgConnection;

const LIFE: Duration = Duration::days(7);
/// A member's older drafts are dropped beyond this many.
const MAX_DRAFTS: i64 = 50;

pub struct Draft {
    /// As a browser sends them.
    pub fields: String,
    pub saved_at: Time,
}

/// Replaces the member's draft for the page with this path.
pub async fn save(store: &Store, member: &str, page: &str, fields: &str) -> sqlx::Result<()> {
    let saved = sqlx::query!(
        "with dropped as (
             delete from drafts where member_id = $1 and page in (
                 select page from drafts where member_id = $1 and page <> $2 order by saved_at desc offset $5
             )
         )
         insert into drafts (member_id, page, fields, saved_at) values ($1, $2, $3, $4)
         on conflict (member_id, page) do update set fields = $3, saved_at = $4",
        member,
        page,
        fields,
        store.clock.now(),
        MAX_DRAFTS - 1,
    );
    saved.execute(&store.postgres.pool).await.map(drop)
}

pub async fn load(store: &Store, member: &str, page: &str) -> sqlx::Result<Option<Draft>> {
    let found = sqlx::query_as!(
        Draft,
        "select fields, saved_at from drafts where member_id = $1 and page = $2",
        member,
        page
    );
    found.fetch_optional(&store.postgres.pool).await
}

pub async fn discard(store: &Store, member: &str, page: &str) -> sqlx::Result<()> {
    let deleted =
        sqlx::query!("delete from drafts where member_id = $1 and page = $2", member, page);
    deleted.execute(&store.postgres.pool).await.map(drop)
}

/// Discards everybody's drafts for the pages whose paths start with `prefix`.
pub async fn discard_under(connection: &mut PgConnection, prefix: &str) -> sqlx::Result<()> {
    let deleted = sqlx::query!("delete from drafts where starts_with(page, $1)", prefix);
    deleted.execute(connection).await.map(drop)
}

pub async fn forget_old(store: &Store) -> sqlx::Result<()> {
    let deleted = sqlx::query!("delete from drafts where saved_at < $1", store.clock.now() - LIFE);
    deleted.execute(&store.postgres.pool).await.map(drop)
}
