//! The OpenAPI document, judged by programs that know nothing of Kontingent.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::world::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/kontingent.json");

#[tokio::test]
async fn the_checked_in_description_is_the_one_that_is_served() {
    let (_world, server) = start(&plan("")).await;
    let get =
        async |path| send(request(Method::GET, &format!("{}{path}", server.control_url))).await;
    let served = format!("{:#}\n", get("/openapi.json").await.body);
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(FILE, &served).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == served,
        "{FILE} is stale: run UPDATE_OPENAPI=1 ./run test description"
    );

    let (page, settings) =
        (get("/docs/").await.text, get("/docs/swagger-initializer.js").await.text);
    assert!(page.contains("swagger-ui-bundle.js") && !page.contains("://"), "{page}");
    assert!(
        settings.contains("/openapi.json") && settings.contains(r#""validatorUrl": "none""#),
        "{settings}"
    );
    assert_eq!(get("/docs/swagger-ui-bundle.js").await.status, 200);
}

fn passes(command: &mut Command) {
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    // Now and then, Schemathesis mutates a schema into one that it cannot draw from.
    let gave_up = printed.matches("Schemathesis does not support a `not`").count();
    let has_only_given_up =
        printed.contains(&format!("= {gave_up} error")) && !printed.contains("FAILURES");
    assert!(output.status.success() || has_only_given_up, "{printed}");
}

#[test]
fn a_generated_client_gets_plain_names_and_accepts_new_values() {
    let text = std::fs::read_to_string(FILE).unwrap();
    let all: Value = serde_json::from_str(&text).unwrap();
    let schemas = &all["components"]["schemas"];
    for name in schemas.as_object().unwrap().keys() {
        assert!(!name.contains('_') && text.contains(&format!("/schemas/{name}\"")), "{name}");
    }
    assert_eq!(
        schemas["PlanPage"]["properties"]["items"]["items"]["$ref"],
        "#/components/schemas/Plan"
    );
    let has_version = |name| schemas[name]["properties"].get("version").is_some();
    assert_eq!(["Plan", "Guard"].map(has_version), [true, false]);
    assert_eq!(schemas["NewTenant"]["required"], json!(["name"]));
    let region = &all["paths"]["/v1/regions/{region}"]["delete"]["parameters"][0];
    assert_eq!(region["description"], "Its name");
    assert_eq!(
        ["enum", "x-extensible-enum"].map(|list| &schemas["StatementStatus"][list]),
        [&Value::Null, &json!(["open", "final"])]
    );
}

#[test]
fn an_outside_validator_accepts_it() {
    if is_installed("openapi-spec-validator") {
        passes(Command::new("openapi-spec-validator").arg(FILE));
    }
}

/// None of the URLs that it makes up is ever called: no worker runs to send webhooks, and issuers'
/// keys would be fetched through a proxy of our own, which passes nothing on.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn generated_requests_get_no_5xx_and_no_reply_that_breaks_it() {
    if !is_installed("schemathesis") {
        return;
    }
    let mut stores = Stores::new().await;
    let dead_end = listen(axum::Router::new()).await;
    stores
        .environment
        .extend(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name.into(), dead_end.clone())));
    stores.environment.push(("NO_PROXY".into(), String::new()));
    let pricing = "fee: '10', charges: {all: {model: per_unit, price: '1'}}";
    let world = World::on(stores, &crate::billing::priced(pricing)).await;
    let server = world.serve(&["--roles=control"]);
    let enforcer = world.enforcer(&[]);
    enforcer.report("events", "acme", 3, START).await;
    let of_enforcer = "^(Deciding|Reporting|Quota)$";
    let upsetting = "^(set_test_clock|delete_tenant|revoke_token)$";
    let Credentials { admin, backend, .. } = &world.credentials;
    for (url, token, filters) in [
        (&enforcer.url, backend, &["--include-tag-regex", of_enforcer][..]),
        (
            &server.url,
            admin,
            &["--exclude-tag-regex", of_enforcer, "--exclude-operation-id-regex", upsetting],
        ),
        (&server.url, admin, &["--include-operation-id-regex", upsetting]),
    ] {
        passes(
            Command::new("schemathesis")
                .args(["run", FILE, "--url", url, "--seed=1", "--no-color", "--generation-database=none"])
                .args(["--phases=examples,fuzzing", "--suppress-health-check=all", "--max-examples"])
                .arg(std::env::var("GENERATED_EXAMPLES").unwrap_or("8".into()))
                .arg("--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance")
                .args(["-H", &format!("Authorization: Bearer {token}"), "-H", &format!("Kontingent-Token: {token}")])
                .args(filters)
                .current_dir(&*world.scratch),
        );
    }
}
