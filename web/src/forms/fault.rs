//! What is wrong with a form, and which of its fields is to blame.

use axum::http::StatusCode;
use kontingent_enforcer::Code;

use super::Form;
use crate::{Result, failure::Failure};

#[derive(Clone)]
pub struct Fault {
    pub field: Option<String>,
    pub message: String,
    status: u16,
}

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
        let path = problem.field.as_deref().unwrap_or_default();
        let reason =
            problem.reason().strip_prefix(&format!("{path}: ")).unwrap_or(problem.reason());
        let field = self.blame(path, reason);
        let message = match &field {
            _ if problem.code == Code::PreconditionFailed => "Somebody else has changed this since you opened it. Open it in another tab to see how; what you typed is still here.".into(),
            Some(_) if reason.starts_with("missing field") || reason.contains("is missing") => "This is needed.".into(),
            Some(_) => crate::words::sentence(reason),
            None => crate::words::sentence(problem.reason()),
        };
        self.fault = Some(Fault { field, message, status: problem.code.status() });
        Ok(self)
    }

    /// The field at a path, where a row may go by its name; or within it, the one that the reason names.
    fn blame(&self, path: &str, reason: &str) -> Option<String> {
        let by_name = |list: &&str| {
            let rest = path.strip_prefix(list)?.strip_prefix('.')?;
            let within = |row: String| {
                Some(format!(
                    "{}{}",
                    row.trim_end_matches('.'),
                    rest.strip_prefix(self.get(&format!("{row}name")))
                        .filter(|rest| rest.is_empty() || rest.starts_with('.'))?
                ))
            };
            self.rows(list).into_iter().find_map(within)
        };
        let is_known = |path: &String| self.fields.contains_key(path);
        let path = Some(path.to_owned())
            .filter(is_known)
            .or_else(|| ["limits", "pricing.charges"].iter().find_map(by_name))
            .unwrap_or(path.into());
        let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
        let tier = reason.strip_prefix("tier ").and_then(|rest| {
            self.rows(&path)
                .get(rest.split(':').next()?.parse::<usize>().ok()?.checked_sub(1)?)
                .cloned()
        });
        let prefix = tier.unwrap_or(prefix);
        let named = reason.split(['`', ':']).map(|word| format!("{prefix}{}", word.trim()));
        let first = self
            .names_under(&prefix)
            .next()
            .filter(|_| !path.is_empty())
            .map(|name| format!("{prefix}{name}"));
        // A box that is not ticked sends nothing, so its field is not among the known ones.
        let unticked = path.ends_with("per").then(|| path.clone());
        [path.clone()].into_iter().chain(named).find(is_known).or(unticked).or(first)
    }
}
