use std::collections::BTreeMap;

use axum::extract::{FromRequest, Request};
use kontingent_catalog::entries::Expected;
use kontingent_domain::Invalid;
use kontingent_http::{Code, Problem, read_body};
use kontingent_store::Paging;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Kind, convert::convert};
use crate::{
    Result, Site,
    failure::Failure,
    security::{self, CookieKind},
};

const MAX_BYTES: usize = 1024 * 1024;

#[derive(Clone, Default)]
pub struct Form {
    pub(super) fields: BTreeMap<String, Vec<String>>,
    pub fault: Option<Fault>,
    /// The field that a button has just added.
    pub(super) focus: Option<String>,
}

/// What is wrong with a form, for its page to show.
#[derive(Clone)]
pub struct Fault {
    pub field: Option<String>,
    pub message: String,
    pub(super) status: u16,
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
        let session = CookieKind::for_path(request.uri().path()).read(request.headers());
        let Anonymous(form) = Anonymous::from_request(request, site).await?;
        if session.is_none_or(|session| security::form_token(&session) != form.get("token")) {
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

    pub(super) fn names_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields.range(prefix.to_owned()..).map_while(move |(name, _)| name.strip_prefix(prefix))
    }

    /// Whether any field is filled in whose name starts so.
    pub fn has_any(&self, prefix: &str) -> bool {
        self.names_under(prefix).any(|rest| !self.get(&format!("{prefix}{rest}")).is_empty())
    }

    pub fn remove(&mut self, prefix: &str) {
        self.fields.retain(|name, _| !name.starts_with(prefix));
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
        self.optional(name, kind)?.ok_or_else(|| Invalid::missing(name))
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

    pub fn check_unchanged(&self, state: &impl serde::Serialize) -> kontingent_store::Result<()> {
        (self.get("tag") == tag(state)).then_some(()).ok_or(kontingent_store::Error::Stale)
    }
}

fn tag(state: &impl serde::Serialize) -> String {
    kontingent_domain::digest([serde_json::json!(state).to_string().as_bytes()]).to_string()
}
