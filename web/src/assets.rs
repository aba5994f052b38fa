//! The files that pages load, all from the binary.

use std::sync::LazyLock;

use axum::{
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::get,
};
use kontingent_domain::digest;

use crate::Routes;

const FILES: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("../assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Changes with the files, so that browsers can keep them.
pub fn version() -> u32 {
    static VERSION: LazyLock<u32> =
        LazyLock::new(|| digest(FILES.map(|(.., content)| content.as_bytes())) as u32);
    *VERSION
}

pub fn routes() -> Routes {
    let route = |(name, kind, content)| {
        (
            format!("/assets/{name}"),
            get(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=86400")], content)),
        )
    };
    FILES.map(route).into()
}
