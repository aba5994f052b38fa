//! Builds links.

pub fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
    )
}

/// Whether a redirect to this path stays on our own site.
pub fn is_local_path(path: &str) -> bool {
    path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// Where a tenant's portal is. Each tenant has a path, and with it a cookie, of its own, so that two
/// tenants' pages can be open in one browser.
pub fn portal_of(tenant_id: &str) -> String {
    format!("/portal/for/{tenant_id}")
}
