//! The entries of the catalog's sections, one at a time: `apply` with a file that names only one.

use std::collections::BTreeMap;

use kontingent_domain::{
    CatalogFile, Guard, Issuer, Name, Operation, Plan, Text, Versions, digest,
};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Created, Edit, Error, Page, Paging, Result, Store, json};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::PgConnection;
use utoipa::{IntoParams, ToSchema};

use crate::{Globals, apply::apply_in, plans};

pub trait Definition: Clone + PartialEq + Serialize + DeserializeOwned + Send {
    const KIND: &str;

    fn all(globals: Globals, versions: &Versions) -> BTreeMap<Name, Self>;

    /// `None` removes it, where a file can.
    fn put(file: &mut CatalogFile, name: Name, definition: Option<Self>);
}

macro_rules! definition {
    ($type:ident, $kind:literal, $section:ident, |$globals:pat_param, $versions:pat_param| $all:expr) => {
        impl Definition for $type {
            const KIND: &str = $kind;

            fn all($globals: Globals, $versions: &Versions) -> BTreeMap<Name, Self> {
                $all
            }

            fn put(file: &mut CatalogFile, name: Name, definition: Option<Self>) {
                file.$section.insert(name, definition);
            }
        }
    };
}

definition!(Operation, "operation", operations, |globals, _| globals.operations);
definition!(Guard, "guard", guards, |globals, _| globals.guards);
definition!(Issuer, "issuer", issuers, |globals, _| globals.issuers);
definition!(Plan, "plan", plans, |_, versions| crate::export::latest_plans(versions));

/// A definition, with its name.
#[derive(Debug, Serialize, ToSchema)]
pub struct Named<T> {
    pub name: Name,
    /// The latest. Only a plan has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, read_only)]
    pub version: Option<i32>,
    #[serde(flatten)]
    pub definition: T,
}

/// What a write takes for granted about the entry that it replaces.
pub enum Expected {
    Nothing,
    /// There is none, or else the same.
    Absent,
    /// There is one with one of these tags, or with any if `*` is among them.
    Tagged(Vec<String>),
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// A part of the name.
    pub search: Option<Text>,
}

impl<T: Definition> Named<T> {
    /// Changes whenever the definition does.
    pub fn tag(&self) -> String {
        format!("{:016x}", digest([json(&self.definition).to_string().as_bytes()]) as u64)
    }
}

async fn load<T: Definition>(
    connection: &mut PgConnection,
) -> sqlx::Result<impl Iterator<Item = Named<T>> + use<T>> {
    let (globals, versions) = (Globals::load(connection).await?, plans::latest(connection).await?);
    Ok(T::all(globals, &versions).into_iter().map(move |(name, definition)| {
        let version =
            versions.latest(&name).filter(|_| T::KIND == Plan::KIND).map(|latest| latest.version);
        Named { name, version, definition }
    }))
}

async fn find<T: Definition>(connection: &mut PgConnection, name: &Name) -> Result<Named<T>> {
    let found = load(connection).await?.find(|entry| entry.name == *name);
    found.ok_or_else(|| Error::NotFound(format!("there is no {} `{name}`", T::KIND)))
}

pub async fn list<T: Definition>(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Named<T>>> {
    actor.require(Permission::Read)?;
    let search = filter.search.as_deref().unwrap_or_default().to_lowercase();
    let all = load(&mut *store.postgres.pool.acquire().await?).await?;
    Ok(paging.of(all.filter(|entry| entry.name.to_lowercase().contains(&search)), |entry| {
        entry.name.clone()
    })?)
}

pub async fn all<T: Definition>(store: &Store, actor: &Actor) -> Result<BTreeMap<Name, T>> {
    actor.require(Permission::Read)?;
    let all = load(&mut *store.postgres.pool.acquire().await?).await?;
    Ok(all.map(|entry| (entry.name, entry.definition)).collect())
}

pub async fn get<T: Definition>(store: &Store, actor: &Actor, name: &Name) -> Result<Named<T>> {
    actor.require(Permission::Read)?;
    find(&mut *store.postgres.pool.acquire().await?, name).await
}

/// A plan is replaced only by somebody who has seen it as it is.
pub async fn put<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: Name,
    definition: T,
    expected: Expected,
) -> Result<Created<Named<T>>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let stored = load::<T>(&mut edit.tx).await?.find(|entry| entry.name == name);
    let differs = stored.as_ref().is_some_and(|stored| stored.definition != definition);
    match expected {
        Expected::Nothing if differs && T::KIND == Plan::KIND => {
            return Err(Error::IfMatchRequired);
        }
        Expected::Absent => {
            Created::existing((), !differs, &format!("the {} `{name}`", T::KIND))?.value
        }
        expected => expected.check(stored.as_ref())?,
    }
    change(&mut edit, &name, Some(definition)).await?;
    let value = find(&mut edit.tx, &name).await?;
    edit.commit().await?;
    Ok(Created { value, is_new: stored.is_none() })
}

/// Operations stay, as the ledger names them.
pub async fn delete<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: &Name,
    expected: Expected,
) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    expected.check(Some(&find::<T>(&mut edit.tx, name).await?))?;
    if T::KIND == Plan::KIND {
        plans::delete(&mut edit, name).await?;
    } else {
        change::<T>(&mut edit, name, None).await?;
    }
    edit.commit().await.map(drop)
}

pub(crate) async fn change<T: Definition>(
    edit: &mut Edit,
    name: &Name,
    definition: Option<T>,
) -> Result<()> {
    let mut file = CatalogFile::default();
    T::put(&mut file, name.clone(), definition);
    match apply_in(edit, file, false).await {
        // The caller knows no file, so its own fields stand at the top.
        Err(Error::Invalid(mut invalid))
            if invalid.path.starts_with(&[format!("{}s", T::KIND), name.to_string()]) =>
        {
            invalid.path.drain(..2);
            Err(invalid.into())
        }
        result => result.map(drop),
    }
}

impl Expected {
    fn check<T: Definition>(&self, stored: Option<&Named<T>>) -> Result<()> {
        let Self::Tagged(tags) = self else { return Ok(()) };
        let matches =
            stored.is_some_and(|stored| tags.iter().any(|tag| tag == "*" || *tag == stored.tag()));
        matches.then_some(()).ok_or(Error::Stale)
    }
}
