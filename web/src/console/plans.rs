//! The list of plans, and a plan's page with its versions and their tenants.

use askama::Template;
use kontingent_catalog::{
    entries::{self, Named, Precondition},
    plans::{self, Version},
};
use kontingent_domain::{Mode, Name, Plan};
use kontingent_http::{Allowed, may};
use kontingent_ledger::refusals::{self, RefusalTotal};
use kontingent_store::{Page, differences};

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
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
    refusals: Vec<RefusalTotal>,
}

impl Detail<'_> {
    fn changes(&self, after: &Version) -> Vec<String> {
        let describe =
            |version: &Version| plans::describe(&version.definition, &version.operation_costs);
        let before = self.versions.iter().find(|other| other.version < after.version);
        before.map(|before| differences(&describe(before), &describe(after))).unwrap_or_default()
    }

    fn refusal_summary(&self, limit: &str, mode: Mode) -> String {
        let total = self
            .refusals
            .iter()
            .find(|total| total.limit == limit && total.shadow == (mode == Mode::Shadow));
        let verb = if mode == Mode::Shadow { "Would have refused" } else { "Refused" };
        total.map_or(format!("{verb} nothing"), |total| {
            format!(
                "{verb} {} of {}",
                humanize::plural(total.checks, "check"),
                humanize::plural(total.tenants, "tenant")
            )
        })
    }
}

async fn versions(v: &Visitor, name: &Name) -> Result<Vec<Version>> {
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

async fn page(v: &Visitor, name: &Name, form: &Form) -> PageResult {
    let refusals =
        refusals::totals(v.store(), &v.actor, None, Some(name), v.last_seven_days()).await?;
    v.form_page(name, form, Detail { v, form, name, versions: &versions(v, name).await?, refusals })
}

pub async fn show(v: Visitor, LastParam(name): LastParam<Name>) -> PageResult {
    page(&v, &name, &Form::default()).await
}

pub async fn migrate(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    let back = format!("/plans/{name}");
    let question = format!("Move every tenant of {name} to version {}?", form.get("version"));
    if form.get("tenants").is_empty() {
        v.confirm(
            &form,
            &question,
            "Its limits, costs and prices then apply to all of them.",
            &back,
        )?;
    }
    let moved: Result<_> = async {
        let migration = form.read(
            "",
            &[
                ("version", FieldType::Count),
                ("tenants", FieldType::Names),
                ("at", FieldType::Text),
            ],
        )?;
        Ok(plans::migrate(v.store(), &v.actor, &name, migration).await?)
    }
    .await;
    match moved {
        Ok(moved) => {
            v.redirect_with_notice(
                &format!(
                    "Moving to version {}: {}.",
                    moved.version,
                    humanize::plural(moved.moved, "tenant")
                ),
                &back,
            )
            .await
        }
        Err(failure) => page(&v, &name, &form.with_error(failure)?).await,
    }
}

pub async fn enforce(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    let (limit, back): (Name, _) =
        (form.required("limit", FieldType::Text)?, format!("/plans/{name}"));
    let consequence = "The tenants who have it in shadow move to the latest version, in which it then refuses, in place of any limit that it is the trial of. You can move them back.";
    v.confirm(&form, &format!("Enforce {limit}?"), consequence, &back)?;
    let moved = plans::enforce_shadow_limit(v.store(), &v.actor, &name, &limit).await?;
    v.redirect_with_notice(
        &format!("The limit is enforced for {}.", humanize::plural(moved, "tenant")),
        &back,
    )
    .await
}

pub async fn delete(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    v.confirm(
        &form,
        &format!("Delete the plan {name}?"),
        "All of its versions go with it.",
        &format!("/plans/{name}"),
    )?;
    match entries::delete::<Plan>(v.store(), &v.actor, &name, Precondition::Unconditional).await {
        Ok(()) => v.redirect_with_notice("The plan is deleted.", "/plans").await,
        Err(error) => page(&v, &name, &form.with_error(error)?).await,
    }
}
