//! Limits as rows of a form: a plan's limits, a tenant's own, or a guard.

use askama::Template;
use kontingent_domain::{Invalid, Limit, LimitFields, Limits, Mode, ProofOfWork};

use super::{FieldType, Form, convert::with_prefix};
use crate::humanize;

const WINDOWED: &[&str] =
    &["token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log"];
const COUNTING: &[&str] =
    &["quota", "token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log"];
const BOUNDED: &[&str] = &[
    "quota",
    "token_bucket",
    "leaky_bucket",
    "fixed_window",
    "sliding_window",
    "sliding_log",
    "concurrency",
];
const ALL_TYPES: &[&str] = &[];

/// The fields of a limit, each with the limit types that have it.
const FIELDS: [(&str, FieldType, &[&str]); 19] = [
    ("type", FieldType::Text, ALL_TYPES),
    ("max", FieldType::Count, BOUNDED),
    ("counts", FieldType::Text, COUNTING),
    ("amount", FieldType::Money, &["budget"]),
    ("period", FieldType::Text, &["quota", "budget"]),
    ("rollover", FieldType::Count, &["quota"]),
    ("window", FieldType::Duration, WINDOWED),
    ("settles", FieldType::Flag, WINDOWED),
    ("burst", FieldType::Count, &["token_bucket"]),
    ("free_attempts", FieldType::Count, &["backoff"]),
    ("delay", FieldType::Duration, &["backoff"]),
    ("max_delay", FieldType::Duration, &["leaky_bucket", "backoff"]),
    ("forget_after", FieldType::Duration, &["backoff"]),
    ("alert_at", FieldType::Percentages, &["quota", "budget"]),
    ("alert_below", FieldType::Count, &["quota"]),
    ("mode", FieldType::Text, ALL_TYPES),
    ("per", FieldType::Names, ALL_TYPES),
    ("operations", FieldType::Names, ALL_TYPES),
    ("note", FieldType::Text, ALL_TYPES),
];

/// Ignores the fields of other limit types, which are hidden but still sent.
pub fn read_one(form: &Form, row: &str) -> Result<Limit, Invalid> {
    let chosen = form.get(&format!("{row}type"));
    let own = FIELDS.iter().filter(|(.., types)| types.is_empty() || types.contains(&chosen));
    let own: Vec<_> = own.map(|(name, field_type, _)| (*name, *field_type)).collect();
    let limit: Limit = form
        .read::<LimitFields>(row, &own)?
        .try_into()
        .map_err(|invalid| with_prefix(row, invalid))?;
    if limit.mode != Mode::Challenge {
        return Ok(limit);
    }
    let field = format!("{row}proof_of_work.difficulty");
    let work =
        form.optional(&field, FieldType::Count)?.map(|difficulty| ProofOfWork { difficulty });
    work.map_or(Ok(()), ProofOfWork::check).map_err(|reason| Invalid::at(field, reason))?;
    Ok(Limit { proof_of_work: work, ..limit })
}

pub fn read_all(form: &Form) -> Result<Limits, Invalid> {
    form.read_named_rows("limits", |row| read_one(form, row))
}

#[derive(Template)]
#[template(path = "parts/limit.html")]
pub struct Row<'a> {
    form: &'a Form,
    row: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    InList,
    Guard,
    Trial,
}

impl askama::filters::HtmlSafe for Row<'_> {}

impl<'a> Row<'a> {
    /// One of a list of limits. `row` is the prefix of the fields' names.
    pub fn new(form: &'a Form, row: &'a str) -> Self {
        Self { form, row, kind: Kind::InList }
    }

    pub fn of_guard(form: &'a Form) -> Self {
        Self { form, row: "", kind: Kind::Guard }
    }

    pub fn on_trial(form: &'a Form) -> Self {
        Self { form, row: "", kind: Kind::Trial }
    }

    fn field(&self, name: &str, label: &str) -> super::field::Field<'a> {
        let types =
            FIELDS.iter().find(|(own, ..)| *own == name).map_or(ALL_TYPES, |(.., types)| types);
        self.form.row_field(self.row, name, label).only_for(types.join(" "))
    }

    /// Whether the folded part of the row has a value or an error, and so must be open.
    fn has_details(&self) -> bool {
        let is_used = |name| {
            let name = format!("{}{name}", self.row);
            !self.form.get(&name).is_empty()
                || self.form.error.as_ref().is_some_and(|error| error.field == Some(name))
        };
        ["counts", "operations", "rollover", "settles", "alert_at", "alert_below", "note", "per"]
            .into_iter()
            .any(is_used)
    }

    fn sentence(&self) -> Option<String> {
        read_one(self.form, self.row).ok().as_ref().map(humanize::limit)
    }
}
