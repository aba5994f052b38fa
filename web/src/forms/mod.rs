//! What was typed into a form, and what is wrong with it. A field is named by its path in the
//! API's own shape, so that the API's errors find their field.

mod field;
pub mod limits;
pub mod pricing;
mod typed;

use std::collections::{BTreeMap, BTreeSet};

use axum::{
    extract::{FromRequest, Request},
    http::StatusCode,
};
use kontingent_catalog::{Paging, entries::Expected};
use kontingent_domain::Invalid;
use kontingent_enforcer::{Code, Problem, http::read_body};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
pub use typed::Kind;

use crate::{
    Result, Site,
    failure::Failure,
    session::{self, Kept},
};

const MAX_BYTES: usize = 1024 * 1024;
/// Above the most limits, charges or tiers that can be saved.
const MAX_ROWS: usize = 128;

#[derive(Clone, Default)]
pub struct Form {
    fields: BTreeMap<String, Vec<String>>,
    pub fault: Option<Fault>,
    /// The field that a button has just added.
    focus: Option<String>,
}

#[derive(Clone)]
pub struct Fault {
    pub field: Option<String>,
    pub message: String,
    status: u16,
}

/// A form from before there is a session.
pub struct Anonymous(pub Form);

impl FromRequest<Site> for Anonymous {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Site) -> Result<Self> {
        Ok(Self(Form::parse(&read_body(request, MAX_BYTES).await?)))
    }
}

impl FromRequest<Site> for Form {
    type Rejection = Failure;

    async fn from_request(request: Request, site: &Site) -> Result<Self> {
        let session = Kept::for_path(request.uri().path()).read(request.headers());
        let Anonymous(form) = Anonymous::from_request(request, site).await?;
        if session.is_none_or(|session| session::form_token(&session) != form.get("token")) {
            return Err(Problem::new(
                Code::Forbidden,
                "this form is from another session; load its page again",
            )
            .into());
        }
        Ok(form)
    }
}

