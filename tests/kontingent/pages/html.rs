//! Reads a page as a browser without JavaScript would: its text, its links, and what its forms send.

#[derive(Clone, Debug, Default)]
pub struct HtmlForm {
    /// Empty for the page's own address.
    pub action: String,
    pub fields: Vec<(String, String)>,
    /// The names of the fields that people type into.
    pub typed: Vec<String>,
}

fn unescaped(html: &str) -> String {
    [
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&#60;", "<"),
        ("&#62;", ">"),
        ("&#38;", "&"),
        ("&amp;", "&"),
    ]
    .iter()
    .fold(html.into(), |text: String, (entity, letter)| text.replace(entity, letter))
}

/// `element` starts within its opening tag.
fn attribute(element: &str, name: &str) -> Option<String> {
    between(element.split('>').next()?, &format!(" {name}=\""), "\"").next().map(unescaped)
}

/// What a person reads, on one line.
pub fn words(html: &str) -> String {
    let pieces: Vec<_> = html
        .split('<')
        .map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text))
        .collect();
    unescaped(&pieces.join(" ")).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Where the first link whose text starts with these words leads.
pub fn link(page: &str, start: &str) -> Option<String> {
    between(page, "<a", "</a>")
        .find(|link| words(link).starts_with(start))
        .and_then(|link| attribute(link, "href"))
}

impl HtmlForm {
    /// The first form with a button that says `button`, as pressing that sends it.
    pub fn with_button(page: &str, button: &str) -> Self {
        let found = between(page, "<form", "</form>").find_map(|form| {
            Some((form, between(form, "<button", "</button>").find(|own| words(own) == button)?))
        });
        let (html, button) =
            found.unwrap_or_else(|| panic!("no button {button:?} in: {}", words(page)));
        let action =
            attribute(button, "formaction").or(attribute(html, "action")).unwrap_or_default();
        let mut form = Self { action, ..Self::default() };
        for input in between(html, "<input", ">") {
            let (name, kind) =
                (attribute(input, "name").unwrap(), attribute(input, "type").unwrap());
            if !["hidden", "checkbox", "password"].contains(&&*kind) {
                form.typed.push(name.clone());
            }
            if kind != "checkbox" || input.contains(" checked") {
                form.fields.push((name, attribute(input, "value").unwrap_or_default()));
            }
        }
        for select in between(html, "<select", "</select>") {
            let options = || between(select, "<option", ">");
            let chosen = options().find(|option| option.ends_with("selected")).or(options().next());
            let value = chosen.and_then(|option| attribute(option, "value"));
            form.fields.extend(attribute(select, "name").zip(value));
        }
        for area in between(html, "<textarea", "</textarea>") {
            form.typed.extend(attribute(area, "name"));
            form.fields.extend(
                attribute(area, "name").zip(Some(unescaped(area.split_once('>').unwrap().1))),
            );
        }
        form.fields.extend(attribute(button, "name").zip(attribute(button, "value")));
        form
    }

    /// `changes` are written as `name=value&name=value`, without any encoding.
    pub fn filled(mut self, changes: &str) -> Self {
        for (name, value) in changes.split('&').filter_map(|change| change.split_once('=')) {
            self.fields.retain(|(own, _)| own != name);
            self.fields.push((name.into(), value.into()));
        }
        self
    }

    pub fn value(&self, name: &str) -> &str {
        self.fields.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.fields).finish()
    }
}

pub fn between<'a>(text: &'a str, start: &str, end: &'a str) -> std::vec::IntoIter<&'a str> {
    text.split(start)
        .skip(1)
        .filter_map(|rest| rest.split(end).next())
        .collect::<Vec<_>>()
        .into_iter()
}
