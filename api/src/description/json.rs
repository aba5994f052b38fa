//! Helpers for editing the OpenAPI document as JSON.

use serde_json::Value;

pub fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

/// Removes `null` from a schema, for a value that may be left out but is never null.
pub fn without_null(mut schema: Value) -> Value {
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().find(|one| one["type"] != "null").cloned().unwrap_or_default();
    }
    if let Some(kind) = schema["type"].get(0).cloned() {
        schema["type"] = kind;
    }
    schema
}
