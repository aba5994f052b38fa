//! Normalises a path as servers do: decodes it, lowers its case, treats `\` as `/`, and drops empty
//! segments and `;params`. Paths here have no leading slash.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// A chain of proxies may each decode once.
const MAX_DECODINGS: usize = 4;

/// The path has a `.` or `..` segment or a NUL, or is percent-encoded too many times over.
pub(super) struct AmbiguousPath;

/// One form, or two for a path with `;params`: some servers drop those before decoding, some after.
pub(super) fn normalised_forms(
    sent: &str,
) -> impl Iterator<Item = Result<Cow<'_, str>, AmbiguousPath>> {
    let params_first = sent.contains(';').then(|| {
        let bare: Vec<_> = sent.split('/').map(without_params).collect();
        normalise(&bare.join("/")).map(|path| Cow::Owned(path.into_owned()))
    });
    std::iter::once(normalise(sent)).chain(params_first)
}

pub(super) fn normalise(path: &str) -> Result<Cow<'_, str>, AmbiguousPath> {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'/');
    if path.bytes().all(plain) && path.split('/').all(|part| !matches!(part, "" | "." | "..")) {
        return Ok(path.into());
    }
    let decoded = decode(path)?;
    let parts = decoded.split(['/', '\\']).map(without_params);
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    if decoded.contains('\0') || parts.iter().any(|part| matches!(*part, "." | "..")) {
        return Err(AmbiguousPath);
    }
    Ok(parts.join("/").to_lowercase().into())
}

fn decode(path: &str) -> Result<String, AmbiguousPath> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_DECODINGS {
        let decoded = percent_decode_str(&path).decode_utf8_lossy();
        if decoded == path {
            return Ok(path);
        }
        path = decoded.into_owned();
    }
    Err(AmbiguousPath)
}

fn without_params(part: &str) -> &str {
    part.split(';').next().unwrap_or_default()
}
