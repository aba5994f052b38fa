//! What a description's servers put before each path.

use std::collections::BTreeSet;

use roas::v3_2::server::Server;

/// Of all servers of one operation, with every value that their variables list.
const MAX_URLS: usize = 1000;
const MAX_URL_BYTES: usize = 2000;

/// Each is empty, or starts with a slash and does not end with one.
pub(super) fn of(servers: &[Server]) -> Result<BTreeSet<String>, String> {
    let too_many = || {
        format!(
            "its servers stand for over {MAX_URLS} URLs, or one of over {MAX_URL_BYTES} bytes; give the base path yourself"
        )
    };
    let mut all = Vec::new();
    for server in servers {
        let mut urls = vec![server.url.clone()];
        for (name, variable) in server.variables.iter().flatten() {
            let (name, listed) = (format!("{{{name}}}"), variable.enum_values.iter().flatten());
            let values: BTreeSet<_> = listed.chain([&variable.default]).collect();
            let longest = values.iter().map(|own| own.len()).max().unwrap_or(0);
            let growth = longest.saturating_sub(name.len());
            let gets_long =
                |url: &String| url.len() + url.matches(&name).count() * growth > MAX_URL_BYTES;
            if urls.len() * values.len() > MAX_URLS || urls.iter().any(gets_long) {
                return Err(too_many());
            }
            let filled =
                |url: &String| Vec::from_iter(values.iter().map(|own| url.replace(&name, own)));
            urls = urls.iter().flat_map(filled).collect();
        }
        all.extend(urls);
        if all.len() > MAX_URLS {
            return Err(too_many());
        }
    }
    all.extend(servers.is_empty().then(String::new));
    Ok(all.iter().map(|url| path_of(url)).collect())
}

/// A URL may be relative, or lack its scheme.
pub(super) fn path_of(url: &str) -> String {
    let url = url.trim();
    let after_scheme = url.split_once("://").map(|(_, rest)| rest).or(url.strip_prefix("//"));
    let rest = after_scheme.unwrap_or(url);
    let (first, after_first) = rest.split_once('/').unwrap_or((rest, ""));
    let has_host =
        after_scheme.is_some() || first.contains(['.', ':', '{']) || first == "localhost";
    match if has_host { after_first } else { rest }.trim_matches('/') {
        "" => String::new(),
        path => format!("/{path}"),
    }
}
