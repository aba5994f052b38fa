//! Lists in a form, such as limits and tiers, and the buttons that add and remove their rows.

use std::collections::{BTreeMap, BTreeSet};

use kontingent_domain::{Invalid, Name};

use super::{Form, Kind};

/// Above the most limits, charges or tiers that can be saved.
const MAX_ROWS: usize = 128;

impl Form {
    /// Enters a map by name as rows.
    pub fn fill_rows<'a, T: serde::Serialize + 'a>(
        &mut self,
        list: &str,
        rows: impl IntoIterator<Item = (&'a Name, &'a T)>,
    ) {
        self.remove(&format!("{list}."));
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

    /// What the fields of each row start with, such as `limits.0.`.
    pub fn rows(&self, list: &str) -> Vec<String> {
        self.indexes(list)
            .into_iter()
            .take(MAX_ROWS)
            .map(|index| format!("{list}.{index}."))
            .collect()
    }

    pub fn add_row(&mut self, list: &str, first_field: &str) -> String {
        let row = format!(
            "{list}.{}.",
            self.indexes(list).last().map_or(0, |last| last.saturating_add(1))
        );
        self.set(format!("{row}{first_field}"), "");
        self.focus = Some(format!("{row}{first_field}"));
        row
    }

    /// Before the last, which has no end.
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

    /// Does what a button for rows asks for. Returns whether it was `Save` instead.
    pub fn is_to_be_saved(&mut self) -> bool {
        match self.get("do").to_owned().split_once(':') {
            Some(("add", list)) if list.ends_with("tiers") => self.add_tier(list),
            Some(("add", list)) => drop(self.add_row(list, "name")),
            Some(("remove", row)) => self.remove(row),
            _ => {}
        }
        self.get("do") == "save"
    }

    /// Rows with a `name` each, as a map.
    pub fn named<T>(
        &self,
        list: &str,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<BTreeMap<Name, T>, Invalid> {
        let mut all = BTreeMap::new();
        for row in self.rows(list) {
            if all.insert(self.required(&format!("{row}name"), Kind::Text)?, read(&row)?).is_some()
            {
                return Err(Invalid::at(format!("{row}name"), "another one has this name"));
            }
        }
        Ok(all)
    }
}
