//! The commands for keys, usage and migrations, and what they say when a store is away.

use kontingent_servers::free_port;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn keys_are_shown_once_stored_hashed_and_revoked_by_id_or_name() {
    let (world, server) = start(&(plan("") + "  globex: {plan: basic}")).await;
    let twins = [(); 2].map(|()| world.run(&["keys", "create", "acme", "--name", "twin"]));
    let random = twins[0].strip_prefix("ktg_").unwrap();
    assert!(random.len() >= 22 && random.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let stored = "select count(*) from (select k::text from keys k union all select a::text from audit a union all select t::text from tokens t) everything (row)
        where row ~ 'kt[gt]_'";
    assert_eq!(world.number(stored).await, 0);
    assert_eq!(world.number("select count(*) from audit where kind in ('key', 'token')").await, 6);

    let listed = world.json(&["keys", "list", "acme"]);
    let id = listed
        .as_array()
        .unwrap()
        .iter()
        .find(|key| twins[0].ends_with(key["hint"].as_str().unwrap()))
        .unwrap()["id"]
        .as_str()
        .unwrap();
    assert!(world.run(&["keys", "list", "acme"]).contains(id));
    assert!(world.fail(&["keys", "revoke", "acme", "twin"]).contains(id));
    assert_eq!(
        world.fail(&["keys", "revoke", "globex", id]),
        "error: there is no key of that id or name"
    );
    for _ in 0..2 {
        assert_eq!(world.change(&["keys", "revoke", "acme", id]).await, format!("Revoked {id}."));
    }
    assert_eq!(
        [server.code(json!({"key": twins[0]})).await, server.code(json!({"key": twins[1]})).await],
        ["invalid_key", "ok"]
    );
    assert_eq!(
        world.number("select count(*) from audit where kind = 'key' and before is not null").await,
        1
    );

    assert_eq!(world.fail(&["keys", "create", "nobody"]), "error: there is no tenant `nobody`");
    assert_eq!(
        world.fail(&[
            "keys",
            "create",
            "acme",
            "--limits",
            r#"{"a": {"type": "quota", "max": 1}}"#
        ]),
        "error: limits.a: `period` is missing: a quota needs `max`, `period`"
    );
}

#[tokio::test]
async fn usage_is_told_in_the_tenants_own_days_and_hours() {
    let (world, server) =
        start(&plan("").replace("{plan: basic}", "{plan: basic, time_zone: Asia/Kathmandu}")).await;
    for (now, operation) in [
        ("2027-05-01T18:14:59Z", "search"),
        ("2027-05-01T18:15:00Z", "export"),
        ("2027-05-01T19:14:00Z", "search"),
    ] {
        world.at(now).await;
        server.check(json!({"operation": operation, "quantity": 2})).await;
    }
    world.posted().await;
    insta::assert_snapshot!(world.run(&["usage", "acme"]), @"
    DAY         OPERATION  REQUESTS  QUANTITY  UNITS
    2027-05-01  search            1         2      2
    2027-05-02  export            1         2     10
    2027-05-02  search            1         2      2
    Total: 3 requests, quantity 6, 14 units
    ");
    assert_eq!(
        world.json(&["usage", "acme", "--from=2027-05-02", "--group-by=hour"]),
        json!({
            "total": {"requests": 2, "quantity": 4, "units": 12},
            "lines": [{"hour": "2027-05-01T18:15:00Z", "requests": 2, "quantity": 4, "units": 12}],
        })
    );
    assert_eq!(world.json(&["usage", "acme", "--to=2027-05-01T18:30:00Z"])["total"]["units"], 12);
    assert!(world.fail(&["usage", "acme", "--to=2027-05-01T18:31:00Z"]).contains("quarter-hour"));
}

#[tokio::test]
async fn a_store_that_cannot_be_reached_is_named_without_its_password() {
    let (world, port) = (World::new(&plan("")).await, free_port());
    for (flag, named) in [
        (
            format!("--database-url=postgres://me:hunter2@127.0.0.1:{port}/db"),
            format!("Postgres at 127.0.0.1:{port}/db"),
        ),
        (
            format!(
                "--database-url=postgres://kontingent:hunter2@127.0.0.1:{}/db",
                shared_postgres().port
            ),
            "password authentication failed".into(),
        ),
        ("--database-url=postgres://me:hunter2@[".into(), "the database URL".into()),
        (
            format!("--redis-url=redis://:hunter2@127.0.0.1:{port}"),
            format!("Redis at 127.0.0.1:{port}"),
        ),
        (
            format!("--redis-url=redis://:hunter2@127.0.0.1:{}", world.redis.port),
            format!("Redis at 127.0.0.1:{}", world.redis.port),
        ),
        (format!("--redis-url=redis://127.0.0.1:{}", world.redis.port), "NOAUTH".into()),
        ("--redis-url=hunter2@127.0.0.1".into(), "the Redis URL".into()),
        ("--secret=hunter2".into(), "the secret is too short".into()),
    ] {
        let message = world.fail(&["serve", &flag]);
        assert!(message.contains(&named) && !message.contains("hunter2"), "{message}");
    }
    assert!(!world.run(&["serve", "--help"]).contains(&world.redis.password));
}

#[tokio::test]
async fn only_migrate_and_serve_touch_the_schema() {
    let stores = Stores::new().await;
    for command in [&["usage", "acme"][..], &["serve", "--no-migrate"]] {
        assert!(stores.fail(command).ends_with("run `kontingent migrate`"));
    }
    stores.run(&["migrate", "--partitions=8"]);
    stores.run(&["migrate"]);
    assert_eq!(
        stores.fail(&["migrate", "--partitions=9"]),
        "error: this database has 8 partitions, which cannot be changed"
    );
    stores.sql("insert into _sqlx_migrations (version, description, installed_on, success, checksum, execution_time) values (9999, 'future', now(), true, '', 0)").await;
    assert!(stores.fail(&["usage", "acme"]).contains("a later release"));
}
