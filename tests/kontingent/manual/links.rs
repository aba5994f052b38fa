//! Links, anchors and the paths that the text names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{ROOT, is_markdown, line_at, paths_under, read};

const EXTENSIONS_OF_SOURCES: [&str; 6] = ["css", "html", "lua", "md", "rs", "sql"];

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = text.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}

fn link_resolves(page: &Path, link: &str) -> bool {
    if link.contains("://") {
        return true;
    }
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let page = Path::new(ROOT).join(page);
    let target = if file.is_empty() { page } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&read(target)).iter().any(|it| it == anchor))
}

/// Tells `src/main.rs`, `deploy/` and `scripts/archive` from `/v1/check` and `Europe/Berlin`.
fn names_a_path(code: &str) -> bool {
    let is_plain = code.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
    let extension = Path::new(code).extension().and_then(|extension| extension.to_str());
    is_plain
        && match code.split_once('/') {
            Some(("", _)) => false,
            Some((first, _)) => {
                code.ends_with('/') || extension.is_some() || Path::new(ROOT).join(first).is_dir()
            }
            None => extension.is_some_and(|extension| EXTENSIONS_OF_SOURCES.contains(&extension)),
        }
}

/// A page may leave out the start of a path, where the context gives it.
fn path_resolves(paths: &[PathBuf], named: &str) -> bool {
    paths.iter().any(|path| path.ends_with(named.trim_start_matches("./")))
}

fn broken_references(paths: &[PathBuf], page: &Path, text: &str) -> Vec<String> {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter();
    let broken = events.filter_map(|(event, range)| {
        let reference = match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                if !link_resolves(page, &dest_url) =>
            {
                dest_url
            }
            Event::Code(code) if names_a_path(&code) && !path_resolves(paths, &code) => code,
            _ => return None,
        };
        Some(format!("{}:{}: {reference}", page.display(), line_at(text, range.start)))
    });
    broken.collect()
}

#[test]
fn every_link_anchor_and_named_path_resolves() {
    let paths = paths_under("");
    let pages: Vec<_> = paths.iter().filter(|path| is_markdown(path)).collect();
    assert!(pages.iter().any(|page| page.starts_with("docs/guides")));
    let broken: Vec<_> =
        pages.iter().flat_map(|page| broken_references(&paths, page, &read(page))).collect();
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_wrong_link_anchor_or_path_is_found() {
    let text = "[a](../README.md#licence) `src/main.rs` `/v1/check` `Europe/Berlin` `./run`\n\
                [b](gone.md) [c](../README.md#gone) [d](#gone) ![e](gone.png)\n\
                `src/gone` `gone/main.rs` `gone/` `gone.rs`";
    let broken = broken_references(&paths_under(""), Path::new("docs/glossary.md"), text);
    insta::assert_snapshot!(broken.join("\n"), @"
    docs/glossary.md:2: gone.md
    docs/glossary.md:2: ../README.md#gone
    docs/glossary.md:2: #gone
    docs/glossary.md:2: gone.png
    docs/glossary.md:3: src/gone
    docs/glossary.md:3: gone/main.rs
    docs/glossary.md:3: gone/
    docs/glossary.md:3: gone.rs
    ");
}

/// As in a comment, a script or an alert rule.
#[test]
fn every_page_that_another_file_mentions_exists() {
    let (mut mentions, mut broken) = (0, Vec::new());
    for file in paths_under("").iter().filter(|file| !is_markdown(file)) {
        // Directories and pictures have no text.
        let text = fs::read_to_string(Path::new(ROOT).join(file)).unwrap_or_default();
        for word in text.split(|it: char| !it.is_alphanumeric() && !"/._-".contains(it)) {
            let page = word.trim_end_matches('.');
            if page.starts_with("docs/") && is_markdown(Path::new(page)) {
                mentions += 1;
                if !Path::new(ROOT).join(page).exists() {
                    broken.push(format!("{}: {page}", file.display()));
                }
            }
        }
    }
    assert!(mentions > 0 && broken.is_empty(), "these pages are gone:\n{}", broken.join("\n"));
}
