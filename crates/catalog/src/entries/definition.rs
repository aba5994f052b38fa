//! The four kinds of entry, and where each is found in the stored catalog and in a file.

use std::{collections::BTreeMap, fmt};

use kontingent_domain::{CatalogFile, Guard, Issuer, Name, Operation, Plan, Versions};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Globals, plans};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Operation,
    Guard,
    Issuer,
    Plan,
}

impl EntryKind {
    /// The top-level key of a catalog file that holds entries of this kind.
    pub(super) fn section(self) -> &'static str {
        match self {
            Self::Operation => "operations",
            Self::Guard => "guards",
            Self::Issuer => "issuers",
            Self::Plan => "plans",
        }
    }
}

impl fmt::Display for EntryKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Operation => "operation",
            Self::Guard => "guard",
            Self::Issuer => "issuer",
            Self::Plan => "plan",
        })
    }
}

/// The content of an entry, without its name.
pub trait Definition: Clone + PartialEq + Serialize + DeserializeOwned + Send {
    const KIND: EntryKind;

    /// Picks the entries of this kind out of the stored catalog.
    fn all(globals: Globals, versions: &Versions) -> BTreeMap<Name, Self>;

    /// `None` is written as null, which removes a guard or an issuer.
    fn add_to_file(file: &mut CatalogFile, name: Name, definition: Option<Self>);
}

impl Definition for Operation {
    const KIND: EntryKind = EntryKind::Operation;

    fn all(globals: Globals, _: &Versions) -> BTreeMap<Name, Self> {
        globals.operations
    }

    fn add_to_file(file: &mut CatalogFile, name: Name, definition: Option<Self>) {
        file.operations.insert(name, definition);
    }
}

impl Definition for Guard {
    const KIND: EntryKind = EntryKind::Guard;

    fn all(globals: Globals, _: &Versions) -> BTreeMap<Name, Self> {
        globals.guards
    }

    fn add_to_file(file: &mut CatalogFile, name: Name, definition: Option<Self>) {
        file.guards.insert(name, definition);
    }
}

impl Definition for Issuer {
    const KIND: EntryKind = EntryKind::Issuer;

    fn all(globals: Globals, _: &Versions) -> BTreeMap<Name, Self> {
        globals.issuers
    }

    fn add_to_file(file: &mut CatalogFile, name: Name, definition: Option<Self>) {
        file.issuers.insert(name, definition);
    }
}

impl Definition for Plan {
    const KIND: EntryKind = EntryKind::Plan;

    fn all(_: Globals, versions: &Versions) -> BTreeMap<Name, Self> {
        plans::latest_definitions(versions)
    }

    fn add_to_file(file: &mut CatalogFile, name: Name, definition: Option<Self>) {
        file.plans.insert(name, definition);
    }
}
