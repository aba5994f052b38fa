//! Projects: their limits, keys and usage.

use super::*;

async fn project_key(server: &Server, name: &str, limits: Value) -> String {
    server.must("POST tenants/acme/projects", json!({"name": name, "limits": limits})).await;
    text(
        &server.must("POST tenants/acme/keys", json!({"name": name, "project": name})).await["secret"],
    )
}

#[tokio::test]
async fn a_projects_limits_apply_beside_the_tenants() {
    let limits = "all: {type: quota, max: 20, period: day}, each: {type: quota, max: 8, period: day, per: project}";
    let (world, server) = start(&paid(limits, CENT_EACH)).await;
    let red = project_key(
        &server,
        "red",
        json!({"own": {"type": "budget", "amount": "0.05", "period": "month"}}),
    )
    .await;
    let [blue, green] = [
        project_key(&server, "blue", json!({})).await,
        project_key(&server, "green", json!({})).await,
    ];
    assert_eq!(server.admits(3, json!({"key": red})).await, 3);
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.admits(9, json!({"tenant": "acme", "project": "red"})).await, 2);
    assert_eq!(
        table([&server.check(json!({"key": red})).await], "code project"),
        "budget_exceeded red"
    );
    assert_eq!(server.admits(9, json!({"key": blue})).await, 8);
    assert_eq!(server.admits(9, json!({"key": green})).await, 7);
    let own = server.quota(&red).await;
    assert_eq!(
        (text(&own["project"]), table(list(&own["limits"]), "name used")),
        ("red".into(), "all 20\neach 5".into())
    );
    assert_eq!(server.read("tenants/acme/quota?project=red").await["budgets"], own["budgets"]);
}

#[tokio::test]
async fn a_limit_that_a_project_gets_later_counts_its_usage_so_far() {
    let (_world, server) = start(&paid("", CENT_EACH)).await;
    let red = project_key(&server, "red", json!({})).await;
    let daily = json!({"daily": {"type": "quota", "max": 10, "period": "day"}});
    server.spend(50).await;
    for (limits, admitted) in [(json!({}), 3), (daily.clone(), 3), (json!({}), 3), (daily, 1)] {
        server.must("PATCH tenants/acme/projects/red", json!({"limits": limits})).await;
        assert_eq!(server.admits(3, json!({"key": red})).await, admitted);
    }
}

#[tokio::test]
async fn usage_stays_with_its_project() {
    let (world, server) = start(&paid("", CENT_EACH)).await;
    let red = project_key(&server, "red", json!({})).await;
    let reply = send(server.forward("GET /v1/search").header("X-Api-Key", &red)).await;
    assert_eq!((reply.status, reply.header("Kontingent-Project")), (200, "red"));
    let reservation = server.reserve(json!({"key": red})).await;
    let event = json!({"id": "1", "tenant": "acme", "project": "red", "operation": "search", "quantity": 100});
    assert_eq!(server.post("/v1/events", json!({"events": [event]})).await.status, 200);
    server.spend(7).await;

    assert_eq!(server.api("DELETE tenants/acme/projects/red", Value::Null).await.status, 409);
    server.must("PATCH tenants/acme/projects/red", json!({"name": "pink"})).await;
    server.must("DELETE tenants/acme/keys/red", Value::Null).await;
    server.must("DELETE tenants/acme/projects/pink", Value::Null).await;
    crate::reservations::settle(&server, &reservation, 10).await;
    world.posted().await;
    assert_eq!(
        table(
            list(&server.read("tenants/acme/usage?group_by=project").await["lines"]),
            "project units"
        ),
        "pink 111\nnull 7"
    );
    let csv = send(
        server
            .to_api("GET tenants/acme/usage?group_by=project&format=csv")
            .bearer_auth(&world.credentials.admin),
    )
    .await
    .text;
    assert!(csv.lines().next().unwrap().contains("project") && csv.contains("pink"), "{csv}");
    assert_eq!(server.items("audit?kind=project").await.len(), 3);
    world.run(&["verify"]);
}

#[tokio::test]
async fn only_the_tenants_own_projects_can_be_named() {
    let (world, server) = start(&paid("", CENT_EACH)).await;
    world.apply("tenants: {other: {plan: paid}}").await;
    server.must("POST tenants/other/projects", json!({"name": "theirs"})).await;
    let decision = server.check(json!({"tenant": "acme", "project": "theirs"})).await;
    assert_eq!(table([&decision], "status code"), "403 unknown_project");
    let event = json!({"id": "1", "tenant": "acme", "project": "theirs", "operation": "search"});
    let answers = [
        table([&server.post("/v1/events", json!({"events": [event]})).await.body], "status code field"),
        text(&server.post("/v1/check", json!({"key": world.credentials.key, "project": "theirs", "operation": "search"})).await.body["detail"]),
        refusal(&server, "POST tenants/acme/keys", json!({"project": "theirs"})).await,
        refusal(&server, "GET tenants/acme/projects/theirs", Value::Null).await,
    ];
    insta::assert_snapshot!(answers.join("\n"), @r#"
    403 unknown_project events[0].project
    project: goes with `tenant`; a key or a JWT has its own project
    400 project: the tenant has no project `theirs`
    404 the tenant has no project `theirs`
    "#);
}
