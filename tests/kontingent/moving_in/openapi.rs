//! `kontingent import openapi`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use crate::world::*;

const EMPTY: &str = "plans: {basic: }\ntenants: {acme: {plan: basic}}";

fn path_of(file: &str) -> String {
    format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// The path with a value for each parameter.
fn sample(path: &str) -> String {
    let value = |name: &str| match name {
        "path" | "+name" => "docs/Read%20Me.md",
        _ => "Ab12",
    };
    let filled = |piece: &str| match piece.split_once('}') {
        Some((name, after)) => format!("{}{after}", value(name)),
        None => piece.into(),
    };
    path.split('{').map(filled).collect()
}

async fn each_route_finds_its_own_operation(file: &str, base_path: &str) {
    let (world, server) = start(EMPTY).await;
    world.apply(&world.run(&["import", "openapi", &path_of(file)])).await;
    let described: Value =
        kontingent_catalog::parse(&std::fs::read(path_of(file)).unwrap()).unwrap();
    let mut count = 0;
    for (path, item) in described["paths"].as_object().unwrap() {
        let item = item["$ref"].as_str().map_or(item, |to| described.pointer(&to[1..]).unwrap());
        for (method, operation) in item.as_object().unwrap() {
            let Some(id) = operation["operationId"].as_str() else { continue };
            let request = json!({"method": method, "path": format!("{base_path}{}", sample(path))});
            let decision = server.check(request).await;
            let cost = [&operation["x-kontingent-cost"], &item["x-kontingent-cost"], &json!(1)]
                .into_iter()
                .find(|cost| !cost.is_null())
                .map(text);
            let expected = format!("ok {} {}", id.replace('/', "-"), cost.unwrap());
            assert_eq!(table([&decision], "code operation units"), expected, "{method} {path}");
            count += 1;
        }
    }
    assert!(count >= 10);
    assert_eq!(world.number("select count(*) from operations").await, count);
}

#[tokio::test]
async fn like_twilio() {
    each_route_finds_its_own_operation("tests/imports/like-twilio.yaml", "").await;
}

#[tokio::test]
async fn like_google() {
    each_route_finds_its_own_operation("tests/imports/like-google.yaml", "/language").await;
}

#[tokio::test]
async fn like_stripe() {
    each_route_finds_its_own_operation("tests/imports/like-stripe.json", "").await;
}

#[tokio::test]
async fn like_github() {
    each_route_finds_its_own_operation("tests/imports/like-github.yaml", "/api/v3").await;
}

#[tokio::test]
async fn our_own() {
    each_route_finds_its_own_operation("openapi/kontingent.json", "").await;
}

#[tokio::test]
async fn base_paths_names_and_routes_that_cannot_be_told_apart() {
    let stores = Stores::new().await;
    let file = stores.file(
        "openapi: 3.2.0
servers: [{url: 'https://example.com/{version}/', variables: {version: {default: v1, enum: [v1, v2]}}}, {url: example.org/v1}]
paths:
  /files/{proxy+}: {x-amazon-apigateway-any-method: {}, additionalOperations: {COPY: {operationId: 42}}}
  /Größe: {servers: [{url: /}], get: {operationId: Größe lesen}, put: {operationId: Größe/lesen}}
  /a/{id}: {servers: [{url: beta}], get: {operationId: first}}
  /a/{name}#again: {servers: [{url: ./beta}], get: {operationId: second}}
  x-note: nothing",
    );
    let import = |flags: &[&str]| {
        let output = stores.try_run(&[&["import", "openapi", file], flags].concat());
        let catalog: Value = kontingent_catalog::parse(&output.stdout).unwrap();
        let routes = catalog["operations"].as_object().unwrap().iter();
        let routes: Vec<_> =
            routes.map(|(name, own)| format!("{name} {}", own["routes"])).collect();
        (routes, String::from_utf8(output.stderr).unwrap())
    };
    let (routes, notes) = import(&[]);
    assert_eq!(
        routes,
        [
            r#"42 ["COPY /v1/files/{*proxy}","COPY /v2/files/{*proxy}"]"#,
            r#"Grosse-lesen ["GET /Größe"]"#,
            r#"Grosse-lesen-2 ["PUT /Größe"]"#,
            r#"any-files-proxy ["* /v1/files/{*proxy}","* /v2/files/{*proxy}"]"#,
            r#"first ["GET /beta/a/{id}"]"#,
        ]
    );
    assert!(notes.contains("`GET /beta/a/{name}` of `second` is left out"), "{notes}");
    let (routes, _) = import(&["--base-path=edge/", "--host=EU.example.com"]);
    assert_eq!(routes[4], r#"first ["GET eu.example.com/edge/a/{id}"]"#);
}

#[tokio::test]
async fn a_server_url_that_its_last_variable_makes_too_long_is_refused() {
    let stores = Stores::new().await;
    let (url, value) = ("{a}".repeat(600), "x".repeat(2000));
    let file = stores.file(format!(
        "openapi: 3.2.0
servers: [{{url: '/{url}', variables: {{a: {{default: {value}}}}}}}]
paths: {{/a: {{get: {{operationId: a}}}}}}"
    ));
    let refusal = stores.fail(&["import", "openapi", file]);
    assert!(refusal.contains("one of over 2000 bytes"), "{refusal}");
}

#[tokio::test]
async fn a_resource_name_is_spread_over_its_segments() {
    let stores = Stores::new().await;
    let file = "openapi: 3.0.0
x-kontingent-cost: 5.0
paths:
  /v1/{+name}:cancel:
    post: {operationId: a, parameters: [{name: name, in: path, schema: {pattern: '^projects/[^/]+/jobs/[^/]+$'}}]}
  /v1/{parent=projects/*}/files/{path=**}: {get: {operationId: b}}
  /$default: {x-amazon-apigateway-any-method: {operationId: c}}";
    let catalog: Value =
        kontingent_catalog::parse(stores.run(&["import", "openapi", stores.file(file)]).as_bytes())
            .unwrap();
    assert_eq!(
        table(catalog["operations"].as_object().unwrap().values(), "routes cost").replace('"', ""),
        "[POST /v1/projects/{name1}/jobs/{name2}:cancel] 5\n[GET /v1/projects/{parent1}/files/{*path}] 5\n[* /{*rest}] 5"
    );
}

/// The listener answers on another thread, while this one waits for the command.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_fault_is_named_with_its_line_and_nothing_is_fetched() {
    let (stores, fetches) = (Stores::new().await, Arc::new(AtomicUsize::new(0)));
    let counter = fetches.clone();
    let count = move || async move { _ = counter.fetch_add(1, SeqCst) };
    let remote = listen(axum::Router::new().fallback(count)).await;
    let file = format!(
        "openapi: 3.1.0
paths:
  /good: {{get: {{responses: {{200: {{$ref: '{remote}/ok.yaml'}}}}}}}}
  /remote: {{$ref: '{remote}/path.yaml'}}
  /users/<id>: {{get: {{}}}}
  /circle: {{$ref: '#/paths/~1circle'}}
  /fraction: {{get: {{x-kontingent-cost: 1.5}}}}
  /typo: {{get: {{x-kontingent-costs: 2}}}}
  /upper: {{GET: {{}}}}
  no-slash: {{get: {{}}}}
  /Good: {{get: {{operationId: dearer, x-kontingent-cost: 9}}}}"
    );
    let refusal = stores.fail(&["import", "openapi", stores.file(file)]);
    insta::assert_snapshot!("openapi_faults", refusal.replace(&remote, "REMOTE"));
    assert_eq!(fetches.load(SeqCst), 0);

    let deep = format!("openapi: 3.0.0\ninfo: {}{}", "[".repeat(100), "]".repeat(100));
    let many: String = (0..10_001).map(|n| format!("  /a{n}: {{get: {{}}}}\n")).collect();
    for (file, reason) in [
        (deep, "line 2: info: the file is nested over 64 levels deep"),
        (format!("openapi: 3.0.0\npaths:\n{many}"), "over 10000 operations"),
        (" ".repeat(64 << 20) + "{}", "over 64 MiB"),
        (EMPTY.into(), "this is not an OpenAPI description"),
        ("swagger: 2.0".into(), "it has no operation"),
    ] {
        let refusal = stores.fail(&["import", "openapi", stores.file(file)]);
        assert!(refusal.contains(reason), "{refusal}");
    }
}
