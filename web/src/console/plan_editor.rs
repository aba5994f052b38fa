//! The plan editor, with an example bill and a preview of what the draft would have done to real usage.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_billing::impact::{self, Impact};
use kontingent_catalog::{entries, plans::SHADOW_SUFFIX};
use kontingent_domain::{
    Amount, Currency, Invalid, Limits, Mode, Money, Name, Operations, Plan, Rule, bill::Estimate,
};
use kontingent_http::{Allowed, may};

use super::entry_forms;
use crate::{
    PageResult, Result,
    forms::{Button, FieldType, Form, limits, pricing},
    humanize,
    visitor::{LastParam, Visitor},
};

const MAX_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "console/plan_editor.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    operations: &'a Operations,
    plans: &'a BTreeMap<Name, Plan>,
    preview: Option<Preview>,
}

#[derive(Template)]
#[template(path = "console/impact.html")]
struct Preview {
    plan: Name,
    tenants: usize,
    /// The tenants that the draft would have affected. Those it would have refused come first.
    affected: Vec<Impact>,
    /// The sum of all bills, under the current plan and under the draft.
    sums: BTreeMap<Currency, [Money; 2]>,
    /// The row prefix and name of each new or changed limit whose effect the ledger cannot show.
    unpredictable_limits: Vec<(String, Name)>,
}

impl askama::filters::HtmlSafe for Preview {}

impl Editor<'_> {
    fn tiers(&self, charge: &str) -> Vec<String> {
        self.form.rows(&format!("{charge}tiers"))
    }

    fn billed_operations(&self) -> impl Iterator<Item = &Name> {
        self.operations.iter().filter(|(_, operation)| !operation.public).map(|(name, _)| name)
    }

    fn may_be_used_up_cheaply(&self) -> bool {
        read_plan(self.form, self.operations).is_ok_and(|plan| plan.may_be_used_up_cheaply())
    }

    fn example_bill(&self) -> Result<Option<(Currency, Estimate)>, Invalid> {
        let Some(pricing) = pricing::read(self.form)? else { return Ok(None) };
        pricing.check(self.operations)?;
        let mut usage = BTreeMap::new();
        let chosen = self.operations.get_key_value(self.form.get("example.operation"));
        if let Some((name, operation)) =
            chosen.or(self.operations.iter().find(|(_, operation)| !operation.public))
        {
            let count = self.form.optional("example.count", FieldType::Count)?.unwrap_or(0).max(0);
            let cost = self
                .form
                .optional(&format!("costs.{name}"), FieldType::Count)?
                .unwrap_or(operation.cost);
            let amount = Amount::of_item(count * operation.requests, count, cost.max(0));
            usage.insert(
                name.clone(),
                amount.ok_or_else(|| Invalid::new("the example is too large"))?,
            );
        }
        Ok(Some((
            pricing.currency,
            Estimate::new(&pricing, &usage).map_err(|error| Invalid::new(error.to_string()))?,
        )))
    }
}

/// The bill under the current plan, and under the draft.
fn bills(impact: &Impact) -> [Option<(Currency, Money)>; 2] {
    [impact.before, impact.after]
}

