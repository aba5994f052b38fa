//! Short-lived records by which a form acts only once, whichever process it is sent to. The pages
//! encrypt what they keep here.

use kontingent_domain::Duration;

use crate::{SecretHash, Store};

/// Reserves `id` for the caller, who must then `save` or `release` it. False if it is taken.
pub async fn claim(store: &Store, id: SecretHash, life: Duration) -> sqlx::Result<bool> {
    let now = store.clock.now();
    let claimed = sqlx::query!(
        "insert into form_results as old (id, expires_at) values ($1, $2)
         on conflict (id) do update set content = null, expires_at = $2 where old.expires_at <= $3",
        &id.0,
        now + life,
        now,
    );
    Ok(claimed.execute(&store.postgres.pool).await?.rows_affected() == 1)
}

pub async fn release(store: &Store, id: SecretHash) -> sqlx::Result<()> {
    let released = sqlx::query!("delete from form_results where id = $1", &id.0);
    released.execute(&store.postgres.pool).await.map(drop)
}

pub async fn save(
    store: &Store,
    id: SecretHash,
    content: &[u8],
    life: Duration,
) -> sqlx::Result<()> {
    let saved = sqlx::query!(
        "insert into form_results (id, content, expires_at) values ($1, $2, $3)
         on conflict (id) do update set content = $2, expires_at = $3",
        &id.0,
        content,
        store.clock.now() + life,
    );
    saved.execute(&store.postgres.pool).await.map(drop)
}

/// `None` unless something has been saved, and has not expired.
pub async fn load(store: &Store, id: SecretHash) -> sqlx::Result<Option<Vec<u8>>> {
    let found = sqlx::query_scalar!(
        "select content from form_results where id = $1 and expires_at > $2",
        &id.0,
        store.clock.now(),
    );
    Ok(found.fetch_optional(&store.postgres.pool).await?.flatten())
}

pub async fn forget_expired(store: &Store) -> sqlx::Result<()> {
    let deleted =
        sqlx::query!("delete from form_results where expires_at <= $1", store.clock.now());
    deleted.execute(&store.postgres.pool).await.map(drop)
}
