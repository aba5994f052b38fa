//! The result of a create that is safe to repeat.

use kontingent_domain::Invalid;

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

    /// Turns a repeat into an error on `field`. In a form, a name that is taken is a mistake.
    pub fn only_new(self, field: &str, reason: &str) -> Result<T, Invalid> {
        self.is_new.then_some(self.value).ok_or_else(|| Invalid::at(field, reason))
    }

    /// Something of the requested name or id exists. That is a repeat if its content `is_same` as
    /// the request's, and otherwise a conflict.
    pub fn existing(value: T, is_same: bool, what: &str) -> Result<Self> {
        let conflict = || Error::Conflict(format!("there is already {what}, with other content"));
        is_same.then_some(Self { value, is_new: false }).ok_or_else(conflict)
    }
}
