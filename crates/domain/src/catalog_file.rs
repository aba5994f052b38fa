//! The file that `kontingent apply` reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::{
    Gateway, Guard, Issuer, IssuerOrNull, LimitOrNull, Name, Operation, Plan, TenantChange,
};

/// A catalog file. Every section is optional, and names only what it means to set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Catalog, example = json!({"operations": {"search": {"cost": 2}}, "plans": {"starter": {}}}))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a catalog, with sections such as `operations` and `plans`"
)]
pub struct CatalogFile {
    pub version: Option<i64>,
    #[schema(value_type = BTreeMap<Name, Operation>)]
    #[serde(deserialize_with = "section")]
    pub operations: BTreeMap<Name, Option<Operation>>,
    #[schema(value_type = BTreeMap<Name, Plan>)]
    #[serde(deserialize_with = "section")]
    pub plans: BTreeMap<Name, Option<Plan>>,
    /// Null removes one.
    #[schema(value_type = BTreeMap<Name, LimitOrNull>)]
    #[serde(deserialize_with = "section")]
    pub guards: BTreeMap<Name, Option<Guard>>,
    pub gateway: Option<Gateway>,
    /// Null removes one.
    #[schema(value_type = BTreeMap<Name, IssuerOrNull>)]
    #[serde(deserialize_with = "section")]
    pub issuers: BTreeMap<Name, Option<Issuer>>,
    #[serde(deserialize_with = "tenants")]
    pub tenants: BTreeMap<Name, TenantChange>,
}

/// Reads a section. A YAML heading with nothing under it is null, which counts as empty.
fn section<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<Name, T>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// A tenant's name with nothing after it is a change that sets no field.
fn tenants<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Name, TenantChange>, D::Error> {
    let entries = section::<Option<TenantChange>, D>(from)?;
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.unwrap_or_default())).collect())
}
