use kontingent_domain::Invalid;

use crate::{Error, Result};

/// What a creation gives. A repeat finds the first one.
pub struct Created<T> {
    pub value: T,
    pub is_new: bool,
}

impl<T> Created<T> {
    pub fn new(value: T) -> Self {
        Self { value, is_new: true }
    }

    /// For a person, to whom a repeat is a mistake in this field.
    pub fn only_new(self, field: &str, reason: &str) -> Result<T, Invalid> {
        self.is_new.then_some(self.value).ok_or_else(|| Invalid::at(field, reason))
    }

    /// Something of that name or id is there already, and must be what was asked for.
    pub fn existing(value: T, is_same: bool, what: &str) -> Result<Self> {
        let other = || Error::Conflict(format!("there is already {what}, with other content"));
        is_same.then_some(Self { value, is_new: false }).ok_or_else(other)
    }
}
