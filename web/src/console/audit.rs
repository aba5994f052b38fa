//! The audit log.

use askama::Template;
use kontingent_identity::audit::{self, Entry};
use kontingent_store::{Page, differences};
use serde_json::Value;

use crate::{PageResult, forms::FieldType, visitor::Visitor};

#[derive(Template)]
#[template(path = "console/audit.html")]
struct List<'a> {
    v: &'a Visitor,
    page: Page<Entry>,
}

/// Leaves out fields that were added or removed with an empty value.
fn changes(entry: &Entry) -> Vec<String> {
    let [before, after] =
        [&entry.before, &entry.after].map(|state| state.as_ref().unwrap_or(&Value::Null));
    let mut lines = differences(before, after);
    lines.retain(|line| {
        !(line.starts_with(['+', '-']) && (line.ends_with(": null") || line.ends_with(": []")))
    });
    lines
}

fn verb(entry: &Entry) -> &'static str {
    match (&entry.before, &entry.after) {
        (None, None) => "Erased record of",
        (None, _) => "Created",
        (_, None) => "Deleted",
        _ => "Changed",
    }
}

pub async fn list(v: Visitor) -> PageResult {
    let filter = v.query.read(
        "",
        &[("kind", FieldType::Text), ("tenant", FieldType::Text), ("actor", FieldType::Text)],
    )?;
    let page = audit::list(v.store(), &v.actor, &filter, &v.query.paging()?).await?;
    v.page("Audit log", List { v: &v, page })
}
