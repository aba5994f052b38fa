//! The hash behind ids that are stored, so its formula must never change.

use sha2::{Digest, Sha256};

/// 128 bits of SHA-256 over a list of byte strings.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let mut hash = Sha256::new();
    parts.into_iter().for_each(|part| hash_part(&mut hash, part));
    first_128_bits(hash)
}

/// The length goes first, so that `ab`, `c` and `a`, `bc` hash differently.
pub(crate) fn hash_part(hash: &mut Sha256, part: &[u8]) {
    hash.update((part.len() as u32).to_le_bytes());
    hash.update(part);
}

pub(crate) fn first_128_bits(hash: Sha256) -> u128 {
    let hash = hash.finalize();
    u128::from_le_bytes(std::array::from_fn(|index| hash[index]))
}
