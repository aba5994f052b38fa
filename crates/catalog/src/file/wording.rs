//! Words the YAML parser's errors for the author of a catalog file.

use std::borrow::Cow;

use serde_saphyr::{Error, Localizer, Location, MessageFormatter, UserMessageFormatter};

pub(super) struct Wording;

impl MessageFormatter for Wording {
    fn localizer(&self) -> &dyn Localizer {
        &WithoutLocations
    }

    fn format_message<'a>(&self, error: &'a Error) -> Cow<'a, str> {
        let reason = match error {
            Error::InvalidScalar { ty: "i64", .. } => {
                "must be a whole number, without quotes or separators"
            }
            Error::InvalidScalar { ty: "u8", .. } => "must be a whole number from 0 to 255",
            Error::Unexpected { expected: "mapping start", .. } => {
                "must be a map, as in `{name: value}`"
            }
            Error::Unexpected { expected: "sequence start", .. } => {
                "must be a list, as in `[first, second]`"
            }
            Error::Unexpected { expected: "string scalar", .. } => {
                "must be a single value, not a list or a map"
            }
            other => return UserMessageFormatter.format_message(other),
        };
        reason.into()
    }
}

/// Keeps lines and columns out of a message, because `parse` returns the line separately.
struct WithoutLocations;

impl Localizer for WithoutLocations {
    fn attach_location<'a>(&self, message: Cow<'a, str>, _: Location) -> Cow<'a, str> {
        message
    }

    fn alias_defined_at(&self, _: Location) -> String {
        String::new()
    }

    fn alias_used_at(&self, _: Location) -> String {
        String::new()
    }
}
