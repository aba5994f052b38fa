//! Changes a plan's limits for its tenants, and nobody's prices.
//!
//! A version holds limits, costs and prices together, and tenants may be on several. So each version
//! in use gets a copy that differs only in its limits, and its tenants move to that. New tenants get
//! a plan's highest version, so the copy of the latest is stored last.

use std::collections::{BTreeMap, BTreeSet};

use kontingent_domain::{
    AddOn, Cause, Invalid, Limits, Name, Plan, PlanVersion, RolloutStep, Subscription, Versions,
    check_limits, listing, spend::check_enforceable,
};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Edit, Result, Store};

use super::{
    Lineage,
    insert::insert_version,
    load::{load_all_of, unknown_plan},
};
use crate::tenants::{ChangeContext, TenantRecord, save};

#[derive(Clone)]
pub struct Rollout {
    pub step: RolloutStep,
    /// `None` for all of the plan's tenants, and those who join it later.
    pub tenants: Option<BTreeSet<Name>>,
}

/// Tenants whose limits change in the same way. Limits that they replace with their own are left out.
#[derive(Default)]
pub struct Cohort {
    pub before: Limits,
    pub after: Limits,
    pub tenants: Vec<TenantRecord>,
    /// Those for whom the change comes with a pending plan change.
    pub later: Vec<String>,
    /// Whether tenants who join later are among them.
    pub has_new_tenants: bool,
}

/// A version, and the limits that its copy has.
type Wanted = (i32, Limits);

/// Changes all the tenants, or none. Returns how they are changed.
pub async fn roll_out(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    rollout: Rollout,
) -> Result<Vec<Cohort>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let mut work = Work::new(&mut edit, plan, rollout).await?;
    let ids = work.store_versions(&mut edit).await?;
    work.move_tenants(&mut edit, &ids).await?;
    edit.commit().await?;
    Ok(work.cohorts)
}

pub async fn propose_rollout(
    store: &Store,
    actor: &Actor,
    plan: &Name,
    rollout: Rollout,
) -> Result<Vec<Cohort>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let work = Work::new(&mut edit, plan, rollout).await?;
    edit.tx.rollback().await?;
    Ok(work.cohorts)
}

struct Work {
    context: ChangeContext,
    /// The latest version as it is to be, which may be as it is.
    latest: PlanVersion,
    copies: Vec<Wanted>,
    /// Each tenant, with the position in `copies` for each version that it is or will be on.
    tenants: Vec<(TenantRecord, BTreeMap<i32, usize>)>,
    cohorts: Vec<Cohort>,
}

impl Work {
    async fn new(edit: &mut Edit, plan: &Name, Rollout { step, tenants }: Rollout) -> Result<Self> {
        let whole_plan = tenants.is_none().then(|| plan.clone());
        let mut not_on_plan = tenants.unwrap_or_default();
        let records =
            TenantRecord::load_all(&mut edit.tx, &not_on_plan, whole_plan.as_slice()).await?;
        let mut context = ChangeContext::load(edit, &records, []).await?;
        load_all_of(&mut edit.tx, &mut context.versions, plan).await?;
        let lineage = Lineage::load(edit, plan).await?;
        let (versions, now) = (&context.versions, context.now);
        let by_number: BTreeMap<_, _> = versions.of(plan).map(|own| (own.version, own)).collect();
        // `past` is newest first. The versions that led to its oldest came before all of them.
        let apply = |past: &[&PlanVersion]| {
            let ancestors = past.last().into_iter().flat_map(|own| lineage.ancestors(own.version));
            let ancestors = ancestors.filter_map(|number| by_number.get(&number));
            let earlier = past[1..].iter().copied().chain(ancestors.copied());
            step.apply(&past[0].definition.limits, earlier.map(|own| &own.definition.limits))
        };
        let of_plan = |terms: &Subscription| {
            versions.get(terms.plan_version_id).filter(|version| version.plan == *plan)
        };

        let mut latest = versions.latest(plan).ok_or_else(|| unknown_plan(plan))?.clone();
        let (mut copies, mut tenants, mut cohorts) = (Vec::<Wanted>::new(), Vec::new(), Vec::new());
        if whole_plan.is_some() {
            let after = apply(&[&latest])?;
            if after != latest.definition.limits {
                cohort(&mut cohorts, &latest.definition.limits, &after).has_new_tenants = true;
                latest.definition.limits = after;
            }
        }
        for record in records {
            edit.keep_alive().await?;
            let current = record.timeline.begun(now).len() - 1;
            let mut own_copies = BTreeMap::new();
            for (position, terms) in record.timeline.iter().enumerate().skip(current) {
                let Some(version) = of_plan(terms) else { continue };
                not_on_plan.remove(record.label());
                // A limit of the tenant's own would replace the one on trial anyway.
                if matches!(&step, RolloutStep::Try { name, .. } if terms.limits.contains_key(name))
                {
                    continue;
                }
                // A pending change has its version's past, and not the tenant's.
                let since = if position == current { 0 } else { position };
                let past = record.timeline[since..=position].iter().rev().map_while(of_plan);
                let after = apply(&past.collect::<Vec<_>>())?;
                if after == version.definition.limits || own_copies.contains_key(&version.id) {
                    continue;
                }
                let [felt_before, felt_after] = [&version.definition.limits, &after].map(|all| {
                    let mut felt = all.clone();
                    felt.retain(|name, _| !terms.limits.contains_key(name));
                    felt
                });
                if own_copies.is_empty() && felt_before != felt_after {
                    let cohort = cohort(&mut cohorts, &felt_before, &felt_after);
                    match position == current {
                        true => cohort.tenants.push(record.clone()),
                        false => cohort.later.push(record.label().into()),
                    }
                }
                let wanted = (version.id, after);
                let known = copies.iter().position(|copy| *copy == wanted);
                own_copies.insert(version.id, known.unwrap_or(copies.len()));
                copies.extend(known.is_none().then_some(wanted));
            }
            tenants.push((record, own_copies));
        }
        if !not_on_plan.is_empty() {
            let reason = format!("these are not on the plan {plan}: {}", listing(not_on_plan));
            return Err(Invalid::at("tenants", reason).into());
        }
        for (id, limits) in copies.iter().chain([&(latest.id, latest.definition.limits.clone())]) {
            let Some(version) = versions.get(Some(*id)) else { continue };
            let pricing = version.definition.pricing.as_ref();
            check_limits(limits, &context.operations)
                .map_err(|invalid| invalid.within("limits"))?;
            AddOn::check_all(&version.definition.add_ons, limits, pricing).map_err(|invalid| {
                let original = version.reference();
                Invalid::new(format!("this would break an add-on of {original}: {invalid}"))
            })?;
            check_enforceable(pricing, limits, || versions.price_list(version))?;
        }
        Ok(Self { context, latest, copies, tenants, cohorts })
    }

