use askama::Template;
use kontingent_catalog::entries::{self, Named};
use kontingent_domain::{Name, OnOutage, Operation};
use kontingent_http::{Allowed, may};
use kontingent_store::Page;

use crate::{
    Shown,
    forms::{Form, Kind},
    humanize,
    visitor::{Last, Visitor},
};

const FIELDS: [(&str, Kind); 8] = [
    ("routes", Kind::Lines),
    ("cost", Kind::Count),
    ("requests", Kind::Count),
    ("max_quantity", Kind::Count),
    ("reserve", Kind::Duration),
    ("on_expiry", Kind::Text),
    ("on_outage", Kind::Text),
    ("public", Kind::Flag),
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

pub async fn list(v: Visitor) -> Shown {
    let page = entries::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.page("Operations", List { v: &v, page })
}

fn editor(v: &Visitor, form: &Form) -> Shown {
    v.form_page("Operation", form, Editor { v, form })
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> Shown {
    editor(&v, &Form::parse(b"cost=1"))
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Last(name): Last<Name>,
) -> Shown {
    editor(&v, &super::form_of(&entries::get::<Operation>(v.store(), &v.actor, &name).await?))
}

pub async fn save(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> Shown {
    match super::save::<Operation>(&v, &form, || form.read("", &FIELDS)).await {
        Ok(saved) => {
            v.done(&format!("The operation {} is saved.", saved.name), "/operations").await
        }
        Err(failure) => editor(&v, &form.failed(failure)?),
    }
}
