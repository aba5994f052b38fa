use serde::{Deserialize, Serialize};

use crate::Text;

/// Somebody whose JWTs stand for a tenant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an issuer, with `issuer`, `audience` and more")]
pub struct Issuer {
    pub issuer: Text<2000>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jwks_url: Option<Text<2000>>,
    /// In PEM form, in place of `jwks_url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    pub audience: Text<2000>,
    pub algorithms: Vec<Algorithm>,
    /// The claim that holds the tenant's name.
    pub tenant_claim: Text,
    /// The claim that holds the user; `sub` unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_claim: Option<Text>,
}

/// Public-key algorithms only, so that the catalog holds no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    EdDSA,
}
