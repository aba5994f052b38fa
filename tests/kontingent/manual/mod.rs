//! The manual is true: its links lead somewhere, and its examples do what it shows.

mod answers;
mod blocks;
mod examples;
mod links;
mod terminal;

use std::{
    fs,
    path::{Path, PathBuf},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(file: impl AsRef<Path>) -> String {
    let file = Path::new(ROOT).join(file);
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// Every file and directory under `directory`, relative to the root, except Git's and Cargo's own.
fn paths_under(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(Path::new(ROOT).join(&directory)).unwrap() {
        let entry = entry.unwrap();
        if [".git", "target", "node_modules"].iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        let path = directory.as_ref().join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            paths.extend(paths_under(&path));
        }
        paths.push(path);
    }
    paths.sort();
    paths
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}
