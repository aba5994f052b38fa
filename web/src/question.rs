//! The page that says what an action will do, before it is done. Its button sends the same form
//! again, with `confirmed`.

use askama::Template;

use crate::{PageResult, forms::Form, frame::keep_in_history, humanize, visitor::Visitor};

/// The rest of a longer list is folded away.
const ITEMS_IN_VIEW: usize = 8;

pub struct Question {
    title: String,
    /// Sentences, each with a list below it, which may be empty.
    points: Vec<(String, Vec<String>)>,
    /// HTML that follows the points.
    details: String,
}

#[derive(Template)]
#[template(path = "question.html")]
struct Page<'a> {
    v: &'a Visitor,
    form: &'a Form,
    question: &'a Question,
}

impl Question {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), points: Vec::new(), details: String::new() }
    }

    pub fn say(mut self, sentence: impl Into<String>) -> Self {
        self.points.push((sentence.into(), Vec::new()));
        self
    }

    pub fn say_if(self, is_true: bool, sentence: impl Into<String>) -> Self {
        if is_true { self.say(sentence) } else { self }
    }

    /// Says nothing if there are no items.
    pub fn list(
        mut self,
        sentence: impl Into<String>,
        items: impl IntoIterator<Item = String>,
    ) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        self.points.extend((!items.is_empty()).then(|| (sentence.into(), items)));
        self
    }

    /// Fields in it are sent with the answer.
    pub fn show(mut self, details: impl Template) -> Self {
        self.details += &details.to_string();
        self
    }

    pub fn has_points(&self) -> bool {
        !self.points.is_empty()
    }
}

impl Visitor {
    pub async fn ask(&self, form: &Form, question: Question) -> PageResult {
        self.keep_draft(form).await?;
        self.page(&question.title, Page { v: self, form, question: &question }).map(keep_in_history)
    }
}
