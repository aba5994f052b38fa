//! What is wrong with a form, and which of its fields is to blame.

use axum::http::StatusCode;
use kontingent_domain::{Culprit, Flaw, Invalid};
use kontingent_http::Code;

use super::{Fault, Form};
use crate::{Result, failure::Failure, humanize::sentence};

const CHANGED_MEANWHILE: &str = "Somebody else has changed this since you opened it. \
    Open it in another tab to see how; what you typed is still here.";

impl Form {
    pub fn status(&self) -> StatusCode {
        self.fault
            .as_ref()
            .and_then(|fault| StatusCode::from_u16(fault.status).ok())
            .unwrap_or_default()
    }

    /// Keeps what its author can mend. Any other failure is a page of its own.
    pub fn failed(mut self, failure: impl Into<Failure>) -> Result<Self> {
        let problem = match failure.into() {
            Failure::Problem(problem) if !matches!(problem.code.status(), 403 | 404 | 500) => {
                problem
            }
            other => return Err(other),
        };
        let blamed =
            problem.invalid.as_deref().and_then(|invalid| Some((self.blame(invalid)?, invalid)));
        let message = match &blamed {
            _ if problem.code == Code::PreconditionFailed => CHANGED_MEANWHILE.into(),
            Some((_, Invalid { flaw: Flaw::Missing, .. })) => "This is needed.".into(),
            Some((_, invalid)) => sentence(&invalid.reason),
            None => sentence(problem.reason()),
        };
        let field = blamed.map(|(field, _)| field);
        self.fault = Some(Fault { field, message, status: problem.code.status() });
        Ok(self)
    }

    /// The field to mark: the one at the error's path, or its culprit, or else the first within it.
    fn blame(&self, invalid: &Invalid) -> Option<String> {
        let path = self.name_for(invalid.path.join("."));
        let object = if path.is_empty() { String::new() } else { format!("{path}.") };
        let culprit = invalid.culprit.and_then(|Culprit { item, field }| match item {
            Some(item) => Some(self.rows(&path).get(item)?.clone() + field),
            None => Some(object.clone() + field),
        });
        let first = self.names_under(&object).next().filter(|_| !path.is_empty());
        let first = first.map(|name| object.clone() + name);
        // A box that is not ticked sends nothing, so `per` may be on the page without being here.
        let is_on_page = |name: &String| self.fields.contains_key(name) || name.ends_with("per");
        [path].into_iter().chain(culprit).find(is_on_page).or(first)
    }

    /// The API knows a limit or a charge by its name, and a form by the number of its row. So
    /// `limits.daily.max` becomes `limits.0.max`.
    fn name_for(&self, path: String) -> String {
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
