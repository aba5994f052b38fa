//! An item's quantity, in a request's body or in a header, checked for range as it is parsed.

use std::fmt;

use kontingent_domain::MAX_COUNT;
use serde::{Deserialize, Deserializer, de};

/// A whole number from `MIN` to just below 10¹⁵.
#[derive(Clone, Copy)]
pub(crate) struct Quantity<const MIN: i64 = 1>(pub i64);

impl<const MIN: i64> Default for Quantity<MIN> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'de, const MIN: i64> Deserialize<'de> for Quantity<MIN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(0))
    }
}

impl<const MIN: i64> de::Visitor<'_> for Quantity<MIN> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a whole number from {MIN} to {MAX_COUNT}")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        if number >= 0.0 && number.fract() == 0.0 && number <= MAX_COUNT as f64 {
            return self.visit_u64(number as u64);
        }
        Err(E::invalid_value(de::Unexpected::Float(number), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        let within = i64::try_from(number).ok().filter(|number| (MIN..=MAX_COUNT).contains(number));
        within.map(Self).ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(number), &self))
    }
}

/// A quantity in a header of the API's response, such as `777` or `777.0`.
pub(crate) fn parse(text: &str) -> Option<i64> {
    let (whole, decimals) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let is_whole = decimals.bytes().all(|digit| digit == b'0');
    whole.parse().ok().filter(|number| is_whole && (0..=MAX_COUNT).contains(number))
}