    /// Returns the id of each of `copies`. A version that has the right content already is used again.
    async fn store_versions(&mut self, edit: &mut Edit) -> sqlx::Result<Vec<i32>> {
        let (versions, latest) = (&mut self.context.versions, &self.latest);
        let copy = |(id, limits): &Wanted| {
            let original = versions.get(Some(*id))?.clone();
            let definition = Plan { limits: limits.clone(), ..original.definition };
            Some(PlanVersion { definition, ..original })
        };
        let copies: Vec<_> = self.copies.iter().filter_map(copy).collect();
        for copy in copies.iter().filter(|copy| !has_same_content(copy, latest)) {
            if find(versions, copy).is_none() {
                insert_copy(edit, versions, copy.clone()).await?;
            }
        }
        if versions.latest(&latest.plan).is_none_or(|highest| !has_same_content(highest, latest)) {
            insert_copy(edit, versions, latest.clone()).await?;
        }
        Ok(copies.iter().filter_map(|copy| find(versions, copy)).collect())
    }

    async fn move_tenants(&mut self, edit: &mut Edit, ids: &[i32]) -> Result<()> {
        let (context, mut changed) = (&self.context, Vec::new());
        for (before, own_copies) in self.tenants.drain(..) {
            edit.keep_alive().await?;
            let (mut after, now) = (before.clone(), context.now);
            let instead = |id| own_copies.get(&id).map_or(id, |position| ids[*position]);
            after.timeline.redirect_pending(now, instead);
            let current = before.timeline.current(now).plan_version_id;
            if current.map(instead) == current {
                after.timeline.reschedule_pending(now, &after.calendars, &context.versions);
            } else {
                after
                    .subscribe(Subscription::new(Cause::Limits, now, current.map(instead)), context)
                    .map_err(|invalid| invalid.within(before.label()).within("tenants"))?;
            }
            changed.push((Some(before), after));
        }
        save(edit, &context.versions, &mut changed).await
    }
}

/// `copy` still has its original's number.
async fn insert_copy(
    edit: &mut Edit,
    versions: &mut Versions,
    copy: PlanVersion,
) -> sqlx::Result<()> {
    let PlanVersion { plan, version, definition, costs, prices, .. } = copy;
    insert_version(edit, versions, &plan, definition, costs, prices, Some(version)).await
}

fn cohort<'a>(all: &'a mut Vec<Cohort>, before: &Limits, after: &Limits) -> &'a mut Cohort {
    let known = all.iter().position(|cohort| (&cohort.before, &cohort.after) == (before, after));
    let position = known.unwrap_or_else(|| {
        let (before, after) = (before.clone(), after.clone());
        all.push(Cohort { before, after, ..Cohort::default() });
        all.len() - 1
    });
    &mut all[position]
}

fn has_same_content(a: &PlanVersion, b: &PlanVersion) -> bool {
    (&a.definition, &a.costs, &a.prices) == (&b.definition, &b.costs, &b.prices)
}

/// The id of the newest version with the same content.
fn find(versions: &Versions, wanted: &PlanVersion) -> Option<i32> {
    versions.of(&wanted.plan).rfind(|known| has_same_content(known, wanted)).map(|known| known.id)
}
