//! A file of existing keys: a CSV, or what `aws apigateway get-api-keys --include-values` prints.

use std::collections::{HashMap, HashSet};

use kontingent_domain::{Name, listing};
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    key_csv,
    key_row::{Fields, ReadRow, Row},
    names::UniqueNames,
};
use crate::{Faults, file};

pub(super) const ONE_PAGE: &str = "is only one page, as it has a `NextToken` or a `position`. Export it again without --max-items and --no-paginate.";

#[derive(Default)]
pub struct KeyFile {
    pub(super) rows: Vec<Row>,
    /// The rows that could not be read.
    pub(super) rejected: Faults,
    pub warning: Option<String>,
}

#[derive(Deserialize)]
struct AwsKeys {
    items: Vec<Spanned<AwsKey>>,
    #[serde(rename = "NextToken")]
    next_token: Option<String>,
    position: Option<String>,
}

#[derive(Deserialize)]
struct AwsKey {
    id: Option<String>,
    value: Option<String>,
    name: Option<String>,
    description: Option<String>,
    enabled: Option<bool>,
}

impl KeyFile {
    pub fn read(bytes: &[u8]) -> Result<Self, Faults> {
        let text = file::decode(bytes)
            .map_err(|line| Faults::one(line, "this is not UTF-8; save the file in UTF-8"))?;
        let (mut file, mut first_lines) = (Self::default(), HashMap::new());
        let rows = if text.trim_start().starts_with('{') {
            let AwsKeys { items, next_token, position } = file::parse(bytes)?;
            file.warning = next_token.or(position).map(|_| format!("The file of keys {ONE_PAGE}"));
            items.into_iter().map(read_aws_key).collect()
        } else if text.trim_start().starts_with('[') {
            return Err(Faults::one(
                1,
                "this is a bare list; export the keys again without --query",
            ));
        } else {
            let (rows, unread) = key_csv::read(&text)?;
            file.warning = (!unread.is_empty()).then(|| format!("These columns are not read: {}. If they say that a key is revoked, has expired or is for tests, leave its row out, or set `enabled` to false.", listing(unread)));
            rows
        };
        for (line, row) in rows {
            match row.map(|row| (first_lines.insert(row.hash, line), row)) {
                Ok((None, row)) => file.rows.push(row),
                Ok((Some(other), _)) => {
                    file.rejected.add(line, format!("key: line {other} has the same one"))
                }
                Err(reason) => file.rejected.add(line, reason),
            }
        }
        Ok(file)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each key's hash, and whether it is enabled.
    #[cfg(fuzzing)]
    pub fn keys(&self) -> Vec<([u8; 32], bool)> {
        self.rows.iter().map(|row| (row.hash.0, row.enabled)).collect()
    }

    /// Notes that those of our keys which are also in `members` have this usage plan in AWS.
    pub fn add_plan(&mut self, id: &str, members: Self) -> Result<(), Faults> {
        members.rejected.into_result()?;
        let hashes: HashSet<_> = members.rows.iter().map(|row| row.hash).collect();
        let rows = self.rows.iter_mut().filter(|row| hashes.contains(&row.hash));
        rows.for_each(|row| row.plans.push(id.into()));
        self.warning = self.warning.take().or(members.warning);
        Ok(())
    }

    /// A distinct tenant name for each row, made from the key's name if it has one.
    pub(super) fn tenant_per_key(&self) -> Vec<Option<Name>> {
        let mut names = UniqueNames::default();
        self.rows.iter().map(|row| Some(names.convert(row.name.as_ref()?))).collect()
    }
}

fn read_aws_key(Spanned { value: key, referenced, .. }: Spanned<AwsKey>) -> ReadRow {
    let line = referenced.line();
    let Some(secret) = &key.value else {
        return (line, Err("value: it is missing; export the keys with --include-values".into()));
    };
    let fields = Fields {
        key: secret,
        name: key
            .name
            .iter()
            .chain(&key.id)
            .find(|name| !name.is_empty())
            .map_or("", String::as_str),
        description: key.description.as_deref().unwrap_or_default(),
        enabled: if key.enabled == Some(false) { "false" } else { "true" },
        ..Fields::default()
    };
    (line, Row::read(line, fields))
}
