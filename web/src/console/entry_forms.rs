//! What the editors of operations, plans and guards share.

use kontingent_catalog::entries::{self, Definition, Named};
use kontingent_domain::{Invalid, Name};

use crate::{
    Result,
    forms::{FieldType, Form},
    visitor::Visitor,
};

/// A form that is filled from a catalog entry, with the tag of its current state.
pub fn form_of<T: Definition>(entry: &Named<T>) -> Form {
    let mut form = Form::default();
    form.fill("", entry);
    form.set("tag", entry.etag());
    form
}

pub async fn save<T: Definition>(
    v: &Visitor,
    form: &Form,
    definition: impl FnOnce() -> Result<T, Invalid>,
) -> Result<Named<T>> {
    let name: Name = form.required("name", FieldType::Text)?;
    match entries::put(v.store(), &v.actor, name, definition()?, form.expected_state()).await {
        Err(kontingent_store::Error::Conflict(_)) => {
            Err(Invalid::at("name", format!("another {} has this name", T::KIND)).into())
        }
        saved => Ok(saved?.value),
    }
}