impl Form {
    pub fn parse(encoded: &[u8]) -> Self {
        let mut form = Self::default();
        for (name, value) in form_urlencoded::parse(encoded) {
            form.fields.entry(name.into()).or_default().push(value.into());
        }
        form
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)))
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.fields.get(name).map_or(&[], Vec::as_slice)
    }

    /// Spaces and all, as a password has them.
    pub fn exactly(&self, name: &str) -> &str {
        self.all(name).first().map_or("", String::as_str)
    }

    pub fn get(&self, name: &str) -> &str {
        self.exactly(name).trim()
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.fields.insert(name.into(), vec![value.to_string()]);
    }

    /// Enters the fields of a value as the API has it. A list of objects becomes rows.
    pub fn fill(&mut self, prefix: &str, value: &impl serde::Serialize) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        for (name, value) in serde_json::json!(value).as_object().into_iter().flatten() {
            let name = format!("{prefix}{name}");
            match value {
                Value::Null => {}
                Value::Object(_) => self.fill(&format!("{name}."), value),
                Value::Array(rows) if rows.iter().any(Value::is_object) => {
                    rows.iter()
                        .enumerate()
                        .for_each(|(index, row)| self.fill(&format!("{name}.{index}."), row));
                }
                Value::Array(items) => {
                    drop(self.fields.insert(name, items.iter().map(text).collect()))
                }
                _ => self.set(name, text(value)),
            }
        }
    }

    /// Enters a map by name as rows.
    pub fn fill_rows<'a, T: serde::Serialize + 'a>(
        &mut self,
        list: &str,
        rows: impl IntoIterator<Item = (&'a kontingent_domain::Name, &'a T)>,
    ) {
        self.remove(&format!("{list}."));
        for (index, (name, row)) in rows.into_iter().enumerate() {
            self.set(format!("{list}.{index}.name"), name);
            self.fill(&format!("{list}.{index}."), row);
        }
    }

    fn names_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields.range(prefix.to_owned()..).map_while(move |(name, _)| name.strip_prefix(prefix))
    }

    /// Whether any field is filled in whose name starts so.
    pub fn has_any(&self, prefix: &str) -> bool {
        self.names_under(prefix).any(|rest| !self.get(&format!("{prefix}{rest}")).is_empty())
    }

    fn indexes(&self, list: &str) -> BTreeSet<u16> {
        self.names_under(&format!("{list}."))
            .filter_map(|rest| rest.split_once('.')?.0.parse().ok())
            .collect()
    }

    /// What the fields of each row start with, such as `limits.0.`.
    pub fn rows(&self, list: &str) -> Vec<String> {
        self.indexes(list)
            .into_iter()
            .take(MAX_ROWS)
            .map(|index| format!("{list}.{index}."))
            .collect()
    }

    pub fn add_row(&mut self, list: &str, first_field: &str) -> String {
        let row = format!(
            "{list}.{}.",
            self.indexes(list).last().map_or(0, |last| last.saturating_add(1))
        );
        self.set(format!("{row}{first_field}"), "");
        self.focus = Some(format!("{row}{first_field}"));
        row
    }

    /// Before the last, which has no end.
    fn add_tier(&mut self, list: &str) {
        let last =
            self.rows(list).pop().filter(|last| self.get(&format!("{last}up_to")).is_empty());
        let new = self.add_row(list, "up_to");
        let Some(last) = last else { return };
        for field in ["price", "flat_fee"] {
            let moved = self.fields.remove(&format!("{last}{field}")).unwrap_or_default();
            self.fields.insert(format!("{new}{field}"), moved);
        }
        self.focus = Some(format!("{last}up_to"));
    }

    pub fn remove(&mut self, prefix: &str) {
        self.fields.retain(|name, _| !name.starts_with(prefix));
    }

    /// Does what a button for rows asks for. Returns whether it was `Save` instead.
    pub fn is_to_be_saved(&mut self) -> bool {
        match self.get("do").to_owned().split_once(':') {
            Some(("add", list)) if list.ends_with("tiers") => self.add_tier(list),
            Some(("add", list)) => drop(self.add_row(list, "name")),
            Some(("remove", row)) => self.remove(row),
            _ => {}
        }
        self.get("do") == "save"
    }

    /// The fields that are not empty, as the API has them.
    pub fn object(
        &self,
        prefix: &str,
        fields: &[(&str, Kind)],
    ) -> Result<Map<String, Value>, Invalid> {
        let mut object = Map::new();
        for (field, kind) in fields {
            let name = format!("{prefix}{field}");
            object.extend(
                kind.read(self.all(&name))
                    .map_err(|reason| Invalid::at(&name, reason))?
                    .map(|value| (field.to_string(), value)),
            );
        }
        Ok(object)
    }

    pub fn read<T: DeserializeOwned>(
        &self,
        prefix: &str,
        fields: &[(&str, Kind)],
    ) -> Result<T, Invalid> {
        convert(prefix, self.object(prefix, fields)?)
    }

    pub fn optional<T: DeserializeOwned>(
        &self,
        name: &str,
        kind: Kind,
    ) -> Result<Option<T>, Invalid> {
        let value = kind.read(self.all(name)).and_then(|value| {
            value.map(serde_json::from_value).transpose().map_err(|error| error.to_string())
        });
        value.map_err(|reason| Invalid::at(name, reason))
    }

    pub fn required<T: DeserializeOwned>(&self, name: &str, kind: Kind) -> Result<T, Invalid> {
        self.optional(name, kind)?.ok_or_else(|| Invalid::at(name, "is missing"))
    }

    /// Rows with a `name` each, as a map.
    pub fn named<T>(
        &self,
        list: &str,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<BTreeMap<kontingent_domain::Name, T>, Invalid> {
        let mut all = BTreeMap::new();
        for row in self.rows(list) {
            if all.insert(self.required(&format!("{row}name"), Kind::Text)?, read(&row)?).is_some()
            {
                return Err(Invalid::at(format!("{row}name"), "another one has this name"));
            }
        }
        Ok(all)
    }

    pub fn paging(&self) -> Result<Paging, Invalid> {
        Ok(Paging { cursor: self.optional("cursor", Kind::Text)?, limit: Some(50) })
    }

    /// The state that its author has seen, by the hidden `tag`; or none, for a new entry.
    pub fn expected(&self) -> Expected {
        match self.get("tag") {
            "" => Expected::Absent,
            tag => Expected::Tagged(vec![tag.into()]),
        }
    }

    /// Notes in the hidden `tag` which state its author sees.
    pub fn remember(&mut self, state: &impl serde::Serialize) {
        self.set("tag", tag(state));
    }

    pub fn check_unchanged(&self, state: &impl serde::Serialize) -> kontingent_catalog::Result<()> {
        (self.get("tag") == tag(state)).then_some(()).ok_or(kontingent_catalog::Error::Stale)
    }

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

fn tag(state: &impl serde::Serialize) -> String {
    kontingent_domain::digest([serde_json::json!(state).to_string().as_bytes()]).to_string()
}

/// By the API's own rules.
pub fn convert<T: DeserializeOwned>(
    prefix: &str,
    object: Map<String, Value>,
) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let field = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
        match format!("{prefix}{field}").trim_end_matches('.') {
            "" => Invalid::new(error.inner().to_string()),
            path => Invalid::at(path, error.inner().to_string()),
        }
    })
}
