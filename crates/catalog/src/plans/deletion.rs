//! Deletes a plan that was never used.

use kontingent_domain::Name;
use kontingent_store::{Change, Edit, Error, Result};

/// Deletes all versions of a plan, unless a tenant was ever on it (statements refer to it then), or
/// another plan ends in it.
pub(crate) async fn delete(edit: &mut Edit, plan: &Name) -> Result<()> {
    let deleted = sqlx::query_scalar!(
        "delete from plan_versions where plan = $1 and not exists (
             select from plan_versions v
             where v.plan = $1 and exists (select from subscriptions where plan_version_id = v.id)
                 or v.plan <> $1 and split_part(v.definition #>> '{ends,then}', '@', 1) = $1
         )
         returning definition",
        &**plan
    );
    let deleted = deleted.fetch_all(&mut *edit.tx).await?;
    let in_use =
        || Error::Conflict("a tenant is or was on this plan, or another plan ends in it".into());
    edit.changes.push(Change::new("plan", plan, Some(deleted.last().ok_or_else(in_use)?), None));
    Ok(())
}
