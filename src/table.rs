//! Prints a command's results as a table or as JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

/// Prints the given fields of each row in aligned columns, numbers to the right.
pub fn print<T: Serialize>(columns: &[&str], rows: &[T]) -> io::Result<()> {
    let mut lines = vec![
        columns.iter().map(|column| column.replace('_', " ").to_uppercase()).collect::<Vec<_>>(),
    ];
    let mut numeric = vec![false; columns.len()];
    for row in rows {
        // Through JSON text, because `Value` cannot hold every 128-bit integer.
        let row: std::collections::BTreeMap<String, Box<serde_json::value::RawValue>> =
            serde_json::from_str(&serde_json::to_string(row)?)?;
        let cell = |(index, column): (usize, &&str)| {
            let raw = row.get(*column).map_or("null", |raw| raw.get());
            match serde_json::from_str(raw) {
                Ok(Value::String(text)) => text,
                Ok(Value::Null) => "-".into(),
                value => {
                    numeric[index] |= matches!(value, Ok(Value::Number(_)));
                    raw.into()
                }
            }
        };
        lines.push(columns.iter().enumerate().map(cell).collect());
    }
    let width = |index: usize| {
        lines.iter().map(|line| line[index].chars().count()).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let mut out = io::BufWriter::new(io::stdout().lock());
    for line in &lines {
        let padded = |((cell, width), numeric): ((&String, &usize), &bool)| {
            if *numeric { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        };
        let cells: Vec<_> = line.iter().zip(&widths).zip(&numeric).map(padded).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    out.flush()
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)
}

/// Prints all fields of the rows as JSON, or the given columns as a table.
pub fn show<T: Serialize>(as_json: bool, columns: &[&str], rows: &[T]) -> io::Result<()> {
    if as_json { print_json(&rows) } else { print(columns, rows) }
}
