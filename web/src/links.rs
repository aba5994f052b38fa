//! Builds links.

pub fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    format!(
        "{path}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish()
    )
}
