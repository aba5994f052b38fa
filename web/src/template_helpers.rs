//! What templates ask of the `Visitor`: hidden form fields, times in the right zone, and page links.

use std::borrow::Borrow;

use askama::filters::{Html, Safe, escape};
use kontingent_domain::{Calendars, Interval, Time};

use crate::{forms::Form, humanize, links, security, visitor::Visitor};

impl Visitor {
    /// Every form that is posted within a session needs this, or `draft_fields`.
    pub fn form_fields(&self) -> Safe<String> {
        let Ok(page) = escape(&self.page, Html);
        Safe(format!(
            r#"<input type="hidden" name="token" value="{}">{}<input type="hidden" name="page" value="{page}">"#,
            security::csrf_token(&self.session),
            Form::once_field().0,
        ))
    }

    /// For a form whose content is worth keeping as a draft, and has no secret in it.
    pub fn draft_fields(&self) -> Safe<String> {
        Safe(self.form_fields().0 + r#"<input type="hidden" name="draft" value="true">"#)
    }

    /// A fresh id for what the form creates, so that a retry after a failure creates it only once.
    pub fn new_id_field(&self, prefix: &str) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="id" value="{}">"#,
            kontingent_store::new_id(prefix)
        ))
    }

    pub fn zone(&self, at: &Time) -> String {
        self.calendars().zone(*at).to_string()
    }

    /// The tenant's calendars on a page about a tenant, and otherwise UTC.
    pub fn calendars(&self) -> Calendars {
        self.tenant.as_ref().map(|tenant| tenant.calendars.clone()).unwrap_or_default()
    }

    pub fn format_time(&self, at: Time, pattern: &str) -> String {
        self.calendars().format(at, pattern)
    }

    pub fn day(&self, at: &Time) -> String {
        self.format_time(*at, "%-d %b %Y")
    }

    pub fn time(&self, at: &Time) -> String {
        self.format_time(*at, "%-d %b %Y, %H:%M")
    }

    pub fn ago(&self, at: impl Borrow<Time>) -> String {
        match self.now().0 - at.borrow().0 {
            ..5000 => "just now".into(),
            ms => format!("{} ago", humanize::rough_duration(ms)),
        }
    }

    pub fn period(&self, period: &Interval) -> String {
        humanize::period(&self.calendars(), *period)
    }

    pub fn time_or(&self, at: &Option<Time>, otherwise: &str) -> String {
        at.as_ref().map_or(otherwise.into(), |at| self.time(at))
    }

    /// This page with another `cursor`. An empty one leads to the first page.
    pub fn link_with_cursor(&self, cursor: &str) -> String {
        let others = self.query.pairs().filter(|(name, _)| *name != "cursor");
        let cursor = (!cursor.is_empty()).then_some(("cursor", cursor));
        links::with_query(&self.page, &others.chain(cursor).collect::<Vec<_>>())
    }
}
