use std::collections::BTreeMap;

use askama::Template;
use kontingent_catalog::entries::{self, Precondition};
use kontingent_domain::{Guard, Name};
use kontingent_http::{Allowed, may};
use kontingent_ledger::refusals::{self, RefusalTotal};

use crate::{
    Shown,
    forms::{Form, limits},
    humanize,
    visitor::{Last, Visitor},
};

#[derive(Template)]
#[template(path = "console/guards.html")]
struct List<'a> {
    v: &'a Visitor,
    guards: BTreeMap<Name, Guard>,
    refusals: Vec<RefusalTotal>,
}

impl List<'_> {
    fn refused(&self, name: &str) -> i64 {
        self.refusals.iter().filter(|total| total.limit == name).map(|total| total.checks).sum()
    }
}

#[derive(Template)]
#[template(path = "console/guard.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
}

pub async fn list(v: Visitor) -> Shown {
    let refusals = refusals::totals(v.store(), &v.actor, None, None, super::last_week(&v)).await?;
    v.page("Guards", List { v: &v, guards: entries::all(v.store(), &v.actor).await?, refusals })
}

fn editor(v: &Visitor, form: &Form) -> Shown {
    v.form_page("Guard", form, Editor { v, form })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> Shown {
    editor(&v, &Form::parse(b"type=token_bucket&per=ip"))
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Last(name): Last<Name>,
) -> Shown {
    editor(&v, &super::form_of(&entries::get::<Guard>(v.store(), &v.actor, &name).await?))
}

pub async fn submit(Allowed(v, _): Allowed<Visitor, may::Administer>, mut form: Form) -> Shown {
    if !form.is_to_be_saved() {
        return editor(&v, &form);
    }
    match super::save(&v, &form, || limits::one(&form, "").map(Guard)).await {
        Ok(saved) => v.done(&format!("The guard {} is saved.", saved.name), "/guards").await,
        Err(failure) => editor(&v, &form.failed(failure)?),
    }
}

pub async fn delete(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Last(name): Last<Name>,
    form: Form,
) -> Shown {
    v.confirm(
        &form,
        &format!("Delete the guard {name}?"),
        "It stops refusing within a second.",
        "/guards",
    )?;
    entries::delete::<Guard>(v.store(), &v.actor, &name, Precondition::Unconditional).await?;
    v.done("The guard is deleted.", "/guards").await
}
