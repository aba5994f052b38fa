use kontingent_domain::{Cause, Subscription};
use serde_json::json;

use super::{Context, Record, save};
use crate::{Catalog, Change, Edit, Permission, Result, TenantScope};

/// Ends the tenant's service, and erases all that the catalog knows of who it was. The ledger does
/// the same for its part, and then commits.
pub async fn erase(catalog: &Catalog, tenant: &TenantScope) -> Result<Edit> {
    let mut edit = tenant.edit(catalog, Permission::ManageTenants).await?;
    let before = Record::load(&mut *edit.tx, tenant.id).await?;
    let (versions, now) = (Context::load(&mut edit, [&before], []).await?.versions, edit.now);
    let mut after = Record {
        name: None,
        display_name: None,
        metadata: Default::default(),
        applied_plan: None,
        deleted_at: Some(now),
        ..before.clone()
    };
    if after.version(&versions, now).is_some() {
        after.timeline.add(
            Subscription::new(Cause::PlanChange, now, None),
            now,
            &after.calendars,
            &versions,
        );
    }
    after.timeline.cancel(|_| true, now, &after.calendars, &versions);
    save(&mut edit, &versions, &mut [(Some(before), after)]).await?;

    sqlx::query!(
        r#"with keys as (delete from keys where tenant_id = $1 returning id),
                uses as (delete from key_uses where key_id in (select id from keys)),
                grants as (delete from grants where tenant_id = $1),
                subscriptions as (update subscriptions set given_id = null, limits = '{}' where tenant_id = $1)
           update audit set name = $2, before = null, after = null where tenant_id = $1"#,
        tenant.id.0,
        tenant.public_id,
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.changes =
        vec![Change::new("tenant", &tenant.public_id, Some(&json!({})), None).of_tenant(tenant.id)];
    Ok(edit)
}
