//! What must not pile up, or get dearer, with a tenant's age and size. `./run bench growth` has the times.

use kontingent_servers::{Durability, Postgres, Scratch};
use serde_json::{Value, json};

use crate::world::*;

/// In the tenant's own key in Redis.
fn cells(world: &World) -> usize {
    world.redis_bytes("*:t1") / 56
}

/// Lifetime quotas that each count something else. `first` picks which.
fn lifetime_quotas(first: usize) -> Value {
    let quota = |index: usize| {
        let others =
            (0..12).filter(|bit| (first + index) >> bit & 1 == 1).map(|bit| format!("o{bit}"));
        let operations: Vec<_> = others.chain(["search".into()]).collect();
        (
            format!("q{index}"),
            json!({"type": "quota", "max": 1000, "period": "lifetime", "operations": operations}),
        )
    };
    Value::Object((0..32).map(quota).collect())
}

async fn with_many_operations() -> (World, Server) {
    let operations: String = (0..12).map(|index| format!("o{index}: , ")).collect();
    start(&format!("operations: {{{operations}search: }}\nplans: {{basic: }}\ntenants: {{acme: {{plan: basic}}}}")).await
}

#[tokio::test]
async fn a_reset_leaves_no_dead_counters_behind() {
    let (world, server) = with_many_operations().await;
    for _ in 0..4 {
        let change = json!({"plan": "basic", "reset_usage": true, "limits": lifetime_quotas(0)});
        server.change_plan("acme", change).await;
        server.spend(1).await;
    }
    assert_eq!((cells(&world), server.used().await), (32, 1));
}

#[tokio::test]
async fn ever_new_quotas_never_fill_a_tenants_key() {
    let (world, server) = with_many_operations().await;
    for round in 0..18 {
        server.must("PATCH tenants/acme", json!({"limits": lifetime_quotas(32 * round)})).await;
        server.spend(1).await;
    }
    assert_eq!((cells(&world), server.used().await), (512, 18));
}

#[tokio::test]
async fn a_refused_users_counter_soon_goes_and_an_admitted_ones_stays() {
    let limits = "all: {type: quota, max: 1, period: month}, each: {type: quota, max: 5, period: month, per: user}";
    let (world, server) = start(&plan(limits)).await;
    let kept_for_long = || {
        let lasts = |key: &String| {
            world.redis.cli(&format!("TTL {key}")).unwrap().parse::<i64>().unwrap() > 10
        };
        world.redis_keys("*:t1:*").into_iter().filter(lasts).count()
    };
    for user in 0..20 {
        assert_eq!(server.check(json!({"user": user.to_string()})).await["allowed"], user == 0);
    }
    assert_eq!(kept_for_long(), 1);
    world.redis.cli("FLUSHALL").unwrap();
    assert_eq!(server.code(json!({"user": "0"})).await, "quota_exceeded");
    assert_eq!(kept_for_long(), 1);
}

#[tokio::test]
async fn loading_a_counter_reads_only_its_own_lines() {
    let world = World::new(&plan("")).await;
    let pool = sqlx::postgres::PgPoolOptions::new()
        .max_connections(1)
        .connect(&world.database_url)
        .await
        .unwrap();
    let all = kontingent_ledger::totals::UsageFilter {
        project_id: None,
        measure: kontingent_ledger::totals::Measure::Count,
        tenant_id: kontingent_domain::TenantId(1),
        starts_at: START.parse().unwrap(),
        ends_at: kontingent_domain::Time::END,
        key_id: None,
        user_id: None,
        operation_ids: None,
        is_per_operation: false,
        counts: kontingent_domain::Counts::Units,
        restart: None,
    };
    let mut filters = [(); 3].map(|()| all.clone());
    filters[0].user_id = Some("7".parse().ok());
    filters[1].key_id = Some(7);
    filters[2].operation_ids = Some(vec![kontingent_domain::OperationId(7)]);
    let read = async |filters: &[_]| {
        let read = kontingent_ledger::totals::read(&pool, filters, &Default::default(), Some(500))
            .await
            .unwrap();
        read.totals.into_iter().map(|total| Some(total?.checked)).collect::<Vec<_>>()
    };
    let blocks_read = async || {
        sqlx::raw_sql("select pg_stat_force_next_flush()").execute(&pool).await.unwrap();
        let blocks = "select (idx_blks_read + idx_blks_hit)::bigint from pg_statio_user_tables where relname = 'usage'";
        sqlx::query_scalar::<_, i64>(blocks).fetch_one(&pool).await.unwrap()
    };
    // Postgres keeps the plan that it made while the table was empty, until it has looked again.
    for _ in 0..10 {
        assert_eq!(read(&filters).await, [Some(0); 3]);
    }
    let fill = "alter table usage set (autovacuum_enabled = off);
        insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select 1, '2027-01-04Z'::timestamptz + hour * interval '1 hour', 1, n, 1, 1, 1, n, 'checked', n
        from generate_series(1, 2000) n, generate_series(0, 19) hour";
    for preparation in [fill, "analyze usage"] {
        sqlx::raw_sql(preparation).execute(&pool).await.unwrap();
        let before = blocks_read().await;
        assert_eq!(read(&filters).await, [Some(20); 3]);
        // The primary key alone has some 500.
        let blocks = blocks_read().await - before;
        assert!((3..40).contains(&blocks), "{blocks}");
    }
    assert_eq!(read(&[all]).await, [None]);
}

