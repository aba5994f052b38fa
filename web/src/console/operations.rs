//! The list of operations, and their editor.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_catalog::entries::{self, Named, ProposedEntry};
use kontingent_domain::{Currency, Invalid, Money, Name, OnOutage, Operation};
use kontingent_http::{Allowed, may};
use kontingent_store::Page;

use super::entry_forms;
use crate::{
    PageResult,
    forms::unambiguous,
    forms::{FieldType, Form},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

const FIELDS: [(&str, FieldType); 16] = [
    ("min_quantity", FieldType::Count),
    ("bill_on", FieldType::Names),
    ("end_with_response", FieldType::Flag),
    ("max_duration", FieldType::Duration),
    ("max_response_bytes", FieldType::Count),
    ("price_per", FieldType::Count),
    ("routes", FieldType::Lines),
    ("cost", FieldType::Count),
    ("requests", FieldType::Count),
    ("max_quantity", FieldType::Count),
    ("reserve", FieldType::Duration),
    ("on_expiry", FieldType::Text),
    ("on_outage", FieldType::Text),
    ("public", FieldType::Flag),
    ("anonymous", FieldType::Flag),
    ("stripe_meter", FieldType::Text),
];

#[derive(Template)]
#[template(path = "console/operations.html")]
struct List<'a> {
    v: &'a Visitor,
    page: Page<Named<Operation>>,
}

#[derive(Template)]
#[template(path = "console/operation.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
}

pub async fn list(v: Visitor) -> PageResult {
    let page = entries::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.page("Operations", List { v: &v, page })
}

fn editor(v: &Visitor, form: &Form) -> PageResult {
    v.form_page("Operation", form, Editor { v, form })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> PageResult {
    editor(&v, &v.draft_or(Form::parse(b"cost=1")).await?)
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    let operation = entries::get::<Operation>(v.store(), &v.actor, &name).await?;
    let mut stored = entry_forms::form_of(&operation);
    let prices = operation
        .definition
        .prices
        .iter()
        .map(|(currency, price)| format!("{} {currency}", unambiguous(*price)));
    stored.remove_prefixed("prices.");
    stored.set("prices", prices.collect::<Vec<_>>().join("\n"));
    editor(&v, &v.draft_or(stored).await?)
}

pub async fn save(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    match try_to_save(&v, &form).await {
        Err(failure) => editor(&v, &form.with_error(failure)?),
        page => page,
    }
}

async fn try_to_save(v: &Visitor, form: &Form) -> PageResult {
    let (name, operation): (_, Operation) = (
        entry_forms::name(form)?,
        Operation { prices: read_prices(form)?, ..form.read("", &FIELDS)? },
    );
    if !form.is_confirmed() {
        let question =
            question(&name, &operation, entry_forms::propose(v, form, operation.clone()).await?);
        if question.has_points() {
            return v.ask(form, question).await;
        }
    }
    entry_forms::save(v, form, operation).await?;
    v.redirect_with_notice(&format!("The operation {name} is saved."), "/operations").await
}

/// Each line has an amount and a currency, in either order.
fn read_prices(form: &Form) -> Result<BTreeMap<Currency, Money>, Invalid> {
    let mut prices = BTreeMap::new();
    for line in form.optional::<Vec<String>>("prices", FieldType::Lines)?.unwrap_or_default() {
        let (code, amount): (String, String) = line.chars().partition(char::is_ascii_alphabetic);
        let currency: Currency = code.parse().map_err(|_| {
            Invalid::at("prices", "write an amount and a currency on each line, such as 1.00 USD")
        })?;
        let mut typed = Form::default();
        typed.set("prices", amount);
        if prices.insert(currency, typed.required("prices", FieldType::Money)?).is_some() {
            return Err(Invalid::at("prices", format!("there are two prices in {currency}")));
        }
    }
    Ok(prices)
}

fn question(name: &Name, after: &Operation, proposed: ProposedEntry<Operation>) -> Question {
    let question =
        Question::new(format!("Save the operation {name}?")).with_warnings(&proposed.warnings);
    let Some(before) = proposed.before else { return question };
    let [old_cost, new_cost] = [before.cost, after.cost].map(|cost| humanize::plural(cost, "unit"));
    let [old_price, new_price] = [&before, after].map(|own| {
        Some(humanize::listed_prices(&own.listed_prices()))
            .filter(|words| !words.is_empty())
            .unwrap_or("none".into())
    });
    let largest = |operation: &Operation| operation.max_quantity.unwrap_or(i64::MAX);
    let lost = before.routes.iter().filter(|route| !after.routes.contains(route));
    question
        .say_if(
            before.cost != after.cost,
            format!(
                "It costs {new_cost} in place of {old_cost}, in a new version of each plan that has no cost of its \
                 own for it. New tenants pay that. The others keep their cost until you move them."
            ),
        )
        .say_if(
            before.listed_prices() != after.listed_prices(),
            format!(
                "Its listed price is {new_price} in place of {old_price}, in a new version of each plan. \
                 New tenants pay that. The others keep their price until you move them."
            ),
        )
        .say_if(
            after.public && !before.public,
            "Within a second, anybody can call it without a key, and nobody is billed for it.",
        )
        .say_if(
            after.anonymous && !before.anonymous && !before.public,
            "Within a second, anybody can call it without a key. \
             Only callers with a key are billed.",
        )
        .say_if(
            before.anonymous && !after.anonymous && !after.public,
            "Within a second, callers without a key are refused.",
        )
        .say_if(
            before.public && after.anonymous,
            "Within a second, callers with a key are checked and billed for it.",
        )
        .say_if(
            before.public && !after.public && !after.anonymous,
            "Within a second, callers without a key are refused, and tenants are billed for it.",
        )
        .say_if(
            largest(after) < largest(&before),
            format!(
                "Within a second, every tenant's requests for over {} are refused.",
                humanize::plural(largest(after), "item")
            ),
        )
        .say_if(
            before.min_quantity != after.min_quantity,
            format!(
                "Within a second, each request is billed for at least {}.",
                humanize::plural(after.counted_quantity(1), "item")
            ),
        )
        .say_if(
            before.bill_on != after.bill_on,
            format!(
                "Within a second, every tenant is billed for {}.",
                after.bill_on.as_ref().map_or("any status".into(), |all| {
                    format!("only the statuses {}", humanize::list(all.iter()))
                })
            ),
        )
        .say_if(
            before.requests != after.requests,
            format!(
                "Within a second, each call counts as {} for every tenant's limits and prices.",
                humanize::plural(after.requests, "request")
            ),
        )
        .list(
            "Within a second, every tenant's requests to these routes are refused, \
             unless another operation takes them:",
            lost.map(ToString::to_string),
        )
}
