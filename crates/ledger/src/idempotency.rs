//! Bills a check with an idempotency key once, even if Redis has forgotten the key. A check is a
//! repeat if one with the same key and content was billed within its window.

use foldhash::HashMap;
use kontingent_domain::Time;
use sqlx::PgConnection;

use crate::KeyedCheck;

/// Stored for a check without a fingerprint. It matches every other fingerprint.
const ANY_FINGERPRINT: i64 = -1;

/// Drops the repeats among `checks`, and records and returns the rest, which are to be billed.
/// Their tenants must be locked.
pub(crate) async fn record_new_checks(
    connection: &mut PgConnection,
    mut checks: Vec<KeyedCheck>,
) -> sqlx::Result<Vec<KeyedCheck>> {
    if checks.is_empty() {
        return Ok(checks);
    }
    let tenant_and_key =
        |check: &KeyedCheck| (check.usage.account.tenant.0, check.key_hash.to_be_bytes().to_vec());
    let fingerprint = |check: &KeyedCheck| check.fingerprint.unwrap_or(ANY_FINGERPRINT);
    let (tenants, hashes): (Vec<_>, Vec<_>) = checks.iter().map(tenant_and_key).unzip();
    let known = sqlx::query!(
        "select tenant_id, key_hash, admitted_at, fingerprint from keyed_checks
         where (tenant_id, key_hash) in (select * from unnest($1::bigint[], $2::bytea[]))",
        &tenants,
        &hashes,
    );
    let mut billed = HashMap::<_, Vec<(Time, i64)>>::default();
    for row in known.fetch_all(&mut *connection).await? {
        billed
            .entry((row.tenant_id, row.key_hash))
            .or_default()
            .push((row.admitted_at, row.fingerprint));
    }
    checks.retain(|check| {
        let (others, own) = (billed.entry(tenant_and_key(check)).or_default(), fingerprint(check));
        let is_first = !others.iter().any(|&(at, other)| {
            (at.0 - check.usage.at.0).abs() < check.window.0
                && (other == own || other.min(own) == ANY_FINGERPRINT)
        });
        others.extend(is_first.then_some((check.usage.at, own)));
        is_first
    });

    let (tenants, hashes): (Vec<_>, Vec<_>) = checks.iter().map(tenant_and_key).unzip();
    sqlx::query!(
        "insert into keyed_checks (tenant_id, key_hash, admitted_at, fingerprint)
         select * from unnest($1::bigint[], $2::bytea[], $3::timestamptz[], $4::bigint[])",
        &tenants,
        &hashes,
        checks.iter().map(|check| check.usage.at).collect::<Vec<_>>() as _,
        &checks.iter().map(fingerprint).collect::<Vec<_>>(),
    )
    .execute(connection)
    .await?;
    Ok(checks)
}
