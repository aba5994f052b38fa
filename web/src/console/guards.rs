//! The list of guards, and their editor.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_catalog::entries::{self, Precondition};
use kontingent_domain::{Guard, Name};
use kontingent_http::{Allowed, may};
use kontingent_ledger::refusals::{self, RefusalTotal};

use super::entry_forms;
use crate::{
    PageResult,
    forms::{Button, Form, limits},
    humanize,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/guards.html")]
struct List<'a> {
    v: &'a Visitor,
    guards: BTreeMap<Name, Guard>,
    refusals: Vec<RefusalTotal>,
}

impl List<'_> {
    fn refused_checks(&self, name: &str) -> i64 {
        self.refusals.iter().filter(|total| total.limit == name).map(|total| total.checks).sum()
    }
}

#[derive(Template)]
#[template(path = "console/guard.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
}

pub async fn list(v: Visitor) -> PageResult {
    let refusals = refusals::totals(v.store(), &v.actor, None, None, v.last_seven_days()).await?;
    v.page("Guards", List { v: &v, guards: entries::all(v.store(), &v.actor).await?, refusals })
}

fn editor(v: &Visitor, form: &Form) -> PageResult {
    v.form_page("Guard", form, Editor { v, form })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> PageResult {
    editor(&v, &Form::parse(b"type=token_bucket&per=ip"))
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    editor(&v, &entry_forms::form_of(&entries::get::<Guard>(v.store(), &v.actor, &name).await?))
}

pub async fn submit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    mut form: Form,
) -> PageResult {
    if form.button() != Button::Save {
        form.apply_row_button();
        return editor(&v, &form);
    }
    match entry_forms::save(&v, &form, || limits::read_one(&form, "").map(Guard)).await {
        Ok(saved) => {
            v.redirect_with_notice(&format!("The guard {} is saved.", saved.name), "/guards").await
        }
        Err(failure) => editor(&v, &form.with_error(failure)?),
    }
}

pub async fn delete(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    v.confirm(
        &form,
        &format!("Delete the guard {name}?"),
        "It stops refusing within a second.",
        "/guards",
    )?;
    entries::delete::<Guard>(v.store(), &v.actor, &name, Precondition::Unconditional).await?;
    v.redirect_with_notice("The guard is deleted.", "/guards").await
}
