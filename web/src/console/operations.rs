//! The list of operations, and their editor.

use askama::Template;
use kontingent_catalog::entries::{self, Named};
use kontingent_domain::{Name, OnOutage, Operation};
use kontingent_http::{Allowed, may};
use kontingent_store::Page;

use super::entry_forms;
use crate::{
    PageResult,
    forms::{FieldType, Form},
    humanize,
    visitor::{LastParam, Visitor},
};

const FIELDS: [(&str, FieldType); 8] = [
    ("routes", FieldType::Lines),
    ("cost", FieldType::Count),
    ("requests", FieldType::Count),
    ("max_quantity", FieldType::Count),
    ("reserve", FieldType::Duration),
    ("on_expiry", FieldType::Text),
    ("on_outage", FieldType::Text),
    ("public", FieldType::Flag),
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
    editor(&v, &Form::parse(b"cost=1"))
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    editor(&v, &entry_forms::form_of(&entries::get::<Operation>(v.store(), &v.actor, &name).await?))
}

pub async fn save(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    match entry_forms::save::<Operation>(&v, &form, || form.read("", &FIELDS)).await {
        Ok(saved) => {
            v.redirect_with_notice(
                &format!("The operation {} is saved.", saved.name),
                "/operations",
            )
            .await
        }
        Err(failure) => editor(&v, &form.with_error(failure)?),
    }
}
