//! Turns a failed HTTP request into a message that is safe to store and show.

use std::error::Error as _;

/// The innermost cause of the error. It leaves out the URL, which may hold a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
