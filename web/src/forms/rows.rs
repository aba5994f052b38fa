//! Lists in a form, such as limits and tiers. Each item is a numbered row, whose fields share a
//! prefix such as `limits.0.`.

use std::collections::{BTreeMap, BTreeSet};

use kontingent_domain::{Invalid, Name};

use super::{Button, FieldType, Form};

/// More than the limits, charges or tiers that can be saved.
const MAX_ROWS: usize = 128;

impl Form {
    /// Replaces the list's rows with one for each entry of a map. The key goes in the field `name`.
    pub fn fill_rows<'a, T: serde::Serialize + 'a>(
        &mut self,
        list: &str,
        rows: impl IntoIterator<Item = (&'a Name, &'a T)>,
    ) {
        self.remove_prefixed(&format!("{list}."));
        for (index, (name, row)) in rows.into_iter().enumerate() {
            self.set(format!("{list}.{index}.name"), name);
            self.fill(&format!("{list}.{index}."), row);
        }
    }

    fn indexes(&self, list: &str) -> BTreeSet<u16> {
        self.names_under(&format!("{list}."))
            .filter_map(|rest| rest.split_once('.')?.0.parse().ok())
            .collect()
    }

    /// The prefix of each row.
    pub fn rows(&self, list: &str) -> Vec<String> {
        self.indexes(list)
            .into_iter()
            .take(MAX_ROWS)
            .map(|index| format!("{list}.{index}."))
            .collect()
    }

    /// Returns the new row's prefix.
    pub fn add_row(&mut self, list: &str, first_field: &str) -> String {
        let row = format!(
            "{list}.{}.",
            self.indexes(list).last().map_or(0, |last| last.saturating_add(1))
        );
        self.set(format!("{row}{first_field}"), "");
        self.focus = Some(format!("{row}{first_field}"));
        row
    }

    /// The last tier has no upper bound, so the new tier goes before it.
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

    /// Adds or removes a row, if that is what the pressed button asks for.
    pub fn apply_row_button(&mut self) {
        match self.button() {
            Button::AddRow(list) if list.ends_with("tiers") => self.add_tier(&list),
            Button::AddRow(list) => drop(self.add_row(&list, "name")),
            Button::RemoveRow(row) => self.remove_prefixed(&row),
            _ => {}
        }
    }

    /// Reads the rows into a map, by their field `name`.
    pub fn read_named_rows<T>(
        &self,
        list: &str,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<BTreeMap<Name, T>, Invalid> {
        let mut all = BTreeMap::new();
        for row in self.rows(list) {
            if all
                .insert(self.required(&format!("{row}name"), FieldType::Text)?, read(&row)?)
                .is_some()
            {
                return Err(Invalid::at(format!("{row}name"), "another one has this name"));
            }
        }
        Ok(all)
    }
}
