//! Importing a description, and keys that are edited, paused or for tests.

use serde_json::json;

use super::{
    browser::signed_in,
    visitor::{Tab, Visitor},
};
use crate::world::*;

#[tokio::test]
async fn an_uploaded_description_is_previewed_and_keeps_what_the_operator_has_set() {
    let Some((world, server, browser)) = signed_in(&plan("")).await else { return };
    let upload = async |content: &str| {
        let file = world.scratch.join(world.file(content));
        browser.go(&format!("{}/operations", server.control_url)).await;
        browser.press("Import OpenAPI").await;
        browser.fill(&[("file", file.to_str().unwrap())]).await;
        browser.press("Preview").await;
    };
    upload("openapi: 3.0.0\npaths:\n  /a/<b>: {get: {}}\n  /c/:d: {get: {}}").await;
    browser.shows("line 3: `/a/<b>`").await;
    browser.shows("line 4: `/c/:d`").await;

    let paths = "
  /find: {get: {operationId: find, x-kontingent-cost: 3}}
  /search: {get: {operationId: searchItems}}
  /jobs/new: {post: {operationId: job}}";
    // Larger than any other form may be.
    let padding = "x".repeat(2 << 20);
    upload(&format!(
        "openapi: 3.0.0\nx-padding: {padding}\nservers: [{{url: /v1}}]\npaths:{paths}"
    ))
    .await;
    for point in
        ["Import 3 operations?", "find: GET /v1/find, for 3 units", "GET /v1/search, with search"]
    {
        browser.shows(point).await;
    }
    assert_eq!(server.api("GET operations/find", json!(null)).await.status, 404);
    browser.press("Yes, go ahead").await;
    browser.shows("The operations are imported.").await;
    let operations = [server.read("operations/find").await, server.read("operations/job").await];
    assert_eq!(
        table(&operations, "routes cost reserve"),
        "[\"GET /v1/find\"] 3 null\n[\"POST /v1/jobs/new\"] 1 30s"
    );

    let viewer = Visitor::member(&server, "viewer").await;
    let reply = send(viewer.form(&format!("{}/import/openapi", server.control_url), "")).await;
    assert_eq!(reply.status, 403);
}

#[tokio::test]
async fn a_tenant_edits_its_keys_but_gains_nothing_by_it() {
    let (world, server) = start(&plan("")).await;
    let limits = json!({"own": {"type": "quota", "max": 5, "period": "day"}});
    let change =
        json!({"operations": ["search"], "limits": limits, "expires_at": "2027-03-01T12:30:00Z"});
    let id = text(&server.must("PATCH tenants/acme/keys/first", change).await["id"]);
    let test =
        server.must("POST tenants/acme/keys", json!({"name": "sandbox", "test": true})).await;
    world.change(&["keys", "disable", "acme", "sandbox"]).await;

    let visitor = Visitor::tenant(&server, "acme", json!({"manage_keys": true})).await;
    let mut tab = Tab::new(&server, visitor.clone());
    tab.go("/portal/keys").await.shows("Test, not billed Paused").lacks("Resume");
    tab.follow("first").await.press("Save key", "name=renamed").await.shows("The key is saved.");
    let key = server.read(&format!("tenants/acme/keys/{id}")).await;
    assert_eq!(
        table([&key], "name operations expires_at"),
        r#"renamed ["search"] 2027-03-01T12:30:00Z"#
    );
    assert_eq!(key["limits"]["own"]["max"], 5);
    for (path, fields) in [
        ("keys", "name=free&test=true".into()),
        ("keys/resume", format!("key={}", text(&test["id"]))),
    ] {
        assert_eq!(
            send(visitor.form(&format!("{}/portal/{path}", server.portal_url), &fields))
                .await
                .status,
            403
        );
    }

    let mut console = Tab::admin(&server).await;
    let asked = format!("key={}&request=search", text(&test["secret"]));
    console
        .go("/why")
        .await
        .press("Explain", &asked)
        .await
        .shows("The key sandbox of acme is paused");
    console.go("/audit").await.shows("Paused key").shows("Changed key");
}
