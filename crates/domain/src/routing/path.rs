//! The ways in which servers tidy a path. Paths here have lost their first slash.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::Unrouted;

/// A chain of proxies may each decode once.
const MAX_DECODINGS: usize = 4;

/// Some servers drop `;params` before they decode, and some after.
pub(super) fn readings(sent: &str) -> impl Iterator<Item = Result<Cow<'_, str>, Unrouted>> {
    let params_first = sent.contains(';').then(|| {
        let bare: Vec<_> = sent.split('/').map(without_params).collect();
        normalise(&bare.join("/")).map(|path| Cow::Owned(path.into_owned()))
    });
    std::iter::once(normalise(sent)).chain(params_first)
}

pub(super) fn normalise(path: &str) -> Result<Cow<'_, str>, Unrouted> {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'/');
    if path.bytes().all(plain) && path.split('/').all(|part| !matches!(part, "" | "." | "..")) {
        return Ok(path.into());
    }
    let decoded = decode(path)?;
    let parts = decoded.split(['/', '\\']).map(without_params);
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    if decoded.contains('\0') || parts.iter().any(|part| matches!(*part, "." | "..")) {
        return Err(Unrouted::Ambiguous);
    }
    Ok(parts.join("/").to_lowercase().into())
}

fn decode(path: &str) -> Result<String, Unrouted> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_DECODINGS {
        let decoded = percent_decode_str(&path).decode_utf8_lossy();
        if decoded == path {
            return Ok(path);
        }
        path = decoded.into_owned();
    }
    Err(Unrouted::Ambiguous)
}

fn without_params(part: &str) -> &str {
    part.split(';').next().unwrap_or_default()
}
