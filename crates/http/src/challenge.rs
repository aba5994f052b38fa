//! A proof-of-work challenge, as a refusal carries it. The format is version 2 of ALTCHA's.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// For ALTCHA's widget or library, which take it as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Challenge {
    pub parameters: ChallengeParameters,
    pub signature: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChallengeParameters {
    #[schema(example = "SHA-256")]
    pub algorithm: String,
    /// How often the hash is applied.
    pub cost: u32,
    /// In Unix seconds.
    pub expires_at: i64,
    pub key_length: u32,
    /// What the hash of the salt, the nonce and the right counter starts with. All three are in hex.
    pub key_prefix: String,
    pub nonce: String,
    pub salt: String,
}
