//! One bill per idempotency key and window, even where Redis has forgotten the key.

use foldhash::HashMap;
use kontingent_domain::Time;
use sqlx::PgConnection;

use crate::KeyedCheck;

/// Records, and returns, the checks that are not billed yet. Their tenants must be locked.
pub(crate) async fn first_of_each(
    connection: &mut PgConnection,
    mut checks: Vec<KeyedCheck>,
) -> sqlx::Result<Vec<KeyedCheck>> {
    if checks.is_empty() {
        return Ok(checks);
    }
    let name =
        |check: &KeyedCheck| (check.usage.account.tenant.0, check.key_hash.to_be_bytes().to_vec());
    let (tenants, hashes): (Vec<_>, Vec<_>) = checks.iter().map(name).unzip();
    let known = sqlx::query!(
        "select tenant_id, key_hash, admitted_at from keyed_checks
         where (tenant_id, key_hash) in (select * from unnest($1::bigint[], $2::bytea[]))",
        &tenants,
        &hashes,
    );
    let mut billed = HashMap::<_, Vec<Time>>::default();
    for row in known.fetch_all(&mut *connection).await? {
        billed.entry((row.tenant_id, row.key_hash)).or_default().push(row.admitted_at);
    }
    checks.retain(|check| {
        let times = billed.entry(name(check)).or_default();
        let is_first = times.iter().all(|time| (time.0 - check.usage.at.0).abs() >= check.window.0);
        times.extend(is_first.then_some(check.usage.at));
        is_first
    });

    let (tenants, hashes): (Vec<_>, Vec<_>) = checks.iter().map(name).unzip();
    sqlx::query!(
        "insert into keyed_checks (tenant_id, key_hash, admitted_at)
         select * from unnest($1::bigint[], $2::bytea[], $3::timestamptz[])",
        &tenants,
        &hashes,
        checks.iter().map(|check| check.usage.at).collect::<Vec<_>>() as _,
    )
    .execute(connection)
    .await?;
    Ok(checks)
}
