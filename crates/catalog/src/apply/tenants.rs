use std::collections::BTreeMap;

use kontingent_domain::{Invalid, Name, TenantChange};
use kontingent_store::{Edit, Result};

use crate::{
    plans,
    tenants::{AppliedPlan, Context, TenantRecord, save},
};

/// Changes the given tenants, and moves those on the `migrating` plans to the latest version. Those
/// on their way to a `followed` plan will meet its latest version too.
pub(super) async fn apply(
    edit: &mut Edit,
    mut given: BTreeMap<Name, TenantChange>,
    migrating: &[Name],
    followed: &[Name],
    context: &mut Context,
) -> Result<()> {
    let stored =
        TenantRecord::load_all(&mut edit.tx, given.keys(), &[migrating, followed].concat()).await?;
    let named: Vec<_> =
        given.values().filter_map(|change| change.plan.as_ref()?.as_ref()).collect();
    plans::complete(&mut edit.tx, &mut context.versions, &stored, named).await?;
    let mut stored: BTreeMap<_, _> =
        stored.into_iter().filter_map(|record| Some((record.name.clone()?, record))).collect();
    for name in stored.keys() {
        given.entry(name.clone()).or_default();
    }
    let mut tenants = Vec::new();
    for (name, change) in given {
        edit.keep_alive().await?;
        let before = stored.remove(&name);
        let after = revise(&name, before.clone(), change, migrating, context);
        tenants.push((before, after.map_err(|invalid| invalid.within(&name).within("tenants"))?));
    }
    Ok(save(edit, &context.versions, &mut tenants).await?)
}

fn revise(
    name: &Name,
    stored: Option<TenantRecord>,
    mut change: TenantChange,
    migrating: &[Name],
    context: &Context,
) -> Result<TenantRecord, Invalid> {
    let (versions, now, plan) = (&context.versions, context.now, change.plan.clone());
    let Some(mut record) = stored else {
        return Ok(TenantRecord {
            applied_plan: plan.map(|plan| AppliedPlan { plan }),
            ..TenantRecord::new(name.clone(), change, context)?
        });
    };
    // The same file again must not undo a move that was made in another way.
    change.plan.take_if(|plan| record.was_applied(plan.as_ref()));
    let pin = |record: &TenantRecord| {
        record
            .version(versions, now)
            .map(|on| on.reference())
            .filter(|on| record.was_applied(Some(on)))
    };
    // Without its pin, it goes to the latest version.
    if let (Some(Some(plan)), Some(_)) = (&mut change.plan, pin(&record)) {
        plan.version = context.resolve(Some(plan))?.map(|version| version.version);
    }
    record.timeline.reschedule_pending(now, &record.calendars, versions);
    record.change(change, context)?;
    if let Some(plan) = plan {
        record.applied_plan = Some(AppliedPlan { plan });
    }
    let on = record
        .version(versions, now)
        .filter(|on| migrating.contains(&on.plan) && pin(&record).is_none());
    if let Some(latest) = on.and_then(|on| versions.latest(&on.plan)) {
        let is_on_its_way =
            record.timeline.pending(now).iter().any(|next| next.plan_version_id == Some(latest.id));
        if !is_on_its_way {
            record.migrate(latest, now, context)?;
        }
    }
    Ok(record)
}
