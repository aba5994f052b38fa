//! The pages that only an operator's members have.

pub mod account;
pub mod audit;
mod first_steps;
pub mod guards;
pub mod members;
pub mod operations;
pub mod overview;
pub mod own_limits;
pub mod plan_editor;
pub mod plans;
pub mod sign_in;
pub mod tenant_plan;
pub mod tenants;
pub mod tokens;
pub mod webhooks;
pub mod why;

use kontingent_catalog::entries::{self, Definition, Named};
use kontingent_domain::{Duration, Interval, Invalid, Name};

use crate::{
    Result,
    forms::{Form, Kind},
    visitor::Visitor,
};

/// An entry of the catalog as a form that knows which state it replaces.
fn form_of<T: Definition>(entry: &Named<T>) -> Form {
    let mut form = Form::default();
    form.fill("", entry);
    form.set("tag", entry.etag());
    form
}

async fn save<T: Definition>(
    v: &Visitor,
    form: &Form,
    definition: impl FnOnce() -> Result<T, Invalid>,
) -> Result<Named<T>> {
    let name: Name = form.required("name", Kind::Text)?;
    match entries::put(v.store(), &v.actor, name, definition()?, form.expected()).await {
        Err(kontingent_store::Error::Conflict(_)) => {
            Err(Invalid::at("name", format!("another {} has this name", T::KIND)).into())
        }
        saved => Ok(saved?.value),
    }
}

fn last_week(v: &Visitor) -> Interval {
    Interval { start: v.now() - Duration::days(7), ..Interval::ALWAYS }
}
