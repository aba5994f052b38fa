//! Turns a form's fields into one of the API's types, by that type's own rules. An error is an
//! `Invalid` that knows its field.

use kontingent_domain::Invalid;
use serde::de::{
    DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, value::MapAccessDeserializer,
};
use serde_json::{Map, Value, map};

/// `prefix` is what the fields' names start with in the form, such as `limits.0.`.
pub fn convert<T: DeserializeOwned>(
    prefix: &str,
    object: Map<String, Value>,
) -> Result<T, Invalid> {
    let fields = Fields { rest: object.into_iter(), current: Default::default() };
    T::deserialize(MapAccessDeserializer::new(fields))
        .map_err(|invalid| with_prefix(prefix, invalid))
}

/// Puts `prefix` before the error's path.
pub fn with_prefix(prefix: &str, invalid: Invalid) -> Invalid {
    match prefix.trim_end_matches('.') {
        "" => invalid,
        object => invalid.within(object),
    }
}

/// Feeds an object to serde with `Invalid` as the error type, so that an error keeps its field.
struct Fields {
    rest: map::IntoIter,
    current: (String, Value),
}

impl<'de> MapAccess<'de> for Fields {
    type Error = Invalid;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Invalid> {
        let Some(next) = self.rest.next() else { return Ok(None) };
        self.current = next;
        seed.deserialize(self.current.0.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Invalid> {
        let (name, value) = std::mem::take(&mut self.current);
        seed.deserialize(value).map_err(|error| Invalid::at(name, error.to_string()))
    }
}
