//! The file that `kontingent apply` reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::{
    Gateway, Guard, Issuer, IssuerOrNull, LimitOrNull, Name, Operation, Plan, TenantChange,
    null_as_default,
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
    #[serde(deserialize_with = "null_as_default")]
    pub operations: BTreeMap<Name, Option<Operation>>,
    #[schema(value_type = BTreeMap<Name, Plan>)]
    #[serde(deserialize_with = "null_as_default")]
    pub plans: BTreeMap<Name, Option<Plan>>,
    /// Null removes one.
    #[schema(value_type = BTreeMap<Name, LimitOrNull>)]
    #[serde(deserialize_with = "null_as_default")]
    pub guards: BTreeMap<Name, Option<Guard>>,
    pub gateway: Option<Gateway>,
    /// Null removes one.
    #[schema(value_type = BTreeMap<Name, IssuerOrNull>)]
    #[serde(deserialize_with = "null_as_default")]
    pub issuers: BTreeMap<Name, Option<Issuer>>,
    #[serde(deserialize_with = "tenants")]
    pub tenants: BTreeMap<Name, TenantChange>,
}

/// A tenant's name with nothing after it is a change that sets no field.
fn tenants<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Name, TenantChange>, D::Error> {
    let entries: BTreeMap<Name, Option<TenantChange>> = null_as_default(from)?;
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.unwrap_or_default())).collect())
}
