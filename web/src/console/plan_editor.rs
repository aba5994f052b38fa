//! The plan editor, with an example bill and a preview of what the draft would have done to real usage.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_catalog::{Warning, entries, tenants};
use kontingent_domain::{
    Amount, Currency, Invalid, Limits, Mode, Money, Name, Operations, Plan, PlanRef,
    bill::Estimate, digest, price_list,
};
use kontingent_http::{Allowed, may};
use kontingent_store::Paging;

use super::{
    entry_forms::{self, USED_UP_CHEAPLY},
    impact::Preview,
    starting_points::{self, StartingPoint},
};
use crate::{
    PageResult, Result, consequences,
    forms::{Button, FieldType, Form, add_ons, features, limits, pricing},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

/// The example bill spreads its usage evenly over this many days.
const EXAMPLE_DAYS: i64 = 30;

#[derive(Template)]
#[template(path = "console/plan_editor.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    operations: &'a Operations,
    plans: &'a BTreeMap<Name, Plan>,
    preview: Option<Preview>,
    start: Option<StartingPoint>,
}

impl Editor<'_> {
    fn tiers(&self, charge: &str) -> Vec<String> {
        self.form.rows(&format!("{charge}tiers"))
    }

    fn billed_operations(&self) -> impl Iterator<Item = &Name> {
        self.operations.iter().filter(|(_, operation)| !operation.public).map(|(name, _)| name)
    }

    /// Identifies the draft, and the plan that it is compared with.
    fn draft_hash(&self) -> String {
        let draft = serde_json::json!(read_plan(self.form, self.operations).ok()).to_string();
        digest([draft.as_bytes(), self.form.get("compare").as_bytes()]).to_string()
    }

    /// Whether the page shows a preview that was made for another draft.
    fn has_outdated_preview(&self) -> bool {
        self.form.button() == Button::Refresh
            && !["", &self.draft_hash()].contains(&self.form.get("previewed"))
    }

    fn may_be_used_up_cheaply(&self) -> bool {
        read_plan(self.form, self.operations).is_ok_and(|plan| plan.may_be_used_up_cheaply())
    }

    fn example_bill(&self) -> Result<Option<(Currency, Estimate)>, Invalid> {
        let Some(pricing) = pricing::read(self.form)? else { return Ok(None) };
        pricing.check(self.operations)?;
        let mut days = Vec::new();
        let chosen = self.operations.get_key_value(self.form.get("example.operation"));
        if let Some((name, operation)) =
            chosen.or(self.operations.iter().find(|(_, operation)| !operation.public))
        {
            let count = self.form.optional("example.count", FieldType::Count)?.unwrap_or(0).max(0);
            let cost = self
                .form
                .optional(&format!("costs.{name}"), FieldType::Count)?
                .unwrap_or(operation.cost);
            // A charge on a stored amount bills one day's count, so all usage goes on one day.
            let is_stored = pricing.charges.values().any(|own| own.covers(name) && !own.is_spend());
            let day_count = if is_stored { 1 } else { EXAMPLE_DAYS };
            for day in 0..day_count {
                let count = count / day_count + i64::from(day < count % day_count);
                let amount = Amount::of_item(count * operation.requests, count, cost.max(0));
                days.push(
                    [(
                        name.clone(),
                        amount.ok_or_else(|| Invalid::new("the example is too large"))?,
                    )]
                    .into(),
                );
            }
        }
        let listed = price_list(self.operations);
        Ok(Some((
            pricing.currency,
            Estimate::new(&pricing, &days, &BTreeMap::new(), |operation| listed.get(operation))
                .map_err(|error| Invalid::new(error.to_string()))?,
        )))
    }
}

fn fill(form: &mut Form, plan: &Plan) {
    form.fill_rows("limits", &plan.limits);
    plan.pricing.iter().for_each(|own| pricing::fill(form, own));
    add_ons::fill(form, &plan.add_ons);
    features::fill(form, "features", &plan.features);
    form.set("includes", if plan.operations.is_some() { "listed" } else { "all" });
    form.set("example.count", "100,000");
    plan.operations.iter().flatten().take(1).for_each(|first| form.set("example.operation", first));
}

fn read_plan(form: &Form, operations: &Operations) -> Result<Plan, Invalid> {
    let none_ticked =
        || Invalid::at("operations", "tick at least one, or let the plan include all");
    let listed = (form.get("includes") == "listed")
        .then(|| form.optional("operations", FieldType::Names)?.ok_or_else(none_ticked));
    let ends = form
        .has_any("ends.")
        .then(|| form.read("ends.", &[("after", FieldType::Duration), ("then", FieldType::Text)]));
    let mut plan = Plan {
        operations: listed.transpose()?,
        costs: BTreeMap::new(),
        limits: limits::read_all(form)?,
        pricing: pricing::read(form)?,
        add_ons: add_ons::read(form)?,
        features: features::read(form, "features")?,
        ends: ends.transpose()?,
    };
    for name in operations.keys() {
        let cost = form
            .optional(&format!("costs.{name}"), FieldType::Count)?
            .filter(|_| plan.allows(name));
        plan.costs.extend(cost.map(|cost| (name.clone(), cost)));
    }
    plan.check(operations).map(|()| plan)
}

