//! The rules of the code's layout that the compiler does not enforce (see docs/architecture.md).

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{Item, UseTree, Visibility, visit::Visit};

fn crates() -> Vec<PathBuf> {
    let supporting = fs::read_dir("crates").unwrap().map(|entry| entry.unwrap().path());
    [".", "api", "bench", "enforcer", "web"]
        .map(PathBuf::from)
        .into_iter()
        .chain(supporting)
        .collect()
}

/// The words of each SQL query in a crate, from the data that `scripts/queries` keeps for it.
fn queries(root: &Path) -> Vec<Vec<String>> {
    let files = fs::read_dir(root.join(".sqlx")).into_iter().flatten();
    let words = |file: std::io::Result<fs::DirEntry>| {
        let data: serde_json::Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        let sql = data["query"].as_str().unwrap().replace('(', " ( ");
        sql.split_whitespace().map(String::from).collect()
    };
    files.map(words).collect()
}

#[test]
fn each_table_is_written_by_one_crate() {
    let mut writers = BTreeMap::<String, BTreeSet<PathBuf>>::new();
    for root in crates() {
        for query in queries(&root) {
            let words: Vec<_> = [""].into_iter().chain(query.iter().map(String::as_str)).collect();
            for window in words.windows(3) {
                match *window {
                    ["for" | "key" | "do" | "then", "update", _] => {}
                    ["insert" | "merge", "into", table]
                    | ["delete", "from", table]
                    | [_, "update", table] => {
                        let table = table.trim_end_matches([')', ',']);
                        writers.entry(table.into()).or_default().insert(root.clone());
                    }
                    _ => {}
                }
            }
        }
    }
    assert_eq!(writers["usage"], BTreeSet::from(["crates/ledger".into()]));
    writers.retain(|_, crates| crates.len() > 1);
    assert_eq!(writers, BTreeMap::new());
}

#[test]
fn every_insert_names_its_columns() {
    let queries: Vec<_> = crates().iter().flat_map(|root| queries(root)).collect();
    let inserts = queries.iter().flat_map(|query| {
        let starts = (0..query.len()).filter(|at| query[*at] == "insert");
        starts.map(|at| query[at + 1..].iter().map(String::as_str).collect::<Vec<_>>())
    });
    let (named, unnamed): (Vec<_>, Vec<_>) = inserts.partition(|insert| {
        matches!(insert[..], ["(", ..] | ["into", _, "(", ..] | ["into", _, "as", _, "(", ..])
    });
    assert!(!named.is_empty());
    assert_eq!(unnamed.iter().map(|insert| insert.join(" ")).collect::<Vec<_>>(), [""; 0]);
}

/// A path such as `crate::keys::Key`, by its segments.
type ItemPath = Vec<String>;

/// What one source file takes from others.
#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each `use` brings in, by the name that it has here.
    imports: BTreeMap<String, ItemPath>,
    /// The paths in its code, and its private imports. A `pub use` alone only passes a name on.
    mentions: Vec<ItemPath>,
}

impl Module {
    fn import(&mut self, mut path: ItemPath, tree: &UseTree, is_private: bool) {
        let (item, name) = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.import(path, &next.tree, is_private);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|one| self.import(path.clone(), one, is_private));
            }
            UseTree::Glob(_) => return,
            UseTree::Name(one) => (&one.ident, None),
            UseTree::Rename(one) => (&one.ident, Some(one.rename.to_string())),
        };
        path.extend((item != "self").then(|| item.to_string()));
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        self.mentions.extend(is_private.then(|| path.clone()));
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(one) => {
                self.import(vec![], &one.tree, matches!(one.vis, Visibility::Inherited))
            }
            // Unit tests may use anything.
            Item::Mod(_) => {}
            other => syn::visit::visit_item(self, other),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

fn read_modules(directory: &Path, parent: &[String], modules: &mut BTreeMap<ItemPath, Module>) {
    for file in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_parent = matches!(&*name, "lib" | "main" | "mod");
        let path: ItemPath = parent.iter().cloned().chain((!is_parent).then_some(name)).collect();
        if file.is_dir() {
            read_modules(&file, &path, modules);
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(path, Module { file, ..module });
        }
    }
}

/// The module that defines the item at `path`. `None` for another crate's item, and for a module.
fn defined_in(
    modules: &BTreeMap<ItemPath, Module>,
    from: &[String],
    path: &[String],
    is_qualified: bool,
) -> Option<ItemPath> {
    let (first, rest) = path.split_first()?;
    let child = [from, &path[..1]].concat();
    let import = modules[from].imports.get(first).filter(|import| **import != path[..1]);
    match (&**first, import) {
        ("crate", _) => defined_in(modules, &[], rest, true),
        ("self", _) => defined_in(modules, from, rest, true),
        ("super", _) => defined_in(modules, from.split_last()?.1, rest, true),
        _ if modules.contains_key(&child) && !rest.is_empty() => {
            defined_in(modules, &child, rest, true)
        }
        (_, Some(import)) if import[0] != *first || rest.is_empty() => {
            defined_in(modules, from, &[import, rest].concat(), false)
        }
        _ => (is_qualified && !modules.contains_key(&child)).then(|| from.to_vec()),
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut imports = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for root in crates() {
        let mut modules = BTreeMap::new();
        read_modules(&root.join("src"), &[], &mut modules);
        for (path, module) in &modules {
            let others =
                module.mentions.iter().filter_map(|one| defined_in(&modules, path, one, false));
            let files =
                others.filter(|other| other != path).map(|other| modules[&other].file.clone());
            imports.insert(module.file.clone(), files.collect());
        }
    }
    assert!(imports[Path::new("./src/main.rs")].contains(Path::new("./src/settings.rs")));

    // A file that imports none of the others, or that none of them imports, is in no circle.
    loop {
        let before = imports.clone();
        let imported: BTreeSet<_> = before.values().flatten().collect();
        imports.values_mut().for_each(|files| files.retain(|file| before.contains_key(file)));
        imports.retain(|file, files| !files.is_empty() && imported.contains(file));
        if imports == before {
            break;
        }
    }
    let circles: Vec<_> = imports.iter().map(|(file, to)| format!("{file:?} -> {to:?}")).collect();
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}
