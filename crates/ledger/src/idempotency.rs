//! Bills a check with an idempotency key once, even if Redis has forgotten the key. A check is a
//! repeat if one with the same key and content was billed within its window.

use foldhash::HashMap;
use kontingent_domain::{Time, digest};
use sqlx::PgConnection;

use crate::{KeyedCheck, Source, Usage, lines::Lines, usage_events::UsageEvent};

/// Stored for a check without a fingerprint. It matches every other fingerprint.
const ANY_FINGERPRINT: i64 = -1;

/// Records those of `checks` that are no repeats, and adds them to `lines`. Returns, for each check,
/// when the one that is billed for it was admitted. Their tenants must be locked.
pub(crate) async fn bill_once(
    connection: &mut PgConnection,
    checks: &[KeyedCheck],
    lines: &mut Lines,
) -> sqlx::Result<Vec<Time>> {
    if checks.is_empty() {
        return Ok(Vec::new());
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
    let (mut new, mut billed_at) = (Vec::new(), Vec::new());
    for check in checks {
        let (others, own) = (billed.entry(tenant_and_key(check)).or_default(), fingerprint(check));
        let repeated = others.iter().filter(|&&(at, other)| {
            (at.0 - check.usage.at.0).abs() < check.window.0
                && (other == own || other.min(own) == ANY_FINGERPRINT)
        });
        let first_at = repeated.map(|&(at, _)| at).min();
        if first_at.is_none() {
            others.push((check.usage.at, own));
            lines.add(Source::Checked, &check.usage);
            new.push(check);
        }
        billed_at.push(first_at.unwrap_or(check.usage.at));
    }

    let (tenants, hashes): (Vec<_>, Vec<_>) = new.iter().copied().map(tenant_and_key).unzip();
    sqlx::query!(
        "insert into keyed_checks (tenant_id, key_hash, admitted_at, fingerprint)
         select * from unnest($1::bigint[], $2::bytea[], $3::timestamptz[], $4::bigint[])",
        &tenants,
        &hashes,
        new.iter().map(|check| check.usage.at).collect::<Vec<_>>() as _,
        &new.iter().copied().map(fingerprint).collect::<Vec<_>>(),
    )
    .execute(connection)
    .await?;
    Ok(billed_at)
}

/// The refund that gives back each of `checks`. Its id names the check that was billed, so all
/// repeats of that one share it. A check whose segment has not been posted yet is billed here, and
/// is a repeat when the segment arrives.
pub(crate) async fn refunds(
    connection: &mut PgConnection,
    checks: Vec<KeyedCheck>,
    lines: &mut Lines,
) -> sqlx::Result<Vec<UsageEvent>> {
    let billed_at = bill_once(connection, &checks, lines).await?;
    let refunds = checks.into_iter().zip(billed_at).map(|(check, at)| {
        let id = digest([
            &check.key_hash.to_le_bytes()[..],
            &check.fingerprint.unwrap_or(ANY_FINGERPRINT).to_le_bytes()[..],
            &at.0.to_le_bytes()[..],
        ]);
        UsageEvent::giving_back(id, Usage { at, ..check.usage })
    });
    Ok(refunds.collect())
}
