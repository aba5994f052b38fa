//! Turns a failure into a form's error: the message, and the field to mark.

use axum::http::StatusCode;
use kontingent_domain::{Culprit, Flaw, Invalid};
use kontingent_http::Code;
use kontingent_store::{Created, Error};

use super::form::{Form, FormError};
use crate::{Result, failure::Failure, humanize::sentence};

const CHANGED_MEANWHILE: &str = "Somebody else has changed this since you opened it. \
    Open it in another tab to see how; what you typed is still here.";

/// An unticked checkbox sends nothing, so these can be on the page without being in the form.
const CHECKBOX_FIELDS: [&str; 2] = ["per", "operations"];

/// Blames `field` if the name or id in it is taken.
pub fn if_taken(field: &str, reason: &str) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Taken(_) => Invalid::at(field, reason).into(),
        other => other,
    }
}

/// For a form whose fields' names start with `prefix`, because it shares its page with others.
pub fn within(prefix: &str) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Invalid(invalid) => invalid.within(prefix).into(),
        other => other,
    }
}

/// The API treats creating something that exists with the same content as a retry. In a form, it
/// means that the name is taken.
pub fn only_new<T>(created: Result<Created<T>, Error>, field: &str, reason: &str) -> Result<T> {
    let Created { value, is_new } = created.map_err(if_taken(field, reason))?;
    is_new.then_some(value).ok_or_else(|| Invalid::at(field, reason).into())
}

impl Form {
    pub fn status(&self) -> StatusCode {
        self.error
            .as_ref()
            .and_then(|error| StatusCode::from_u16(error.status).ok())
            .unwrap_or_default()
    }

    /// Adds the failure to the form, so that the form can be shown again with what was typed. A
    /// failure that retyping cannot mend is returned instead, and gets a page of its own.
    pub fn with_error(mut self, failure: impl Into<Failure>) -> Result<Self> {
        let problem = match failure.into() {
            Failure::Problem(problem) if !matches!(problem.code.status(), 403 | 404 | 500) => {
                problem
            }
            other => return Err(other),
        };
        let field = problem.invalid.as_deref().and_then(|invalid| self.field_to_mark(invalid));
        let message = match problem.invalid.as_deref() {
            _ if problem.code == Code::PreconditionFailed => CHANGED_MEANWHILE.into(),
            Some(Invalid { flaw: Flaw::Missing, .. }) if field.is_some() => {
                "This is needed.".into()
            }
            Some(Invalid { form_reason: Some(reason), .. }) => sentence(reason),
            Some(invalid) if field.is_some() => sentence(&invalid.reason),
            _ => sentence(problem.reason()),
        };
        self.error = Some(FormError { field, message, status: problem.code.status() });
        Ok(self)
    }

    /// The field at the error's path. If the path leads to an object or a list, the field in it
    /// that the error names, or else its first.
    fn field_to_mark(&self, invalid: &Invalid) -> Option<String> {
        let path = self.with_row_numbers(invalid.path.join("."));
        let object = if path.is_empty() { String::new() } else { format!("{path}.") };
        let culprit = invalid.culprit.and_then(|Culprit { item, field }| match item {
            Some(item) => Some(self.rows(&path).get(item)?.clone() + field),
            None => Some(object.clone() + field),
        });
        let first = self.names_under(&object).next().filter(|_| !path.is_empty());
        let first = first.map(|name| object.clone() + name);
        let is_on_page = |name: &String| {
            let last = name.rsplit('.').next().unwrap_or_default();
            self.fields.contains_key(name) || CHECKBOX_FIELDS.contains(&last)
        };
        // One field can hold a whole list or map.
        let holder =
            path.match_indices('.').map(|(end, _)| path[..end].to_owned()).find(is_on_page);
        [path].into_iter().chain(culprit).find(is_on_page).or(first).or(holder)
    }

    /// The API knows a limit or a charge by its name, and a form by the number of its row. So
    /// `limits.daily.max` becomes `limits.0.max`.
    fn with_row_numbers(&self, path: String) -> String {
        if self.fields.contains_key(&path) {
            return path;
        }
        let in_list = |list: &str| {
            let within_list = path.strip_prefix(list)?.strip_prefix('.')?;
            // A name may contain dots, so the longest that fits is the one that is meant.
            let mut rows = self.rows(list);
            rows.sort_by_key(|row| std::cmp::Reverse(self.get(&format!("{row}name")).len()));
            rows.into_iter().find_map(|row| {
                let rest = within_list.strip_prefix(self.get(&format!("{row}name")))?;
                (rest.is_empty() || rest.starts_with('.'))
                    .then(|| format!("{}{rest}", row.trim_end_matches('.')))
            })
        };
        ["limits", "pricing.charges", "add_ons"].into_iter().find_map(in_list).unwrap_or(path)
    }
}