#[tokio::test]
async fn a_settlement_does_not_read_the_earlier_ones() {
    // In a shared Postgres, another test's open transaction would keep the old rows alive.
    let scratch = Scratch::new().unwrap();
    let postgres = Postgres::start(&scratch, Durability::Disposable).unwrap();
    let world = World::on(Stores::on(&postgres).await, &daily(9999)).await;
    world
        .sql("alter table reservations set (autovacuum_enabled = off); analyze reservations")
        .await;
    let server = world.enforcer(&[]);
    for _ in 0..300 {
        let path = format!("{}/settle", server.reserve(json!({})).await);
        assert_eq!(server.post(&path, json!({"quantity": 1})).await.status, 200);
    }
    // A session reports its statistics when it ends.
    server.kill();
    let others = "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
    eventually("its sessions have ended", async || world.number(others).await == 0).await;
    let rows_read = "select (seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes i where i.relid = t.relid))::bigint
        from pg_stat_user_tables t where relname = 'reservations'";
    let rows_read = world.number(rows_read).await;
    assert!((300..6000).contains(&rows_read), "{rows_read}");
}

#[tokio::test]
async fn a_counter_with_many_lines_is_loaded_whole_beside_other_tenants() {
    let world = World::new(&(daily(9999) + "  globex: {plan: basic}")).await;
    world.sql("insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select 1, '2027-01-04Z', 1, 0, 1, 1, 1, 1, 'checked', n from generate_series(1, 5000) n").await;
    let server = world.serve(&[]);
    let left =
        futures_util::future::join_all(["acme", "globex", "acme"].map(|name| server.left(name)))
            .await;
    assert_eq!(left, ["daily 5000 9999", "daily 0 9999", "daily 5000 9999"]);
}

#[tokio::test]
async fn a_statement_reads_an_old_period_only_if_that_has_gained_usage() {
    let catalog = crate::billing::priced(
        "charges: {c: {model: graduated, tiers: [{up_to: 10, price: '0'}, {price: '1'}]}}",
    );
    let (world, server) = start(&catalog).await;
    server.report("events", "acme", 8, START).await;
    world.at("2027-07-01T01:00:00Z").await;
    server.final_statements("acme", 6).await;
    let open =
        async || text(&server.items("tenants/acme/statements?status=open").await[0]["total"]);
    // Nothing but a reading of January could notice this.
    world.sql("set kontingent.same_sums = on; update usage set units = 12").await;
    assert_eq!(open().await, "0.00");

    server.report("events", "acme", 1, START).await;
    assert_eq!(open().await, "3.00");
    world.at("2027-08-01T01:00:00Z").await;
    assert_eq!(server.final_statements("acme", 7).await[6]["total"], "3.00");
    assert_eq!(
        (world.number("select count(*) from late_usage").await, open().await),
        (0, "0.00".into())
    );
    world.run(&["verify"]);
}

#[tokio::test]
async fn usage_that_is_being_written_while_its_period_falls_behind_is_billed() {
    let (world, server) =
        start(&crate::billing::priced("charges: {c: {model: per_unit, price: '1'}}")).await;
    let line = "insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select 1, '2027-01-04Z', 1, 0, 5, 5, 5, id, 'checked', '' from operations where name = 'search'";
    let mut posting = world.locking(line).await;
    world.at("2027-07-01T01:00:00Z").await;
    world.until_waiting_for_locks(1).await;
    sqlx::raw_sql("commit").execute(&mut posting).await.unwrap();
    assert_eq!(server.final_statements("acme", 6).await[0]["total"], "5.00");
}

#[tokio::test]
async fn old_secrets_are_forgotten_but_an_imported_one_never_comes_back() {
    let (world, server) = start(&plan("")).await;
    let imported = "a-key-from-another-system";
    let import =
        ["keys", "import", world.file(format!("name,key\nold,{imported}")), "--tenant=acme"];
    world.change(&import).await;
    for (key, grace) in [("first", "1h"), ("old", "1h"), ("old", "1h")] {
        server.must(&format!("POST tenants/acme/keys/{key}/rotate"), json!({"grace": grace})).await;
    }
    let kept = async || world.number("select count(*) from retired_secrets").await;
    assert_eq!(kept().await, 3);
    world.at("2027-01-06T00:00:00Z").await;
    eventually("they were forgotten", async || kept().await == 1).await;
    world.change(&import).await;
    assert_eq!(
        [server.code(json!({})).await, server.code(json!({"key": imported})).await],
        ["invalid_key"; 2]
    );
}
