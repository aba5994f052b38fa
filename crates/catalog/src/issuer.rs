//! What an issuer's definition means to the JWT library.

use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use kontingent_domain::{Invalid, Issuer};

pub fn algorithms(issuer: &Issuer) -> Vec<Algorithm> {
    issuer.algorithms.iter().filter_map(|algorithm| format!("{algorithm:?}").parse().ok()).collect()
}

pub fn fixed_key(issuer: &Issuer) -> Result<Option<DecodingKey>, Invalid> {
    let Some(pem) = &issuer.public_key else { return Ok(None) };
    let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
    let is_public = pem.len() <= 8192 && !pem.contains("PRIVATE") && !pem.contains('\0');
    let key = readers.iter().filter(|_| is_public).find_map(|read| read(pem.as_bytes()).ok());
    let key = key.ok_or_else(|| {
        Invalid::at(
            "public_key",
            "must be a public key in PEM form, starting with `-----BEGIN PUBLIC KEY-----`",
        )
    })?;
    let family: AlgorithmFamily = key.family();
    match algorithms(issuer).into_iter().find(|algorithm| algorithm.family() != family) {
        Some(other) => {
            Err(Invalid::at("algorithms", format!("{other:?} does not go with this `public_key`")))
        }
        None => Ok(Some(key)),
    }
}

pub(crate) fn check(issuer: &Issuer) -> Result<(), Invalid> {
    if issuer.algorithms.is_empty() {
        return Err(Invalid::at("algorithms", "list the algorithms to accept, such as `[RS256]`"));
    }
    match (&issuer.jwks_url, fixed_key(issuer)?) {
        (None, Some(_)) => Ok(()),
        (Some(url), None) => {
            let is_plain = |url: url::Url| {
                matches!(url.scheme(), "http" | "https") && url.password().is_none()
            };
            let wrong = || {
                Invalid::at("jwks_url", "must be an https:// or http:// URL, without a password")
            };
            url::Url::parse(url).is_ok_and(is_plain).then_some(()).ok_or_else(wrong)
        }
        _ => Err(Invalid::new("give either `jwks_url` or `public_key`")),
    }
}
