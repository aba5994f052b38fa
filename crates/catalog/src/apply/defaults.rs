//! What a file means by an operation or a plan that is just a name, with null for its definition.

use kontingent_domain::Invalid;

/// Null means that every field has its default. That is an error if the stored entry has other
/// values: the author probably meant to remove the entry, and would lift its limits instead.
pub(super) fn default_if_null<T: Default + PartialEq>(
    given: Option<T>,
    stored: Option<&T>,
) -> Result<T, Invalid> {
    if given.is_none() && stored.is_some_and(|stored| *stored != T::default()) {
        return Err(Invalid::new(
            "null does not remove it; leave it out to keep it, or write `{}` for every default",
        ));
    }
    Ok(given.unwrap_or_default())
}