async fn editor(v: &Visitor, mut form: Form) -> PageResult {
    let (operations, plans) = (
        entries::all(v.store(), &v.actor).await?,
        entries::all::<Plan>(v.store(), &v.actor).await?,
    );
    let stored = plans.get(form.get("name")).map(|plan| plan.limits.clone()).unwrap_or_default();
    let button = form.button();
    let mut preview = None;
    let previewing = async {
        let skipped = match &button {
            Button::TryInShadow(row) => put_in_shadow(&mut form, row, &stored).map(|()| 0)?,
            Button::PreviewImpact(skipped) => *skipped,
            _ => return Result::<()>::Ok(()),
        };
        let draft = read_plan(&form, &operations)?;
        preview = Some(Preview::new(v, &form, &draft, &operations, &stored, skipped).await?);
        Ok(())
    };
    if let Err(failure) = previewing.await {
        form = form.with_error(failure)?;
    }
    pricing::add_starting_tiers(&mut form);
    let start = starting_points::named(form.get("from"))?;
    let page = Editor { v, form: &form, operations: &operations, plans: &plans, preview, start };
    v.editor_page("Plan", &form, page).await
}

/// Puts the limit in `row` in shadow mode. If it edits a stored limit, the stored one stays in
/// force, and the edited one runs beside it under a trial name.
fn put_in_shadow(form: &mut Form, row: &str, stored: &Limits) -> Result<(), Invalid> {
    form.set(format!("{row}mode"), "shadow");
    if let Some((name, limit)) = stored
        .get_key_value(form.get(&format!("{row}name")))
        .filter(|(_, limit)| limit.mode != Mode::Shadow)
    {
        let trial = name.on_trial().map_err(|invalid| invalid.within(row.trim_end_matches('.')))?;
        if let Some(earlier) = form
            .rows("limits")
            .into_iter()
            .find(|other| form.get(&format!("{other}name")) == &*trial)
        {
            form.remove_prefixed(&earlier);
        }
        form.set(format!("{row}name"), trial);
        let old = form.add_row("limits", "name");
        form.set(format!("{old}name"), name);
        form.fill(&old, limit);
    }
    Ok(())
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> PageResult {
    if let Some(start) = starting_points::named(v.query.get("from"))? {
        let mut form = Form::default();
        form.set("name", &start.plan_name);
        form.set("from", v.query.get("from"));
        fill(&mut form, &start.plan);
        return editor(&v, form).await;
    }
    let blank = Form::parse(b"limits.0.name=monthly&limits.0.period=month&example.count=100,000");
    editor(&v, v.draft_or(blank).await?).await
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    let entry = entries::get::<Plan>(v.store(), &v.actor, &name).await?;
    let mut form = entry_forms::form_of(&entry);
    fill(&mut form, &entry.definition);
    form.set("compare", name);
    editor(&v, v.draft_or(form).await?).await
}

pub async fn submit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    mut form: Form,
) -> PageResult {
    if form.button() == Button::AddOperations
        && let Some(start) = starting_points::named(form.get("from"))?
    {
        start.add_operations(&v).await?;
    }
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, form).await;
    }
    match save(&v, &form).await {
        Err(failure) => editor(&v, form.with_error(failure)?).await,
        page => page,
    }
}

async fn save(v: &Visitor, form: &Form) -> PageResult {
    let name = entry_forms::name(form)?;
    let plan = read_plan(form, &entries::all(v.store(), &v.actor).await?)?;
    if !form.is_confirmed() {
        let question = question(v, form, &name, &plan).await?;
        if question.has_points() {
            return v.ask(form, question).await;
        }
    }
    let notice = match entry_forms::save(v, form, plan).await?.version.unwrap_or(1) {
        1 => "Saved as version 1.".into(),
        version => format!(
            "Saved as version {version}. New tenants get it, and the others keep theirs until you move them."
        ),
    };
    v.redirect_with_notice(&notice, &format!("/plans/{name}")).await
}

async fn question(v: &Visitor, form: &Form, name: &Name, plan: &Plan) -> Result<Question> {
    let mut proposed = entry_forms::propose(v, form, plan.clone()).await?;
    // The field `warned` means that the editor has shown this warning already.
    proposed.warnings.retain(|warning| {
        !(matches!(warning, Warning::UsedUpCheaply { .. }) && form.is_true("warned"))
    });
    let question =
        Question::new(format!("Save the plan {name}?")).with_warnings(&proposed.warnings);
    let Some(before) = proposed.before.filter(|before| before.pricing != plan.pricing) else {
        return Ok(question);
    };
    // A trial that ends in this plan leads to whichever version is the latest.
    let latest = PlanRef { name: name.clone(), version: None };
    let plans = entries::all::<Plan>(v.store(), &v.actor).await?;
    let follows_trial = plans
        .values()
        .any(|other| other.ends.as_ref().is_some_and(|ends| ends.then.as_ref() == Some(&latest)));
    let moving = tenants::Filter { moving_to: Some(latest), ..Default::default() };
    if !follows_trial
        || tenants::list_records(v.store(), &v.actor, &moving, &Paging::default())
            .await?
            .items
            .is_empty()
    {
        return Ok(question);
    }
    Ok(question.list(
        format!("Tenants whose trial is running, and ends in {name}, will get the new prices."),
        consequences::price_changes(before.pricing.as_ref(), plan.pricing.as_ref()),
    ))
}
