//! A tenant with a quota for each of many users.

use std::{cell::Cell, time::Instant};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;

use crate::{
    measure::{Targets, median, median_milliseconds, medians},
    testbed::{Server, Testbed, tenants},
    workload::Rounds,
    wrk::{CONNECTIONS, Load, Measured},
};

const CATALOG: &str = r#"
operations: {search: {routes: ["GET /v1/items/{id}"]}}
gateway: {user_from: "header:X-User"}
plans:
  usual:
    limits: &usual
      burst: {type: token_bucket, max: 10000000, window: 1s}
      monthly: {type: quota, max: 1000000000000, period: month}
  per_user:
    limits:
      <<: *usual
      each: {type: quota, max: 1000000000, period: month, per: user}
tenants:
"#;

/// Puts a new tenant on `per_user`, with this many lines this month for each user. Returns a key.
async fn add_tenant(testbed: &Testbed, name: &str, users: i32, lines: i32) -> Result<String> {
    testbed.apply(&format!("tenants: {{{name}: {{plan: per_user}}}}"), &[])?;
    // These lines have 0 requests, so that the ledger's requests still equal the admitted checks.
    let usage = "insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select t.id, date_trunc('month', now(), 'UTC') + line * interval '15 minutes', 1, 0, 0, 1, 1, o.id, 'checked', 'u' || n
        from generate_series(0, $3 - 1) line, generate_series(1, $2) n, tenants t, operations o where t.name = $1 order by line";
    let pool = &testbed.store.postgres.pool;
    sqlx::query(usage).bind(name).bind(users).bind(lines).execute(pool).await?;
    sqlx::raw_sql("vacuum analyze").execute(pool).await?;
    testbed.key(name).await
}

/// Two loads at once, on a new process and an empty Redis: 100 small tenants, and one with 1,000 users.
pub async fn after_a_restart(
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let testbed = Testbed::new(&format!("{CATALOG}{}", tenants(101)), 64).await?;
    let mut keys = vec![add_tenant(&testbed, "large", 1000, 100).await?];
    for index in 0..101 {
        keys.push(testbed.key(&format!("t{index}")).await?);
    }
    let of_users = |key: &String| {
        let users: Vec<_> = (1..=1000).map(|user| format!("{key} u{user}")).collect();
        Load::new(&testbed, "forward-auth", &users)
    };
    let (large, usual) = (of_users(&keys[0])?, of_users(&keys[1])?);
    let others = Load::new(&testbed, "forward-auth", &keys[2..])?.on_connections(8);
    let seen = Cell::new(0);
    let beside = |busy: &Load, server: &Server| {
        let both = std::thread::scope(|threads| {
            let busy = threads.spawn(|| busy.run(&server.url, seconds));
            anyhow::Ok([
                others.run(&server.url, seconds)?,
                busy.join().expect("it does not panic")?,
            ])
        })?;
        seen.set(seen.get() + both[0].admitted + both[1].admitted);
        anyhow::Ok(both)
    };
    let restart = |before: Option<Server>| {
        before.map(|mut server| server.process.stop()).transpose()?;
        testbed.redis.cli("FLUSHALL")?;
        testbed.serve(&format!("server{}", rand::random::<u32>()), &[])
    };
    let (mut results, mut server) = ([(); 4].map(|()| Vec::new()), restart(None)?);
    let [usual_start, cold, late, warm] = &mut results;
    for _ in 0..runs {
        server = restart(Some(server))?;
        usual_start.push(beside(&usual, &server)?);
        server = restart(Some(server))?;
        cold.push(beside(&large, &server)?);
        // The others have their own counters back by the time that the large tenant comes.
        server = restart(Some(server))?;
        seen.set(seen.get() + others.run(&server.url, 1)?.admitted);
        late.push(beside(&large, &server)?);
        warm.push(beside(&large, &server)?);
    }
    testbed
        .compare_with_ledger(&server, seen.get(), u64::from(runs) * 5 * (CONNECTIONS + 8))
        .await?;

    let least_admitted = |which: usize| {
        let percent =
            |run: &Measured| 100.0 * run.admitted as f64 / (run.admitted + run.refused) as f64;
        cold.iter().map(|both| percent(&both[which])).fold(100.0, f64::min)
    };
    targets.at_least(
        "after a restart, 1,000 users' checks admitted (%, worst run)",
        least_admitted(1),
        100.0,
        0.95,
    );
    targets.at_least(
        "other tenants' checks admitted meanwhile (%, worst run)",
        least_admitted(0),
        100.0,
        1.0,
    );
    let [usual_start, cold, late, warm] =
        results.map(|runs| median(runs.iter().map(|both| both[0].p99_us)));
    targets.at_most(
        "their p99, to a restart beside a tenant without users (µs)",
        cold,
        usual_start,
        2.0,
    );
    targets.at_most(
        "their p99 once their own counters are back, to all warm (µs)",
        late,
        warm,
        2.0,
    );
    Ok(())
}

