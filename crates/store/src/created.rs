//! The result of a create that is safe to repeat.

use crate::{Error, Result};

/// What was created, or for a repeated request, what the first request created.
pub struct Created<T> {
    pub value: T,
    pub is_new: bool,
}

impl<T> Created<T> {
    pub fn new(value: T) -> Self {
        Self { value, is_new: true }
    }

    /// Something of the requested name or id exists. That is a repeat if its content `is_same` as
    /// the request's, and otherwise a conflict.
    pub fn existing(value: T, is_same: bool, what: &str) -> Result<Self> {
        is_same.then_some(Self { value, is_new: false }).ok_or_else(|| Error::Taken(what.into()))
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Created<U> {
        Created { value: convert(self.value), is_new: self.is_new }
    }
}
