//! Validates an issuer's definition, and converts it to the JWT library's types.

use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use kontingent_domain::{Invalid, Issuer};

pub fn algorithms(issuer: &Issuer) -> Vec<Algorithm> {
    use kontingent_domain::Algorithm as Listed;
    let convert = |algorithm: &Listed| match algorithm {
        Listed::RS256 => Algorithm::RS256,
        Listed::RS384 => Algorithm::RS384,
        Listed::RS512 => Algorithm::RS512,
        Listed::PS256 => Algorithm::PS256,
        Listed::PS384 => Algorithm::PS384,
        Listed::PS512 => Algorithm::PS512,
        Listed::ES256 => Algorithm::ES256,
        Listed::ES384 => Algorithm::ES384,
        Listed::EdDSA => Algorithm::EdDSA,
    };
    issuer.algorithms.iter().map(convert).collect()
}

/// The issuer's `public_key`, parsed. `None` if it has none, as when it uses a `jwks_url`.
pub fn parse_public_key(issuer: &Issuer) -> Result<Option<DecodingKey>, Invalid> {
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
    match (&issuer.jwks_url, parse_public_key(issuer)?) {
        (None, Some(_)) => Ok(()),
        (Some(url), None) => {
            let is_http_without_password = |url: url::Url| {
                matches!(url.scheme(), "http" | "https") && url.password().is_none()
            };
            let wrong = || {
                Invalid::at("jwks_url", "must be an https:// or http:// URL, without a password")
            };
            url::Url::parse(url).is_ok_and(is_http_without_password).then_some(()).ok_or_else(wrong)
        }
        _ => Err(Invalid::new("give either `jwks_url` or `public_key`")),
    }
}
