//! Renders one form field: its label, its value and its error. Templates build one by chaining, as
//! in `form.field("fee", "Fee").money().placeholder("49.00")`.

use askama::Template;

use super::{Form, field_type::unambiguous};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Widget {
    /// Holds the `type` of the `<input>`.
    Input(&'static str),
    Password,
    Select,
    Checkboxes,
    Textarea,
}

impl Widget {
    /// The field's CSS class, and for an `<input>` also its `type`.
    fn name(self) -> &'static str {
        match self {
            Self::Input(input_type) => input_type,
            Self::Password => "password",
            Self::Select => "select",
            Self::Checkboxes => "boxes",
            Self::Textarea => "lines",
        }
    }
}

#[derive(Template)]
#[template(path = "parts/field.html")]
pub struct Field<'a> {
    form: &'a Form,
    name: String,
    label: String,
    widget: Widget,
    hint: &'static str,
    placeholder: String,
    autocomplete: &'static str,
    /// Values with their labels.
    choices: Vec<(String, String)>,
    /// If not empty, the stylesheet shows the field only while its row's `type` or `model` is one
    /// of these. They are separated by spaces.
    only_for: String,
    is_money: bool,
}

impl askama::filters::HtmlSafe for Field<'_> {}

impl Form {
    pub fn field(&self, name: impl AsRef<str>, label: impl ToString) -> Field<'_> {
        Field {
            form: self,
            name: name.as_ref().into(),
            label: label.to_string(),
            widget: Widget::Input("text"),
            hint: "",
            placeholder: String::new(),
            autocomplete: "off",
            choices: Vec::new(),
            only_for: String::new(),
            is_money: false,
        }
    }

    pub fn row_field(&self, row: &str, name: &str, label: &str) -> Field<'_> {
        self.field(format!("{row}{name}"), label)
    }
}

impl Field<'_> {
    /// Such as `email` or `date`.
    pub fn input_type(self, input_type: &'static str) -> Self {
        Self { widget: Widget::Input(input_type), ..self }
    }

    pub fn password(self) -> Self {
        Self { widget: Widget::Password, ..self }
    }

    /// Shows the choices from `select` or `select_from` as checkboxes.
    pub fn checkboxes(self) -> Self {
        Self { widget: Widget::Checkboxes, ..self }
    }

    pub fn textarea(self) -> Self {
        Self { widget: Widget::Textarea, ..self }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn placeholder(self, placeholder: impl ToString) -> Self {
        Self { placeholder: placeholder.to_string(), ..self }
    }

    pub fn autocomplete(self, autocomplete: &'static str) -> Self {
        Self { autocomplete, ..self }
    }

    pub fn only_for(self, only_for: impl ToString) -> Self {
        Self { only_for: only_for.to_string(), ..self }
    }

    pub fn money(self) -> Self {
        Self { is_money: true, ..self }
    }

    /// Adds choices, written as `deny=Refuse|allow=Admit`. One without `=` is its own label.
    pub fn select(mut self, choices: &str) -> Self {
        let choice = |choice: &str| {
            choice
                .split_once('=')
                .map_or((choice.into(), crate::humanize::capitalize(choice)), |(value, label)| {
                    (value.into(), label.into())
                })
        };
        self.choices.extend(choices.split_terminator('|').map(choice));
        Self { widget: Widget::Select, ..self }
    }

    /// Adds choices, each a value with its label.
    pub fn select_pairs(mut self, choices: Vec<(String, String)>) -> Self {
        self.choices.extend(choices);
        Self { widget: Widget::Select, ..self }
    }

    pub fn select_from(mut self, names: impl IntoIterator<Item: ToString>) -> Self {
        self.choices.extend(names.into_iter().map(|name| (name.to_string(), name.to_string())));
        Self { widget: Widget::Select, ..self }
    }

    fn value(&self) -> String {
        match self.form.values(&self.name).join(if self.widget == Widget::Textarea {
            "\n"
        } else {
            ", "
        }) {
            _ if self.widget == Widget::Password => String::new(),
            // A stored 1.234 would be refused as ambiguous when it is sent back, so show 1.2340. A
            // form that somebody has typed is left as it is.
            amount if self.is_money && !self.form.is_typed => unambiguous(amount),
            value => value,
        }
    }

    /// The choices, and a stored value that is not among them.
    fn options(&self) -> Vec<(String, String)> {
        let is_other = |value: &&String| !self.choices.iter().any(|(own, _)| own == *value);
        let others =
            self.form.values(&self.name).iter().filter(is_other).filter(|value| !value.is_empty());
        self.choices
            .iter()
            .cloned()
            .chain(others.map(|value| (value.clone(), crate::humanize::capitalize(value))))
            .collect()
    }

    fn is_chosen(&self, value: &str) -> bool {
        self.form.values(&self.name).iter().any(|own| own == value)
    }

    fn error(&self) -> Option<&str> {
        self.form
            .error
            .as_ref()
            .filter(|error| error.field.as_ref() == Some(&self.name))
            .map(|error| &*error.message)
    }

    fn has_focus(&self) -> bool {
        self.error().is_some() || self.form.focus.as_ref() == Some(&self.name)
    }
}
