//! One field as a page shows it: its label, what was typed, and what is wrong with it.

use askama::Template;

use super::{Form, field_type::is_ambiguous};

#[derive(Template)]
#[template(path = "parts/field.html")]
pub struct Field<'a> {
    form: &'a Form,
    name: String,
    label: String,
    /// An input's `type`, or `select`, `boxes` or `lines`.
    kind: &'static str,
    hint: &'static str,
    example: String,
    autocomplete: &'static str,
    /// Values with their labels.
    choices: Vec<(String, String)>,
    /// The choices of its row's `type` or `model` with which it is shown.
    only_for: &'static str,
    is_money: bool,
}

impl askama::filters::HtmlSafe for Field<'_> {}

impl Form {
    pub fn text(&self, name: impl AsRef<str>, label: impl ToString) -> Field<'_> {
        Field {
            form: self,
            name: name.as_ref().into(),
            label: label.to_string(),
            kind: "text",
            hint: "",
            example: String::new(),
            autocomplete: "off",
            choices: Vec::new(),
            only_for: "",
            is_money: false,
        }
    }

    /// A field of a row.
    pub fn of(&self, row: &str, name: &str, label: &str) -> Field<'_> {
        self.text(format!("{row}{name}"), label)
    }
}

impl Field<'_> {
    pub fn kind(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn example(self, example: impl ToString) -> Self {
        Self { example: example.to_string(), ..self }
    }

    pub fn complete(self, autocomplete: &'static str) -> Self {
        Self { autocomplete, ..self }
    }

    pub fn only_for(self, only_for: &'static str) -> Self {
        Self { only_for, ..self }
    }

    pub fn money(self) -> Self {
        Self { is_money: true, ..self }
    }

    /// Choices such as `deny=Refuse|allow=Admit`; one without `=` is its own label.
    pub fn select(mut self, choices: &str) -> Self {
        let choice = |choice: &str| {
            choice
                .split_once('=')
                .map_or((choice.into(), crate::humanize::capital(choice)), |(value, label)| {
                    (value.into(), label.into())
                })
        };
        self.choices.extend(choices.split_terminator('|').map(choice));
        self.kind("select")
    }

    pub fn among(mut self, names: impl IntoIterator<Item: ToString>) -> Self {
        self.choices.extend(names.into_iter().map(|name| (name.to_string(), name.to_string())));
        self.kind("select")
    }

    fn value(&self) -> String {
        match self.form.all(&self.name).join(if self.kind == "lines" { "\n" } else { ", " }) {
            _ if self.kind == "password" => String::new(),
            // A stored 1.234 must come back as what it is. Nothing that was typed is changed.
            amount
                if self.is_money && is_ambiguous(&amount) && self.form.get("token").is_empty() =>
            {
                amount + "0"
            }
            value => value,
        }
    }

    /// The choices, and a stored value that is not among them.
    fn options(&self) -> Vec<(String, String)> {
        let is_other = |value: &&String| !self.choices.iter().any(|(own, _)| own == *value);
        let others =
            self.form.all(&self.name).iter().filter(is_other).filter(|value| !value.is_empty());
        self.choices
            .iter()
            .cloned()
            .chain(others.map(|value| (value.clone(), crate::humanize::capital(value))))
            .collect()
    }

    fn has(&self, value: &str) -> bool {
        self.form.all(&self.name).iter().any(|own| own == value)
    }

    fn error(&self) -> Option<&str> {
        self.form
            .fault
            .as_ref()
            .filter(|fault| fault.field.as_ref() == Some(&self.name))
            .map(|fault| &*fault.message)
    }

    fn has_focus(&self) -> bool {
        self.error().is_some() || self.form.focus.as_ref() == Some(&self.name)
    }
}
