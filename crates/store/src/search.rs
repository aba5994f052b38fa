//! Searching for a part of a text, in upper or lower case.

use std::collections::BTreeSet;

/// A regular expression for Postgres's `~` that finds `text` in any case. Postgres's own `lower` and
/// `~*` follow the database's locale, which may know only ASCII.
pub fn search_pattern(text: &str) -> String {
    let in_any_case = |letter: char| {
        let upper = letter.to_uppercase().to_string();
        // Through the upper case and back, `ς` also finds `σ`, and `ß` finds `ss`.
        let lower = upper.to_lowercase();
        let at_end_of_word = lower.replace('σ', "ς");
        let cases =
            [lower, at_end_of_word, upper, letter.to_lowercase().to_string(), letter.into()];
        match Vec::from_iter(BTreeSet::from(cases)).as_slice() {
            _ if letter.is_ascii_punctuation() => format!("\\{letter}"),
            [only] => only.clone(),
            several => format!("(?:{})", several.join("|")),
        }
    };
    text.chars().map(in_any_case).collect()
}