pub async fn many(Rounds { runs, seconds }: Rounds, targets: &mut Targets) -> Result<()> {
    let testbed = Testbed::new(CATALOG, 64).await?;
    // A run adds users, so each small one has a new tenant.
    let (many, mut few) = (add_tenant(&testbed, "many", 100_000, 1).await?, Vec::new());
    for round in 0..runs {
        few.push(add_tenant(&testbed, &format!("few{round}"), 1000, 1).await?);
    }
    let (server, round) = (testbed.serve("enforcer", &["--roles=enforcer"])?, Cell::new(0));
    let (seen, refused) = (Cell::new(0), Cell::new(0));
    let [with_many, with_few] = medians(runs, async |which| {
        let key = if which == 0 { &many } else { &few[round.replace(round.get() + 1)] };
        let run = Load::new(&testbed, "forward-auth", &[format!("{key} *")])?
            .run(&server.url, seconds)?;
        seen.set(seen.get() + run.admitted);
        refused.set(refused.get() + run.refused);
        testbed.caught_up(&server).await?;
        Ok(run.admitted as f64 / f64::from(seconds))
    })
    .await?;
    targets.at_least(
        "ever new users, from 100,000 to from 1,000 (a second)",
        with_many,
        with_few,
        0.7,
    );
    let began = Instant::now();
    testbed.compare_with_ledger(&server, seen.get(), u64::from(runs) * 2 * CONNECTIONS).await?;
    println!("{} were not admitted. `verify` took {:.1?}.", refused.get(), began.elapsed());

    add_tenant(&testbed, "few", 1000, 1).await?;
    let [with_many, with_few] = median_milliseconds(5, async |which| {
        let event = |_| {
            let id = rand::random::<u64>().to_string();
            let tenant = ["many", "few"][which];
            json!({"id": id, "user": id, "tenant": tenant, "operation": "search"})
        };
        let events = json!({"events": (0..500).map(event).collect::<Vec<_>>()});
        let request =
            testbed.client.post(format!("{}/v1/events", server.url)).bearer_auth(&testbed.token);
        Ok(request.json(&events).send().await?.error_for_status().map(drop)?)
    })
    .await?;
    targets.at_most("500 events of new users, likewise (ms)", with_many, with_few, 2.0);

    add_tenant(&testbed, "large", 1000, 100).await?;
    add_tenant(&testbed, "larger", 10_000, 100).await?;
    let (control, user) = (testbed.control().await?, Cell::new(0));
    let [larger, large] = median_milliseconds(200, async |which| {
        user.set(user.get() + 1);
        let path = format!("/v1/tenants/{}/quota?user=u{}", ["larger", "large"][which], user.get());
        // The tenant's own counter may take more than one deadline, the first time.
        for _ in 0..50 {
            if control.request(Method::GET, &path).send().await?.status() == 200 {
                return Ok(());
            }
            ensure!(user.get() <= 2, "a user's counter was not loaded in time");
        }
        anyhow::bail!("the tenant's counter was never loaded")
    })
    .await?;
    targets.at_most(
        "loading a user's counter among 1,000,000 lines, to 100,000 (ms)",
        larger,
        large,
        2.0,
    );
    Ok(())
}
