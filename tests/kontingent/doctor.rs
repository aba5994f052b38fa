//! `doctor`, and the help and settings that all commands share.

use crate::world::*;

pub fn faults(stores: &Stores) -> String {
    let output = stores.try_run(&["doctor"]);
    let printed = String::from_utf8(output.stdout).unwrap();
    let faults: Vec<_> = printed.lines().filter(|line| !line.starts_with("ok")).collect();
    assert_eq!(output.status.success(), faults.is_empty(), "{printed}");
    faults.join("\n")
}

#[tokio::test]
async fn doctor_names_each_fault_and_what_to_do() {
    let mut stores = Stores::new().await;
    assert!(faults(&stores).contains("schema is not up to date"));
    stores.run(&["migrate"]);
    assert_eq!(faults(&stores), "");

    let id: String = sqlx::query_scalar("select id from installation")
        .fetch_one(&mut stores.connection().await)
        .await
        .unwrap();
    stores.redis.cli(&format!("ZADD ktg1:{id}:{{0}}:segments 1000 1-1-1000")).unwrap();
    stores.redis.cli("CONFIG SET maxmemory-policy allkeys-lru").unwrap();
    let found = faults(&stores);
    assert!(
        [
            "policy is allkeys-lru",
            "Set maxmemory-policy",
            "overdue for the ledger",
            "the role `worker`"
        ]
        .iter()
        .all(|text| found.contains(text)),
        "{found}"
    );

    stores.sql("alter table tenants rename stripe to unreadable").await;
    assert!(stores.findings("doctor").contains("allkeys-lru"));

    stores.set(
        "DATABASE_URL",
        &format!("postgres://user:hidden@127.0.0.1:{}/none", kontingent_servers::free_port()),
    );
    let found = faults(&stores);
    assert!(
        found.contains("cannot connect to Postgres")
            && found.contains("allkeys-lru")
            && !found.contains("hidden"),
        "{found}"
    );
}

#[tokio::test]
async fn completions_version_and_examples() {
    let stores = Stores::new().await;
    assert!(stores.run(&["completions", "bash"]).contains("--portal-addr"));
    assert_eq!(stores.run(&["--version"]), concat!("kontingent ", env!("CARGO_PKG_VERSION")));
    assert!(stores.run(&["--help"]).contains("Examples:"));
}

#[tokio::test]
async fn a_weak_previous_secret_and_a_name_like_an_id_are_refused() {
    let mut stores = Stores::new().await;
    stores.run(&["migrate"]);
    assert!(
        stores
            .fail(&["apply", stores.file("tenants: {ten_5f0c2a9e7b314d68: }")])
            .contains("must not look like a tenant's id")
    );
    stores.set("PREVIOUS_SECRET", "short");
    assert!(faults(&stores).contains("the previous secret is too short"));
}
