//! What the editors of operations, plans and guards share.

use kontingent_catalog::{
    Warning,
    entries::{self, Definition, Named, ProposedEntry},
};
use kontingent_domain::Name;

use crate::{
    Result,
    forms::{FieldType, Form, if_taken},
    humanize,
    question::Question,
    visitor::Visitor,
};

/// A form that is filled from a catalog entry, with the tag of its current state.
pub fn form_of<T: Definition>(entry: &Named<T>) -> Form {
    let mut form = Form::default();
    form.fill("", entry);
    form.set("tag", entry.etag());
    form
}

pub fn name(form: &Form) -> Result<Name> {
    Ok(form.required("name", FieldType::Text)?)
}

/// What saving would replace, and warn of.
pub async fn propose<T: Definition>(
    v: &Visitor,
    form: &Form,
    definition: T,
) -> Result<ProposedEntry<T>> {
    let proposed =
        entries::propose(v.store(), &v.actor, &name(form)?, definition, form.expected_state())
            .await;
    Ok(proposed.map_err(if_taken("name", &taken::<T>()))?)
}

pub async fn save<T: Definition>(v: &Visitor, form: &Form, definition: T) -> Result<Named<T>> {
    let saved =
        entries::put(v.store(), &v.actor, name(form)?, definition, form.expected_state()).await;
    Ok(saved.map_err(if_taken("name", &taken::<T>()))?.value)
}

fn taken<T: Definition>() -> String {
    format!("another {} has this name", T::KIND)
}

impl Question {
    pub fn with_warnings(self, warnings: &[Warning]) -> Self {
        warnings.iter().map(in_words).fold(self, Self::say)
    }
}

pub const USED_UP_CHEAPLY: &str = "A tenant can use a whole month's included units and leave an hour later, \
    for an hour's share of the fee. To bill the whole fee, set “A part of a month” to “Pays in full”.";

fn in_words(warning: &Warning) -> String {
    match warning {
        Warning::GatewayFileIsOld => {
            "This takes effect only through a gateway that reports outcomes, \
             so print its file again."
                .into()
        }
        Warning::UnusualMethod(route) => {
            format!(
                "The route {route} has an unusual method. If that is a typo, no request will match it."
            )
        }
        Warning::PlanGivesAway { plan, operations } => format!(
            "The plan {plan} gives away {}: none of its charges covers that, so it is never billed.",
            humanize::list(operations)
        ),
        Warning::UsedUpCheaply { .. } => USED_UP_CHEAPLY.into(),
        other => humanize::sentence(&other.to_string()),
    }
}
