//! What templates ask of the `Visitor`: hidden form fields, times in the right zone, and page links.

use askama::filters::Safe;
use kontingent_domain::{Calendars, Time};

use crate::{links, security, visitor::Visitor};

impl Visitor {
    /// Every form that is posted within a session needs this.
    pub fn csrf_field(&self) -> Safe<String> {
        Safe(format!(
            r#"<input type="hidden" name="token" value="{}">"#,
            security::csrf_token(&self.session)
        ))
    }

    /// A fresh id for what the form creates, so that sending the form twice creates it only once.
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

    pub fn time_or(&self, at: &Option<Time>, otherwise: &str) -> String {
        at.as_ref().map_or(otherwise.into(), |at| self.time(at))
    }

    /// This page with another `cursor`.
    pub fn link_with_cursor(&self, cursor: &str) -> String {
        let others = self.query.pairs().filter(|(name, _)| *name != "cursor");
        links::with_query("", &others.chain([("cursor", cursor)]).collect::<Vec<_>>())
    }
}
