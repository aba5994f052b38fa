//! Makes proof-of-work challenges, and verifies their solutions. Each takes one hash and one signature,
//! and stores nothing.
//!
//! We pick a counter below the difficulty, and give out the start of its hash. The client tries one
//! counter after another until it has the same.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use kontingent_domain::{Duration, Time, digest};
use kontingent_http::{Challenge, ChallengeParameters};
use kontingent_store::Keyring;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub(crate) const LIFETIME: Duration = Duration(300_000);
/// Five times a usual proof, and more than one for every limit that a check can have.
const MAX_PROOF_BYTES: usize = 4096;

pub(crate) struct ChallengeSigner(Keyring);

/// What a challenge is good for.
pub(crate) struct Purpose {
    /// A hash of who may use it, where, and for which operations.
    pub check: u128,
    /// A short hash of each limit that it passes.
    pub limits: Vec<u32>,
}

pub(crate) struct Solved {
    /// The same for all proofs of one challenge.
    pub id: u128,
    pub purpose: Purpose,
}

#[derive(Deserialize)]
struct Proof {
    challenge: Challenge,
    solution: Solution,
}

#[derive(Deserialize)]
struct Solution {
    counter: u32,
}

impl ChallengeSigner {
    pub fn new(keyring: &Keyring) -> Self {
        Self(keyring.derive("challenges"))
    }

    pub fn issue(&self, purpose: &Purpose, difficulty: u32, now: Time) -> Challenge {
        let [salt, nonce] = rand::random::<[u128; 2]>();
        let parameters = ChallengeParameters {
            algorithm: "SHA-256".into(),
            cost: 1,
            expires_at: (now + LIFETIME).0 / 1000,
            key_length: 32,
            key_prefix: key_prefix(salt, nonce, rand::random_range(0..difficulty)),
            nonce: format!("{nonce:032x}"),
            salt: format!("{salt:032x}"),
        };
        let content = rmp_serde::to_vec(&(id(&parameters), purpose.check, &purpose.limits));
        let signature = URL_SAFE_NO_PAD.encode(self.0.sign(content.unwrap_or_default()));
        Challenge { parameters, signature }
    }

    /// A proof is JSON in base64, as ALTCHA's widget makes it. `None` unless it solves a challenge of
    /// ours that has not expired.
    pub fn verify(&self, proof: &[u8], now: Time) -> Option<Solved> {
        let proof = Some(proof.trim_ascii()).filter(|proof| proof.len() <= MAX_PROOF_BYTES)?;
        let Proof { challenge: Challenge { parameters, signature }, solution } =
            serde_json::from_slice(&STANDARD.decode(proof).ok()?).ok()?;
        let signed = URL_SAFE_NO_PAD.decode(signature).ok()?;
        let (signed_id, check, limits) = rmp_serde::from_slice(self.0.verify(&signed)?).ok()?;
        let [salt, nonce] =
            [&parameters.salt, &parameters.nonce].map(|hex| u128::from_str_radix(hex, 16).ok());
        let is_valid = id(&parameters) == signed_id
            && now.0 / 1000 < parameters.expires_at
            && key_prefix(salt?, nonce?, solution.counter) == parameters.key_prefix;
        is_valid.then_some(Solved { id: signed_id, purpose: Purpose { check, limits } })
    }
}

fn id(parameters: &ChallengeParameters) -> u128 {
    digest([&rmp_serde::to_vec(parameters).unwrap_or_default()[..]])
}

fn key_prefix(salt: u128, nonce: u128, counter: u32) -> String {
    let input = [&salt.to_be_bytes()[..], &nonce.to_be_bytes(), &counter.to_be_bytes()];
    Sha256::digest(input.concat())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
