//! The schemas as a client's generator should find them. Their names become the names of its types.

use serde_json::{Map, Value, json};

use super::{entries, without_null};

const SCHEMAS: &str = "#/components/schemas/";

/// The bodies that create something: each is that of a change, with a field that it must have.
const CREATIONS: [(&str, &str, &str); 2] =
    [("NewTenant", "TenantChange", "name"), ("NewWebhook", "WebhookChange", "url")];

/// The lists of values that a later release may add to, as it may to every status.
const OPEN: [&str; 6] =
    ["ChargeModel", "Code", "LimitType", "LineKind", "PlanChangeCause", "WebhookEventType"];

pub fn polish(all: &mut Value) {
    let derived = all["components"]["schemas"].clone();
    each_node(all, &|node| {
        merge_parts(node, &derived);
        if let Some(name) = target(node) {
            node["$ref"] = format!("{SCHEMAS}{}", public_name(name)).into();
        }
    });

    let mut schemas = Map::new();
    for (name, schema) in entries(&mut all["components"]["schemas"]) {
        if let Some(item) = name.strip_prefix("Page_") {
            schema["properties"]["items"]["items"] =
                json!({"$ref": format!("{SCHEMAS}{}", public_name(item))});
        } else if name.starts_with("Named_") && public_name(name) != "Plan" {
            schema["properties"].as_object_mut().and_then(|fields| fields.remove("version"));
        } else if name.ends_with("Status") || OPEN.contains(&name.as_str()) {
            open(schema);
        }
        schemas.insert(public_name(name), schema.take());
    }
    // Its only use has been merged.
    schemas.remove("Amount");
    for (name, change, needed) in CREATIONS {
        let mut new = schemas[change].clone();
        new["description"] = format!("Only `{needed}` is needed.").into();
        new["required"] = json!([needed]);
        new["properties"][needed] = without_null(new["properties"][needed].take());
        schemas.insert(name.into(), new);
    }
    all["components"]["schemas"] = schemas.into();
}

/// Of a generic type: `Page_Named_PlanDefinition` is a `PlanPage`.
fn public_name(derived: &str) -> String {
    match derived.split_once('_') {
        Some(("Page", item)) => public_name(item) + "Page",
        Some(("Named", definition)) => definition.trim_end_matches("Definition").into(),
        _ => derived.into(),
    }
}

/// A client that was generated from an `enum` fails on a value that it does not know.
fn open(schema: &mut Value) {
    let Some(Value::Array(values)) = schema.as_object_mut().and_then(|own| own.remove("enum"))
    else {
        return;
    };
    let known = values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("`, `");
    let about = schema["description"].as_str().map(|own| format!("{own}\n\n")).unwrap_or_default();
    schema["description"] =
        format!("{about}One of `{known}`. A later release may add others.").into();
    schema["examples"] = json!(values.first().as_slice());
    schema["x-extensible-enum"] = values.into();
}

/// Makes one object of an `allOf`, whose parts would otherwise each refuse the other's fields.
fn merge_parts(node: &mut Value, schemas: &Value) {
    let Some(Value::Array(parts)) = node.as_object_mut().and_then(|node| node.remove("allOf"))
    else {
        return;
    };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for mut part in &parts {
        while let Some(name) = target(part) {
            part = &schemas[name];
        }
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
        required.extend(part["required"].as_array().cloned().unwrap_or_default());
    }
    (node["type"], node["properties"], node["required"]) =
        ("object".into(), properties.into(), required.into());
}

fn target(node: &Value) -> Option<&str> {
    node["$ref"].as_str()?.strip_prefix(SCHEMAS)
}

fn each_node(node: &mut Value, visit: &impl Fn(&mut Value)) {
    visit(node);
    match node {
        Value::Object(fields) => fields.values_mut().for_each(|field| each_node(field, visit)),
        Value::Array(items) => items.iter_mut().for_each(|item| each_node(item, visit)),
        _ => {}
    }
}
