//! One process, transaction or download that stands still, and all the others.

use futures_util::future::join_all;
use kontingent_catalog::TenantScope;
use kontingent_servers::Hold;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{doctor::faults, world::*};

#[tokio::test]
async fn a_key_is_revoked_while_an_apply_is_paused_in_mid_transaction() {
    let world = World::new(&plan("")).await;
    let (enforcer, file) =
        (world.enforcer(&[]), world.scratch.join(world.file("tenants: {new: }")));
    let audit = world.locking("lock audit").await;
    let mut apply = world.spawn(&["apply", file.to_str().unwrap()]);
    world.until_waiting_for_locks(1).await;
    apply.signal(Signal::STOP).unwrap();
    drop(audit);

    world.change(&["keys", "revoke", "acme", "first"]).await;
    assert_eq!(enforcer.code(json!({})).await, "invalid_key");
    apply.signal(Signal::CONT).unwrap();
    assert!(!apply.wait().unwrap().success());
    assert_eq!(world.number("select count(*) from tenants").await, 1);
}

#[tokio::test]
async fn an_apply_that_is_cut_off_in_mid_statement_holds_nobody_up_either() {
    let (world, server) = start(&plan("")).await;
    let (postgres, through_proxy) = world.postgres_proxy();
    let tenants: String = (0..999).map(|index| format!("  t{index}: \n")).collect();
    let file = world.scratch.join(world.file(format!("tenants:\n{tenants}")));
    let trap = postgres.trap("\"t900\",\"public_id", Hold::Request);
    let _apply = world.spawn(&["apply", file.to_str().unwrap(), &through_proxy]);
    eventually("the trap sprang", async || trap.has_sprung()).await;
    server.must("DELETE tenants/acme/keys/first", Value::Null).await;
    assert_eq!(server.code(json!({})).await, "invalid_key");
}

#[tokio::test]
async fn changes_that_wait_for_somebodys_lock_give_up_and_leave_the_api_working() {
    let (world, server) = start(&plan("")).await;
    let blocker = world.locking("update installation set revision = revision").await;
    let waiting = join_all((0..20).map(|_| server.api("POST tenants/acme/keys", json!({}))));
    let meanwhile = async {
        world.until_waiting_for_locks(2).await;
        assert_eq!(server.read("tenants/acme").await["name"], "acme");
        eventually("it said so", async || {
            server.get("/readyz").await.body["catalog_locked"] == true
        })
        .await;
        assert!(server.metric("catalog_lock_age_seconds").await >= 5.0);
        assert!(faults(&world).contains("FAULT  Another transaction has locked the catalog"));
    };
    for reply in tokio::join!(waiting, meanwhile).0 {
        assert_eq!((reply.outcome(), reply.header("Retry-After")), ((503, "unavailable"), "1"));
    }
    drop(blocker);
    server.must("POST tenants/acme/keys", json!({})).await;
    eventually("it said so", async || server.get("/readyz").await.body["catalog_locked"] == false)
        .await;
}

#[tokio::test]
async fn a_ledger_that_is_too_slow_starts_no_counter_from_zero() {
    let (world, server) = start(&daily(100)).await;
    server.spend(100).await;
    world.posted().await;
    let _blocker = world.locking("lock usage").await;
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.code(json!({})).await, "unavailable");
}

#[tokio::test]
async fn a_read_only_postgres_still_gives_counters_their_usage_and_is_reported() {
    let (world, server) = start(&daily(100)).await;
    server.spend(90).await;
    world.posted().await;
    let set_read_only = async |value| {
        let (mut admin, name) =
            (world.connection().await, world.database_url.rsplit('/').next().unwrap());
        let change = format!(
            "begin read write; alter database {name} set default_transaction_read_only = {value}; commit"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(change)).execute(&mut admin).await.unwrap();
    };
    set_read_only("on").await;
    world.sql("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()").await;
    eventually("it saw that", async || server.process.log().contains("Postgres is read-only"))
        .await;
    eventually("it could read", async || {
        server.api("GET tenants/acme/quota", Value::Null).await.status == 200
    })
    .await;
    assert_eq!(
        (server.get("/readyz").await.body["postgres"].take(), server.metric("postgres_up").await),
        (json!(false), 0.0)
    );
    assert!(faults(&world).contains("FAULT  Postgres is read-only"));

    // The second time, a part of the usage is only in the enforcer's memory.
    for admitted in [10, 0] {
        world.redis.cli("FLUSHALL").unwrap();
        assert_eq!(server.admits(15, json!({})).await, admitted);
    }
    set_read_only("off").await;
    server.sees("postgres", true).await;
    assert_eq!((world.billed("acme").await, server.used().await), (100, 100));
    server.must("POST tenants/acme/keys", json!({})).await;
}

#[tokio::test]
async fn downloads_that_nobody_reads_keep_no_other_waiting() {
    let (world, server) = start(&plan("")).await;
    world
        .sql("insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select 1, '2027-01-04Z', 1, 0, 1, 1, 1, 1, 'checked', rpad(n::text, 250) from generate_series(1, 3000) n")
        .await;
    let store = kontingent_store::Store::new(
        kontingent_store::Postgres::connect(&world.database_url, None).await.unwrap(),
        kontingent_store::Clock::new(None),
    );
    let start = async || {
        use kontingent_ledger::{download, export, report::GroupBy};
        let tenant = TenantScope::find(&store, &kontingent_identity::Actor::command_line(), "acme")
            .await
            .unwrap();
        let mut chunks = export::usage(
            store.clone(),
            tenant,
            kontingent_domain::Interval::ALWAYS,
            vec![GroupBy::User],
            download::Format::Csv,
        );
        (chunks.recv().await.unwrap().unwrap(), chunks)
    };
    let read_on = async |(mut file, mut chunks): (Vec<u8>, kontingent_ledger::download::Chunks)| {
        while let Some(chunk) = chunks.recv().await {
            file.extend(chunk.ok()?);
        }
        Some(file.iter().filter(|byte| **byte == b'\n').count())
    };
    // Ten that stand still are left alone. Once there is no room, they give way and say so.
    let mut unread = join_all((0..10).map(|_| start())).await;
    assert_eq!(read_on(start().await).await, Some(3001));
    assert_eq!(read_on(unread.remove(0)).await, Some(3001));
    unread.extend(join_all((0..7).map(|_| start())).await);
    assert_eq!(read_on(start().await).await, Some(3001));
    assert!(join_all(unread.into_iter().map(read_on)).await.contains(&None));
    server.read("tenants/acme/usage").await;
}

#[tokio::test]
async fn a_tenant_whose_reports_pile_up_leaves_room_for_anothers() {
    let (world, server) = start(&(plan("") + "  globex: {plan: basic}")).await;
    let lock = world.locking("select pg_advisory_xact_lock(7400, 1)").await;
    let piling_up = join_all((0..12).map(|_| server.report("events", "acme", 1, START)));
    tokio::join!(piling_up, async {
        world.until_waiting_for_locks(1).await;
        server.report("events", "globex", 1, START).await;
        drop(lock);
    });
    assert_eq!(world.units().await, 13);
}
