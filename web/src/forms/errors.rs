//! Turns a failure into a form's error: the message, and the field to mark.

use axum::http::StatusCode;
use kontingent_domain::{Culprit, Flaw, Invalid};
use kontingent_http::Code;

use super::form::{Form, FormError};
use crate::{Result, failure::Failure, humanize::sentence};

const CHANGED_MEANWHILE: &str = "Somebody else has changed this since you opened it. \
    Open it in another tab to see how; what you typed is still here.";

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
        let marked = problem
            .invalid
            .as_deref()
            .and_then(|invalid| Some((self.field_to_mark(invalid)?, invalid)));
        let message = match &marked {
            _ if problem.code == Code::PreconditionFailed => CHANGED_MEANWHILE.into(),
            Some((_, Invalid { flaw: Flaw::Missing, .. })) => "This is needed.".into(),
            Some((_, invalid)) => sentence(&invalid.reason),
            None => sentence(problem.reason()),
        };
        let field = marked.map(|(field, _)| field);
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
        // An unticked checkbox sends nothing, so `per` can be on the page but not in `fields`.
        let is_on_page = |name: &String| self.fields.contains_key(name) || name.ends_with("per");
        [path].into_iter().chain(culprit).find(is_on_page).or(first)
    }

    /// The API knows a limit or a charge by its name, and a form by the number of its row. So
    /// `limits.daily.max` becomes `limits.0.max`.
    fn with_row_numbers(&self, path: String) -> String {
        if self.fields.contains_key(&path) {
            return path;
        }
        let in_list = |list: &str| {
            let within_list = path.strip_prefix(list)?.strip_prefix('.')?;
            self.rows(list).into_iter().find_map(|row| {
                let rest = within_list.strip_prefix(self.get(&format!("{row}name")))?;
                (rest.is_empty() || rest.starts_with('.'))
                    .then(|| format!("{}{rest}", row.trim_end_matches('.')))
            })
        };
        ["limits", "pricing.charges"].into_iter().find_map(in_list).unwrap_or(path)
    }
}
