//! Making public ids, and resolving a name that is given in place of one.

use std::fmt;

use crate::{Error, Result};

/// A random id, such as `ten_5f0c2a9e7b314d68`.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", rand::random::<u64>())
}

/// Picks from the keys or tokens that match an id or a name: the one that is not revoked, or the
/// last if all are. It is a conflict if several are not revoked.
pub fn pick_unrevoked<T, I: fmt::Display>(
    kind: &str,
    mut matches: Vec<T>,
    id_unless_revoked: impl Fn(&T) -> Option<I>,
) -> Result<T> {
    matches.sort_by_key(|one| id_unless_revoked(one).is_some());
    let unrevoked: Vec<_> = matches.iter().filter_map(id_unless_revoked).collect();
    if unrevoked.len() > 1 {
        let ids = kontingent_domain::listing(unrevoked);
        return Err(Error::Conflict(format!(
            "several {kind}s have that name; give one of the ids {ids}"
        )));
    }
    // The name is not quoted: the caller may have given a secret by mistake.
    matches.pop().ok_or_else(|| Error::NotFound(format!("there is no {kind} of that id or name")))
}
