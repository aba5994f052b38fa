//! The fields of a form or of a query string, and how they convert to and from the API's types.

use std::collections::BTreeMap;

use askama::filters::Safe;
use kontingent_domain::{Calendars, Date, Invalid, Time};
use kontingent_store::{Paging, Secret};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{FieldType, convert::convert};

#[derive(Clone, Default)]
pub struct Form {
    pub(super) fields: BTreeMap<String, Vec<String>>,
    pub error: Option<FormError>,
    /// The field that gets the cursor, because a button has just added its row.
    pub(super) focus: Option<String>,
    /// Whether a person filled it in, rather than the server from what is stored.
    pub(super) is_typed: bool,
    pub draft: Option<DraftNote>,
}

/// What a page says about a draft, with the time at which that was last changed.
#[derive(Clone, Copy)]
pub enum DraftNote {
    Restored(Time),
    Offered(Time),
}

/// The fields that say how a form was sent, rather than what was typed.
const ENVELOPE: [&str; 7] = ["shown_version", "token", "once", "page", "draft", "confirmed", "do"];

/// What is wrong with a form, for its page to show.
#[derive(Clone)]
pub struct FormError {
    /// The field to mark, if one is to blame.
    pub field: Option<String>,
    pub message: String,
    pub(super) status: u16,
}

impl Form {
    pub fn parse(encoded: &[u8]) -> Self {
        let mut form = Self::default();
        for (name, value) in form_urlencoded::parse(encoded) {
            form.fields.entry(name.into()).or_default().push(value.into());
        }
        form
    }

    pub fn typed(encoded: &[u8]) -> Self {
        Self { is_typed: true, ..Self::parse(encoded) }
    }

    /// See `submissions.rs`.
    pub fn once_field() -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="once" value="{}">"#,
            Secret::generate("").reveal()
        ))
    }

    /// Whether somebody has answered the question about it.
    pub fn is_confirmed(&self) -> bool {
        self.is_true("confirmed")
    }

    /// Whether what was typed in it is to be kept. See `drafts.rs`.
    pub fn is_draft(&self) -> bool {
        self.is_true("draft") && crate::links::is_local_path(self.get("page"))
    }

    pub fn encode_as_draft(&self) -> String {
        let typed = self.pairs().filter(|(name, _)| !ENVELOPE.contains(name));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(typed).finish()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)))
    }

    pub fn values(&self, name: &str) -> &[String] {
        self.fields.get(name).map_or(&[], Vec::as_slice)
    }

    /// For passwords, in which spaces count.
    pub fn untrimmed(&self, name: &str) -> &str {
        self.values(name).first().map_or("", String::as_str)
    }

    /// The first value, trimmed. Empty if the field was not sent.
    pub fn get(&self, name: &str) -> &str {
        self.untrimmed(name).trim()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.fields.insert(name.into(), vec![value.to_string()]);
    }

    /// Fills the form from a value's JSON. A list of objects becomes numbered rows.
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

    /// The rest of each field name that starts with `prefix`.
    pub(super) fn names_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields.range(prefix.to_owned()..).map_while(move |(name, _)| name.strip_prefix(prefix))
    }

    /// Whether any field whose name starts with `prefix` is filled in.
    pub fn has_any(&self, prefix: &str) -> bool {
        self.names_under(prefix).any(|rest| !self.get(&format!("{prefix}{rest}")).is_empty())
    }

    pub fn remove_prefixed(&mut self, prefix: &str) {
        self.fields.retain(|name, _| !name.starts_with(prefix));
    }

    /// The given fields as a JSON object, without those that are empty.
    pub fn read_object(
        &self,
        prefix: &str,
        fields: &[(&str, FieldType)],
    ) -> Result<Map<String, Value>, Invalid> {
        let mut object = Map::new();
        for (field, field_type) in fields {
            let name = format!("{prefix}{field}");
            object.extend(
                field_type
                    .read(self.values(&name))
                    .map_err(|reason| Invalid::at(&name, reason))?
                    .map(|value| (field.to_string(), value)),
            );
        }
        Ok(object)
    }

    pub fn read<T: DeserializeOwned>(
        &self,
        prefix: &str,
        fields: &[(&str, FieldType)],
    ) -> Result<T, Invalid> {
        convert(prefix, self.read_object(prefix, fields)?)
    }

    pub fn optional<T: DeserializeOwned>(
        &self,
        name: &str,
        field_type: FieldType,
    ) -> Result<Option<T>, Invalid> {
        let value = field_type.read(self.values(name)).and_then(|value| {
            value.map(serde_json::from_value).transpose().map_err(|error| error.to_string())
        });
        value.map_err(|reason| Invalid::at(name, reason))
    }

    pub fn required<T: DeserializeOwned>(
        &self,
        name: &str,
        field_type: FieldType,
    ) -> Result<T, Invalid> {
        self.optional(name, field_type)?.ok_or_else(|| Invalid::missing(name))
    }

    /// The start of the day in the field `expires_at`. The error calls what expires `what`.
    pub fn expiry(
        &self,
        what: &str,
        calendars: &Calendars,
        now: Time,
    ) -> Result<Option<Time>, Invalid> {
        let day = self.optional::<Date>("expires_at", FieldType::Date)?;
        let end = day.map(|day| calendars.start_of(day));
        if end.is_some_and(|end| end <= now) {
            let reason = format!("choose a day after today: {what} ends when that day begins");
            return Err(Invalid::at("expires_at", reason));
        }
        Ok(end)
    }

    pub fn paging(&self) -> Result<Paging, Invalid> {
        Ok(Paging { cursor: self.optional("cursor", FieldType::Text)?, limit: Some(50) })
    }
}
