//! The list of plans, and a plan's page with its versions and their tenants.

use askama::Template;
use kontingent_catalog::{
    entries::{self, Named, Precondition},
    plans::{self, Lineage, Version},
};
use kontingent_domain::{Limit, Mode, Name, Plan};
use kontingent_http::{Allowed, may};
use kontingent_ledger::refusals::{self, RefusalTotal, Selection};
use kontingent_store::{Page, differences};

use crate::{
    PageResult, Result,
    forms::Form,
    humanize, links,
    question::Question,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/plans.html")]
struct List<'a> {
    v: &'a Visitor,
    /// Each with how many tenants are on it.
    page: Page<(Named<Plan>, i64)>,
}

#[derive(Template)]
#[template(path = "console/plan.html")]
struct Detail<'a> {
    v: &'a Visitor,
    form: &'a Form,
    name: &'a Name,
    /// Newest first.
    versions: &'a [Version],
    limits: Vec<LimitInUse<'a>>,
    refusals: Vec<RefusalTotal>,
}

/// One definition of a limit, which one or more of the plan's versions have.
struct LimitInUse<'a> {
    name: &'a Name,
    limit: &'a Limit,
    /// The newest version that has it.
    version: i32,
    tenants: i64,
    is_for_new_tenants: bool,
    /// Whether an earlier version had another definition of the limit, or none.
    can_be_rolled_back: bool,
}

impl LimitInUse<'_> {
    /// How a form names it, such as `daily@3`.
    fn reference(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    fn is_on_trial(&self) -> bool {
        self.limit.mode == Mode::Shadow
    }
}

/// The limits of the latest version, and of those that a tenant is or will be on.
fn limits_in_use(versions: &[Version]) -> Vec<LimitInUse<'_>> {
    let (mut all, lineage) = (Vec::<LimitInUse>::new(), Lineage::of(versions));
    for (position, version) in versions.iter().enumerate() {
        if position > 0 && version.tenant_count + version.pending_count == 0 {
            continue;
        }
        for (name, limit) in &version.definition.limits {
            let earlier =
                lineage.ancestors(version.version).filter_map(|own| numbered(versions, own));
            let can_be_rolled_back =
                limit.predecessor(name, earlier.map(|own| &own.definition.limits)).is_some();
            match all.iter_mut().find(|known| (known.name, known.limit) == (name, limit)) {
                Some(known) => {
                    known.tenants += version.tenant_count;
                    known.can_be_rolled_back |= can_be_rolled_back;
                }
                None => all.push(LimitInUse {
                    name,
                    limit,
                    version: version.version,
                    tenants: version.tenant_count,
                    is_for_new_tenants: position == 0,
                    can_be_rolled_back,
                }),
            }
        }
    }
    all.sort_by_key(|known| known.name);
    all
}

/// `versions` are newest first.
fn numbered(versions: &[Version], number: i32) -> Option<&Version> {
    versions.binary_search_by(|own| number.cmp(&own.version)).ok().map(|at| &versions[at])
}

impl Detail<'_> {
    fn changes(&self, after: &Version) -> Vec<String> {
        let describe = |version: &Version| {
            let mut description = plans::describe(&version.definition, &version.operation_costs);
            description["prices"] = kontingent_store::json(&version.operation_prices);
            description
        };
        let before = numbered(self.versions, after.copy_of.unwrap_or(after.version - 1));
        before.map(|before| differences(&describe(before), &describe(after))).unwrap_or_default()
    }

    fn tenant_count(&self) -> i64 {
        self.versions.iter().map(|version| version.tenant_count).sum()
    }

    /// Such as "3 of 12 tenants, and new ones".
    fn audience(&self, limit: &LimitInUse) -> String {
        let all = humanize::plural(self.tenant_count(), "tenant");
        let new = if limit.is_for_new_tenants { ", and new ones" } else { "" };
        format!("{} of {all}{new}", humanize::number(limit.tenants))
    }

    /// Only what the limit has refused as it is defined now, and on this plan.
    fn refusal_summary(&self, limit: &LimitInUse) -> String {
        let fingerprint = limit.limit.fingerprint();
        let own = self
            .refusals
            .iter()
            .filter(|total| total.limit == **limit.name && total.fingerprint == fingerprint);
        let (checks, tenants) =
            own.fold((0, 0), |(checks, tenants), total| (checks + total.checks, tenants + 1));
        let verb = if limit.is_on_trial() { "Would have refused" } else { "Refused" };
        match checks {
            0 => format!("{verb} nothing yet"),
            _ => format!(
                "{verb} {} of {}",
                humanize::plural(checks, "check"),
                humanize::plural(tenants, "tenant")
            ),
        }
    }

    fn refusals_link(&self, limit: &LimitInUse) -> String {
        let definition = limit.limit.fingerprint().to_string();
        links::with_query(
            "/refusals",
            &[
                ("plan", self.name),
                ("limit", limit.name),
                ("definition", &definition),
                ("days", "7"),
            ],
        )
    }

    /// Each limit's reference, with a label.
    fn limit_choices(&self) -> Vec<(String, String)> {
        let label = |own: &LimitInUse| format!("{}, as in version {}", own.name, own.version);
        self.limits.iter().map(|own| (own.reference(), label(own))).collect()
    }
}

/// Newest first.
pub(super) async fn versions(v: &Visitor, name: &Name) -> Result<Vec<Version>> {
    let versions =
        Page::all(async |paging| plans::list_versions(v.store(), &v.actor, name, &paging).await)
            .await?;
    Ok(versions.into_iter().rev().collect())
}

pub async fn list(v: Visitor) -> PageResult {
    let Page { items, next } =
        entries::list::<Plan>(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    let mut page = Page { items: Vec::new(), next };
    for plan in items {
        let tenants =
            versions(&v, &plan.name).await?.iter().map(|version| version.tenant_count).sum();
        page.items.push((plan, tenants));
    }
    v.page("Plans", List { v: &v, page })
}

pub(super) async fn page(v: &Visitor, name: &Name, form: &Form) -> PageResult {
    let selection = Selection { plan: Some(name), by_definition: true, ..Selection::default() };
    let refusals = refusals::totals(v.store(), &v.actor, selection, v.last_seven_days()).await?;
    let versions = &versions(v, name).await?;
    v.form_page(
        name,
        form,
        Detail { v, form, name, versions, limits: limits_in_use(versions), refusals },
    )
}

pub async fn show(v: Visitor, LastParam(name): LastParam<Name>) -> PageResult {
    page(&v, &name, &v.draft_or(Form::default()).await?).await
}

pub async fn delete(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let question = Question::new(format!("Delete the plan {name}?"));
        return v
            .ask(&form, question.say("All of its versions go with it. This cannot be undone."))
            .await;
    }
    match entries::delete::<Plan>(v.store(), &v.actor, &name, Precondition::Unconditional).await {
        Ok(()) => v.redirect_with_notice("The plan is deleted.", "/plans").await,
        Err(error) => page(&v, &name, &form.with_error(error)?).await,
    }
}
