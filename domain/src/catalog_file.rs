use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::{Gateway, Guard, Issuer, Name, Operations, Plan, TenantChange};

/// A catalog file. Every section is optional, and names only what it means to set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a catalog, with sections such as `operations` and `plans`"
)]
pub struct CatalogFile {
    pub version: Option<i64>,
    #[serde(deserialize_with = "section")]
    pub operations: Operations,
    #[serde(deserialize_with = "section")]
    pub plans: BTreeMap<Name, Plan>,
    pub guards: BTreeMap<Name, Option<Guard>>,
    pub gateway: Option<Gateway>,
    pub issuers: BTreeMap<Name, Option<Issuer>>,
    #[serde(deserialize_with = "section")]
    pub tenants: BTreeMap<Name, TenantChange>,
}

/// A name with nothing after it stands for an entry with every default.
fn section<'de, T, D>(from: D) -> Result<BTreeMap<Name, T>, D::Error>
where
    T: Deserialize<'de> + Default,
    D: Deserializer<'de>,
{
    let entries = Option::<BTreeMap<Name, Option<T>>>::deserialize(from)?.unwrap_or_default();
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.unwrap_or_default())).collect())
}
