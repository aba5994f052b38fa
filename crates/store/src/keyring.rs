//! Signing and encryption, with keys that are derived from `SECRET` and `PREVIOUS_SECRET`.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    constant_time::verify_slices_are_equal,
    hmac,
};

use crate::{Error, Result};

const TAG_BYTES: usize = 16;
/// The first byte of an encrypted secret.
const FORMAT_VERSION: u8 = 1;

/// Signs and encrypts with the first secret, and verifies and decrypts with any.
#[derive(Clone)]
pub struct Keyring(Vec<hmac::Key>);

impl Keyring {
    pub fn new(secret: &str, previous: Option<&str>) -> Self {
        let key = |secret: &str| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        Self([secret].into_iter().chain(previous).map(key).collect())
    }

    /// A separate keyring for one purpose, so that a signature for one purpose is not valid for
    /// another.
    pub fn derive(&self, purpose: &str) -> Self {
        let derive =
            |key| hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(key, purpose.as_bytes()).as_ref());
        Self(self.0.iter().map(derive).collect())
    }

    /// The content, followed by its signature.
    pub fn sign(&self, mut content: Vec<u8>) -> Vec<u8> {
        let tag = hmac::sign(&self.0[0], &content);
        content.extend(&tag.as_ref()[..TAG_BYTES]);
        content
    }

    pub fn verify<'a>(&self, signed: &'a [u8]) -> Option<&'a [u8]> {
        let content = Self::unverified_content(signed)?;
        let tag = &signed[content.len()..];
        let is_signed_by = |key| {
            verify_slices_are_equal(&hmac::sign(key, content).as_ref()[..TAG_BYTES], tag).is_ok()
        };
        self.0.iter().any(is_signed_by).then_some(content)
    }

    pub fn unverified_content(signed: &[u8]) -> Option<&[u8]> {
        signed.get(..signed.len().checked_sub(TAG_BYTES)?)
    }

    /// Encrypts a secret. `open` decrypts it only for the same `owner`, so it cannot be copied to
    /// another row.
    pub fn seal(&self, owner: &str, secret: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed) = (rand::random::<[u8; NONCE_LEN]>(), secret.to_vec());
        cipher(&self.0[0])
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(owner),
                &mut sealed,
            )
            .expect("a secret is short enough");
        [&[FORMAT_VERSION], &nonce[..], &sealed].concat()
    }

    pub fn open(&self, owner: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let open = |key| {
            let (nonce, sealed) = sealed.strip_prefix(&[FORMAT_VERSION])?.split_first_chunk()?;
            let mut sealed = sealed.to_vec();
            let secret = cipher(key).open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::from(owner),
                &mut sealed,
            );
            secret.ok().map(|secret| secret.to_vec())
        };
        self.0.iter().find_map(open).ok_or(Error::Undecryptable)
    }

    /// The same secret, encrypted under the first key.
    pub fn reseal(&self, owner: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        Ok(self.seal(owner, &self.open(owner, sealed)?))
    }
}

fn cipher(key: &hmac::Key) -> LessSafeKey {
    let derived = hmac::sign(key, b"stored secrets");
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, derived.as_ref()).expect("SHA-256 has 256 bits"))
}