fn read_plan(form: &Form, operations: &Operations) -> Result<Plan, Invalid> {
    let listed = (form.get("includes") == "listed")
        .then(|| form.optional("operations", FieldType::Names))
        .transpose()?;
    let ends = (!form.get("ends.after").is_empty())
        .then(|| form.read("ends.", &[("after", FieldType::Duration), ("then", FieldType::Text)]));
    let mut plan = Plan {
        operations: listed.map(Option::unwrap_or_default),
        costs: BTreeMap::new(),
        limits: limits::read_all(form)?,
        pricing: pricing::read(form)?,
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
    if let Button::TryInShadow(row) = &button {
        put_in_shadow(&mut form, row, &stored);
    }
    pricing::add_starting_tiers(&mut form);
    let mut preview = None;
    if form.error.is_none() && matches!(button, Button::PreviewImpact | Button::TryInShadow(_)) {
        match preview_impact(v, &form, &operations, &stored).await {
            Ok(impact) => preview = Some(impact),
            Err(failure) => form = form.with_error(failure)?,
        }
    }
    v.form_page(
        "Plan",
        &form,
        Editor { v, form: &form, operations: &operations, plans: &plans, preview },
    )
}

/// Puts the limit in `row` in shadow mode. If it edits a stored limit, the stored one stays in
/// force, and the edited one runs beside it under a trial name.
fn put_in_shadow(form: &mut Form, row: &str, stored: &Limits) {
    form.set(format!("{row}mode"), "shadow");
    if let Some((name, limit)) = stored
        .get_key_value(form.get(&format!("{row}name")))
        .filter(|(_, limit)| limit.mode != Mode::Shadow)
    {
        let trial = format!("{name}{SHADOW_SUFFIX}");
        if let Some(earlier) =
            form.rows("limits").into_iter().find(|other| form.get(&format!("{other}name")) == trial)
        {
            form.remove_prefixed(&earlier);
        }
        form.set(format!("{row}name"), trial);
        let old = form.add_row("limits", "name");
        form.set(format!("{old}name"), name);
        form.fill(&old, limit);
    }
}

async fn preview_impact(
    v: &Visitor,
    form: &Form,
    operations: &Operations,
    stored: &Limits,
) -> Result<Preview> {
    let (draft, plan): (_, Name) =
        (read_plan(form, operations)?, form.required("compare", FieldType::Text)?);
    let mut affected = impact::preview(v.store(), &v.actor, &plan, &draft, operations).await?;
    let (tenants, mut sums) = (affected.len(), BTreeMap::<_, [Money; 2]>::new());
    for (side, bill) in affected.iter().flat_map(|impact| bills(impact).into_iter().enumerate()) {
        if let Some((currency, amount)) = bill {
            let sum = &mut sums.entry(currency).or_default()[side];
            *sum = *sum + amount;
        }
    }
    affected.retain(|impact| {
        !impact.hits.is_empty() || !impact.dropped.is_empty() || impact.before != impact.after
    });
    let rise = |impact: &Impact| {
        impact.after.map_or(Money::ZERO, |bill| bill.1)
            - impact.before.map_or(Money::ZERO, |bill| bill.1)
    };
    affected.sort_by_key(|impact| {
        (impact.hits.is_empty() && impact.dropped.is_empty(), std::cmp::Reverse(rise(impact)))
    });
    let unpredictable_limits = form.rows("limits").into_iter().filter_map(|row| {
        let (name, limit) = draft.limits.get_key_value(form.get(&format!("{row}name")))?;
        let is_new = !matches!(limit.rule, Rule::Quota(_))
            && limit.mode == Mode::Enforce
            && stored.get(name) != Some(limit);
        is_new.then(|| (row, name.clone()))
    });
    Ok(Preview {
        plan,
        tenants,
        affected,
        sums,
        unpredictable_limits: unpredictable_limits.collect(),
    })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> PageResult {
    editor(&v, Form::parse(b"limits.0.name=monthly&limits.0.period=month&example.count=100,000"))
        .await
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    let entry = entries::get::<Plan>(v.store(), &v.actor, &name).await?;
    let (mut form, plan) = (entry_forms::form_of(&entry), &entry.definition);
    form.fill_rows("limits", &plan.limits);
    plan.pricing.iter().for_each(|own| pricing::fill(&mut form, own));
    form.set("includes", if plan.operations.is_some() { "listed" } else { "all" });
    form.set("compare", name);
    form.set("example.count", "100,000");
    editor(&v, form).await
}

pub async fn submit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    mut form: Form,
) -> PageResult {
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, form).await;
    }
    let operations = entries::all(v.store(), &v.actor).await?;
    match entry_forms::save(&v, &form, || read_plan(&form, &operations)).await {
        Ok(saved) => {
            v.redirect_with_notice(
                &format!("Saved as version {}.", saved.version.unwrap_or(1)),
                &format!("/plans/{}", saved.name),
            )
            .await
        }
        Err(failure) => editor(&v, form.with_error(failure)?).await,
    }
}
