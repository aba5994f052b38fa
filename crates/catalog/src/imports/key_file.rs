//! Parses a CSV of existing keys, as AWS exports it and as spreadsheets save it.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use csv::{ReaderBuilder, StringRecord, Trim};
use kontingent_domain::{LongText, Name, Text, quote};
use kontingent_store::Secret;

const SECRET_LENGTHS: std::ops::RangeInclusive<usize> = 20..=256;
/// The header may come after a title, so it is looked for in this many rows.
const MAX_TITLE_ROWS: usize = 20;
const COLUMNS: [&str; 6] = ["name", "key", "tenant", "description", "enabled", "usageplanids"];
/// A file must have this many of the first `COLUMNS`.
const REQUIRED_COLUMNS: usize = 2;
const KEY_COLUMN: usize = 1;

pub struct KeyFile {
    pub(super) rows: Vec<Row>,
    /// The rows that could not be read.
    pub(super) rejected: RejectedRows,
}

pub(super) struct Row {
    pub line: u64,
    pub name: Text,
    pub secret: Secret,
    pub tenant: Option<String>,
    pub description: Option<LongText>,
    pub enabled: bool,
    pub plans: Vec<String>,
}

/// What is wrong with a file, by line. No reason quotes a secret.
#[derive(Debug, Default, thiserror::Error)]
pub struct RejectedRows(pub(super) Vec<(u64, String)>);

impl fmt::Display for RejectedRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 100;
        f.write_str("nothing was imported")?;
        self.0
            .iter()
            .take(SHOWN)
            .try_for_each(|(line, reason)| write!(f, "\n  line {line}: {reason}"))?;
        self.0
            .len()
            .checked_sub(SHOWN + 1)
            .map_or(Ok(()), |more| write!(f, "\n  and {} more", more + 1))
    }
}

impl KeyFile {
    pub fn read(bytes: &[u8]) -> Result<Self, RejectedRows> {
        let reject_file = |line, reason: &str| RejectedRows(vec![(line, reason.into())]);
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if is_malformed {
            let line =
                text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
            return Err(reject_file(
                line as u64 + 1,
                "this is not UTF-8; save the file as CSV in UTF-8",
            ));
        }
        let found = [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
            let mut records = records(&text, delimiter);
            let is_header = |(_, cells): &(_, StringRecord)| {
                COLUMNS[..REQUIRED_COLUMNS]
                    .iter()
                    .all(|name| cells.iter().any(|cell| heading(cell) == *name))
            };
            Some((records.by_ref().take(MAX_TITLE_ROWS).find(is_header)?, records, delimiter))
        });
        let ((line, header), records, delimiter) =
            found.ok_or_else(|| reject_file(1, "no row names the columns `name` and `key`"))?;
        let headings: Vec<_> = header.iter().map(heading).collect();
        if let Some(name) = COLUMNS
            .iter()
            .find(|name| headings.iter().filter(|heading| heading == name).count() > 1)
        {
            return Err(reject_file(line, &format!("the column `{name}` is there twice")));
        }

        let columns = COLUMNS.map(|name| headings.iter().position(|heading| heading == name));
        let (mut file, mut first_lines) =
            (Self { rows: Vec::new(), rejected: RejectedRows::default() }, HashMap::new());
        for (line, record) in records {
            let cells = rejoin_quoted_fields(&record, header.len(), delimiter);
            // If a later line of a multi-line field has a secret in the key's column, then that
            // line is really a row, which an unclosed quote has swallowed.
            let is_row = |line: &str| {
                line.split(char::from(delimiter))
                    .nth(columns[KEY_COLUMN].unwrap_or(0))
                    .is_some_and(|key| is_secret(key.trim().trim_matches('"')))
            };
            let row = if cells.iter().any(|cell| cell.lines().skip(1).any(is_row)) {
                Err("a quote is not closed, and takes in the rows after it".into())
            } else if cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                Err("it has more fields than the header; put quotes around one that holds the separator".into())
            } else {
                Row::read(
                    line,
                    columns.map(|column| {
                        column.and_then(|column| cells.get(column)).map_or("", String::as_str)
                    }),
                )
            };
            match row.map(|row| (*first_lines.entry(row.secret.hash()).or_insert(line), row)) {
                Ok((first, row)) if first == line => file.rows.push(row),
                Ok((first, _)) => {
                    file.rejected.0.push((line, format!("key: line {first} has the same one")))
                }
                Err(reason) => file.rejected.0.push((line, reason)),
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

    /// A distinct tenant name for each row, made from the key's name.
    pub(super) fn tenant_per_key(&self) -> Vec<Name> {
        let mut names = UniqueNames::default();
        self.rows.iter().map(|row| names.convert(&row.name)).collect()
    }
}

/// Converts texts to valid names, and keeps them distinct by adding `-2`, `-3` and so on.
#[derive(Default)]
pub(super) struct UniqueNames {
    taken: HashSet<Name>,
    last_numbers: HashMap<Name, usize>,
}

impl UniqueNames {
    pub fn convert(&mut self, text: &str) -> Name {
        let plain = Name::convert(text);
        let (mut name, number) =
            (plain.clone(), self.last_numbers.entry(plain.clone()).or_insert(1));
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = Name::convert(&format!("{plain:.55}-{number}"));
        }
        name
    }
}

