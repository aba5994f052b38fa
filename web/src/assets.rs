//! The stylesheet, script and icon, which are compiled into the binary.

use std::sync::LazyLock;

use axum::{
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::{MethodRouter, get},
};
use kontingent_domain::digest;

/// Names, content types and contents.
const FILES: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("../assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// A hash of the files. Links carry it, so that browsers can cache the files until they change.
pub fn version() -> u32 {
    static VERSION: LazyLock<u32> =
        LazyLock::new(|| digest(FILES.map(|(.., content)| content.as_bytes())) as u32);
    *VERSION
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Vec<(String, MethodRouter<S>)> {
    let route = |(name, content_type, content)| {
        (
            format!("/assets/{name}"),
            get(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=86400")], content)),
        )
    };
    FILES.map(route).into()
}
