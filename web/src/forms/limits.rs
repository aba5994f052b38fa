//! Limits as rows of a form: for plans, for a tenant's own, and for guards.

use askama::Template;
use kontingent_domain::{Invalid, Limit, LimitFields, Limits};

use super::{Form, Kind, convert::under};
use crate::humanize;

const WINDOWED: &str = "token_bucket leaky_bucket fixed_window sliding_window sliding_log";
const COUNTING: &str = "quota token_bucket leaky_bucket fixed_window sliding_window sliding_log";
const BOUNDED: &str =
    "quota token_bucket leaky_bucket fixed_window sliding_window sliding_log concurrency";

/// Each with the types that have it; all have one with none.
const FIELDS: [(&str, Kind, &str); 15] = [
    ("type", Kind::Text, ""),
    ("max", Kind::Count, BOUNDED),
    ("counts", Kind::Text, COUNTING),
    ("period", Kind::Text, "quota"),
    ("window", Kind::Duration, WINDOWED),
    ("burst", Kind::Count, "token_bucket"),
    ("free_attempts", Kind::Count, "backoff"),
    ("delay", Kind::Duration, "backoff"),
    ("max_delay", Kind::Duration, "leaky_bucket backoff"),
    ("forget_after", Kind::Duration, "backoff"),
    ("alert_at", Kind::Counts, "quota"),
    ("mode", Kind::Text, ""),
    ("per", Kind::Names, ""),
    ("operations", Kind::Names, ""),
    ("note", Kind::Text, ""),
];

/// The fields of other types are hidden but still sent, and are passed over.
pub fn one(form: &Form, row: &str) -> Result<Limit, Invalid> {
    let chosen = form.get(&format!("{row}type"));
    let own = FIELDS
        .iter()
        .filter(|(.., types)| types.is_empty() || types.split(' ').any(|one| one == chosen));
    let own: Vec<_> = own.map(|(name, kind, _)| (*name, *kind)).collect();
    form.read::<LimitFields>(row, &own)?.try_into().map_err(|invalid| under(row, invalid))
}

pub fn all(form: &Form) -> Result<Limits, Invalid> {
    form.named("limits", |row| one(form, row))
}

#[derive(Template)]
#[template(path = "parts/limit.html")]
pub struct Row<'a> {
    form: &'a Form,
    row: &'a str,
}

impl askama::filters::HtmlSafe for Row<'_> {}

impl<'a> Row<'a> {
    /// A guard's fields have nothing before their names.
    pub fn new(form: &'a Form, row: &'a str) -> Self {
        Self { form, row }
    }

    fn field(&self, name: &str, label: &str) -> super::field::Field<'a> {
        let types = FIELDS.iter().find(|(own, ..)| *own == name).map_or("", |(.., types)| types);
        self.form.of(self.row, name, label).only_for(types)
    }

    fn has_details(&self) -> bool {
        let is_used = |name| {
            let name = format!("{}{name}", self.row);
            !self.form.get(&name).is_empty()
                || self.form.fault.as_ref().is_some_and(|fault| fault.field == Some(name))
        };
        ["counts", "operations", "alert_at", "note", "per"].into_iter().any(is_used)
    }

    fn sentence(&self) -> Option<String> {
        one(self.form, self.row).ok().as_ref().map(humanize::limit)
    }
}