/// The records that are not empty, each with its line number.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    records.filter(|record| !record.as_slice().is_empty()).filter_map(move |record| {
        // A record's position is where the reader stood before any blank lines.
        let position = record.position()?;
        let blank =
            text.bytes().skip(position.byte() as usize).take_while(|byte| *byte == b'\n').count();
        Some((position.line() + blank as u64, record))
    })
}

fn is_secret(text: &str) -> bool {
    SECRET_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn heading(cell: &str) -> String {
    cell.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// AWS accepts single quotes, and spaces before a quote. The CSV reader does not, and splits such a
/// field at each delimiter in it. This joins the parts again, while the record has more cells than
/// the header's `width`.
fn rejoin_quoted_fields(record: &StringRecord, width: usize, delimiter: u8) -> Vec<String> {
    let (mut cells, mut rest) = (Vec::new(), &record.iter().collect::<Vec<_>>()[..]);
    while let [first, ..] = rest {
        let quote_mark = first.chars().next().filter(|quote_mark| ['\'', '"'].contains(quote_mark));
        let is_end = |(index, cell): (usize, &&str)| {
            quote_mark.is_some_and(|quote_mark| cell.ends_with(quote_mark))
                && (index > 0 || cell.len() > 1)
        };
        let spare = (cells.len() + rest.len()).saturating_sub(width);
        let last = rest.iter().enumerate().take(spare + 1).position(is_end);
        let (own, others) = rest.split_at(last.unwrap_or(0) + 1);
        let joined = own.join(&char::from(delimiter).to_string());
        cells.push(if last.is_some() { joined[1..joined.len() - 1].trim().into() } else { joined });
        rest = others;
    }
    cells
}

impl Row {
    fn read(
        line: u64,
        [name, key, tenant, description, enabled, plans]: [&str; 6],
    ) -> Result<Self, String> {
        if key.to_uppercase().contains("E+") && key.replace(',', ".").parse::<f64>().is_ok() {
            return Err("key: a spreadsheet has rounded it as a number; export it again, and open that column as text".into());
        } else if !is_secret(key) {
            let (least, most) = SECRET_LENGTHS.into_inner();
            return Err(format!(
                "key: must have {least} to {most} ASCII characters and no space, and has {}",
                key.chars().count()
            ));
        }
        let enabled = match &*enabled.to_lowercase() {
            "" | "true" | "yes" | "1" => true,
            "false" | "no" | "0" => false,
            _ if enabled.len() < *SECRET_LENGTHS.start() => {
                return Err(format!("enabled: must be `true` or `false`, not {}", quote(enabled)));
            }
            _ => return Err("enabled: must be `true` or `false`".into()),
        };
        let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        let description = (!description.is_empty()).then(|| description.parse());
        Ok(Self {
            line,
            name: name.parse().map_err(|reason| format!("name: {reason}"))?,
            secret: Secret::imported(key),
            tenant: (!tenant.is_empty()).then(|| tenant.into()),
            description: description
                .transpose()
                .map_err(|reason| format!("description: {reason}"))?,
            enabled,
            plans: plans
                .split([',', ';', '\t'])
                .map(str::trim)
                .filter(|id| !id.is_empty())
                .map(Into::into)
                .collect(),
        })
    }
}
