//! The OpenAPI document of both addresses. What holds for every route is added here, once.

mod json;
mod schemas;

use axum::http::StatusCode;
use kontingent_domain::{Name, Text, Time};
use kontingent_enforcer::http;
use kontingent_http::Problem;
use serde_json::{Value, json};
use utoipa::{OpenApi as _, openapi::OpenApi};

use self::json::{entries, without_null};

/// Schemas that utoipa does not collect from the routes, because only parameters refer to them.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(
    Problem,
    Name,
    Text,
    Time,
    kontingent_ledger::report::Bound,
    kontingent_ledger::download::Format,
    kontingent_billing::export::Rows
)))]
struct Common;

/// A browser may call only the address that served `/docs`. So the control address also serves the
/// enforcer's routes, under this path.
pub const TRY_PREFIX: &str = "/try";

const ABOUT: &str = "Quotas and usage plans for APIs.\n\n**To make a first call,** create a token \
    with the role `backend` on [the console's Tokens page](/tokens), or with \
    `kontingent tokens create --role backend`. Paste it as `token` under Authorize. Then open \
    `POST /v1/check`, choose Try it out, put in a tenant's key and one of your operations, and \
    Execute. That is a real check, and is billed unless it has `\"dry_run\": true`. The admin API \
    takes a token of another role, such as `admin`.\n\nThe enforcer's address decides about \
    requests, and the control address has the admin API. Errors are RFC 9457 problems with a \
    stable `code`. Money is a decimal string, times are RFC 3339, and an end is exclusive. A \
    creation answers 201, and its repeat under the same name or `id` answers 200. Clients must \
    accept new fields, codes, kinds and statuses.";

const TAGS: [(&str, &str); 12] = [
    ("Deciding", "Enforcer. Takes a `gateway` or `backend` token."),
    ("Reporting", "Enforcer. Takes a `backend` token."),
    ("Quota", "Enforcer, and beside the portal. Takes a tenant's own key."),
    ("Catalog", "What is sold. Changes take the role `admin`."),
    ("Tenants", "Who buys it. Changes take the role `provisioner` or `admin`."),
    ("Regions", "Where each tenant's checks are decided. Changes take the role `admin`."),
    ("Keys", "Changes take the role `provisioner` or `admin`."),
    ("Usage", "What was used, is left and was refused."),
    ("Billing", "Changes take the role `billing` or `admin`."),
    ("Webhooks", "Changes take the role `admin`."),
    (
        "Access",
        "Members, their sessions, tokens and the audit log. Changes to others take the role `admin`.",
    ),
    ("Running", "Both addresses."),
];

/// Merges the admin API's description with the enforcer's, and fills in what they share.
pub fn complete(control: OpenApi) -> Value {
    let (enforcer, system) = http::descriptions();
    let own_paths = |api: &OpenApi| api.paths.paths.keys().cloned().collect::<Vec<_>>();
    let (control_paths, enforcer_paths) = (own_paths(&control), own_paths(&enforcer));
    let document = Common::openapi().merge_from(control).merge_from(enforcer).merge_from(system);
    let mut document = json!(document);

    document["info"] = json!({
        "title": "Kontingent", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT,
        "license": {"name": "Apache-2.0", "identifier": env!("CARGO_PKG_LICENSE")},
    });
    document["tags"] =
        TAGS.iter().map(|(name, about)| json!({"name": name, "description": about})).collect();
    document["servers"] = json!([{"url": "/", "description": "The control address"}]);
    document["components"]["securitySchemes"] = json!({
        "token": {"type": "http", "scheme": "bearer", "description": "A token, or a member's session"},
        "gateway_token": {"type": "apiKey", "in": "header", "name": "Kontingent-Token"},
        "api_key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
    });
    for (path, methods) in entries(&mut document["paths"]) {
        for (_, operation) in entries(methods) {
            if control_paths.contains(path) {
                add_conventions(path, operation);
            }
            describe_bare_responses(operation);
        }
        if enforcer_paths.contains(path) {
            methods["servers"] = json!([
                {"url": TRY_PREFIX, "description": "Through the control address, for trying it out"},
                {"url": "http://127.0.0.1:7400", "description": "The enforcer's own address, for your programs"},
            ]);
        }
    }
    schemas::tidy_for_generators(&mut document);
    document
}

/// Adds what every admin route has: its security, its path parameters and its error responses.
fn add_conventions(path: &str, operation: &mut Value) {
    let needs_no_token = operation["security"] == json!([{}]);
    operation["security"] = if needs_no_token { json!([]) } else { json!([{"token": []}]) };

    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = names.map(path_parameter).collect();
    let has_path_parameters = !parameters.is_empty();
    for mut parameter in operation["parameters"].as_array().into_iter().flatten().cloned() {
        parameter["schema"] = without_null(parameter["schema"].take());
        // Leave out a filter that has the name of a path parameter, such as `tenant`.
        if parameters.iter().all(|other| other["name"] != parameter["name"]) {
            parameters.push(parameter);
        }
    }
    operation["parameters"] = parameters.into();

    let responses = &mut operation["responses"];
    if let Some(mut repeat) =
        responses.get("201").filter(|_| responses.get("200").is_none()).cloned()
    {
        repeat["description"] = "It was there already; no secret is shown".into();
        responses["200"] = repeat;
    }
    let problem = |description| {
        let schema = json!({"$ref": "#/components/schemas/Problem"});
        json!({"description": description, "content": {"application/problem+json": {"schema": schema}}})
    };
    for (status, description, applies) in [
        ("400", "`invalid_request`: `field` and `detail` say what is wrong", true),
        ("401", "The token, password or code is missing or wrong", true),
        ("403", "`forbidden`: the role may not do this", !needs_no_token),
        ("404", "`not_found`", has_path_parameters),
        ("default", "Another problem, such as `conflict` (409) or `unavailable` (503)", true),
    ] {
        if applies {
            responses[status] = problem(description);
        }
    }
}

fn path_parameter(name: &str) -> Value {
    let (description, example) = match name {
        "tenant" => ("Its name or its id", "acme"),
        "plan" => ("Its name", "starter"),
        "operation" => ("Its name", "search"),
        "guard" => ("Its name", "anonymous"),
        "issuer" => ("Its name", "sso"),
        "region" => ("Its name", "eu"),
        "project" => ("Its name", "staging"),
        "member" => ("An id or an email address", "finance@example.com"),
        "key" | "token" => ("An id, or a name that only one has", "production"),
        _ => ("Its `id`", "id"),
    };
    let schema = json!({"type": "string", "minLength": 1});
    json!({"name": name, "in": "path", "required": true, "description": description, "example": example, "schema": schema})
}

fn describe_bare_responses(operation: &mut Value) {
    for (status, response) in entries(&mut operation["responses"]) {
        if response["description"].as_str().is_none_or(str::is_empty) {
            let known =
                status.parse().ok().and_then(|status: StatusCode| status.canonical_reason());
            response["description"] = known.unwrap_or("A problem").into();
        }
    }
}
