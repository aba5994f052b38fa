//! What budgets, credit, listed prices and projects cost, beside the usual plan without them.

use anyhow::{Result, ensure};
use kontingent_billing::statements::close_due;
use kontingent_domain::{Calendar, Duration, Period};
use kontingent_store::Clock;
use serde_json::json;

use crate::{
    measure::{Targets, median_milliseconds},
    testbed::Testbed,
    workload::{Rounds, Workload, compare},
};

const USUAL: &str = include_str!("workload.yaml");
const TENANTS: usize = 10_000;
/// Enough that nothing is ever refused.
const PLENTY: i64 = 10_000_000;

pub async fn run(usual: &Workload, rounds: Rounds, targets: &mut Targets) -> Result<()> {
    for (name, catalog_file) in [("a budget", with_budget(USUAL)), ("a balance", prepaid(USUAL))] {
        let fund = async |testbed: &mut Testbed| match name {
            "a balance" => testbed.add_credit("", PLENTY, "EUR").await,
            _ => Ok(()),
        };
        let ours = Workload::with(&catalog_file, TENANTS, 1, fund).await?;
        for (load, count) in [("hot", 1), ("spread", TENANTS)] {
            let [with, without] =
                compare([(&ours, &ours.keys[..count]), (usual, &usual.keys[..count])], rounds)
                    .await?;
            targets.at_least(
                &format!("{load} with {name}, to without (a second)"),
                with,
                without,
                0.8,
            );
        }
        ours.compare_with_ledger().await?;
    }
    listed(usual, rounds, targets).await?;
    usual.compare_with_ledger().await?;
    balance(targets).await
}

fn with_budget(catalog_file: &str) -> String {
    let budget =
        format!("&usual\n      spend: {{type: budget, amount: '{PLENTY}', period: month}}");
    // The plan `spent` has no prices.
    let priced = &catalog_file[..catalog_file.find("  windows:").unwrap_or_default()];
    priced.replace("&usual", &budget) + "tenants:\n"
}

fn prepaid(catalog_file: &str) -> String {
    catalog_file.replace("currency: EUR", "currency: EUR\n      prepaid: true")
}

/// Puts the tenants' keys into as many projects each, which have a quota.
async fn add_projects(testbed: &Testbed, count: i32) -> Result<()> {
    let limits = json!({"own": {"type": "quota", "max": 1_000_000_000, "period": "month"}});
    for number in 0..count {
        testbed.add_project("", &format!("p{number}"), &limits).await?;
    }
    let assign = "update keys k set project_id = p.id from projects p where p.tenant_id = k.tenant_id and p.name = 'p' || k.id % $1";
    Ok(sqlx::query(assign).bind(count).execute(&testbed.store.postgres.pool).await.map(drop)?)
}

async fn listed(usual: &Workload, rounds: Rounds, targets: &mut Targets) -> Result<()> {
    let operation = |n| {
        format!(
            "  m{n}: {{routes: ['GET /v1/m{n}'], prices: {{EUR: '{}.25'}}, price_per: 1000000}}\n",
            n % 90
        )
    };
    // With the usual three, that is as many as a catalog can have.
    let operations: String = (3..10_000).map(operation).collect();
    let catalog_file = prepaid(&with_budget(USUAL))
        .replace("operations:\n", &format!("operations:\n{operations}"))
        .replace("usage: {model: graduated,", "usage: {model: listed} #");
    let prepare = async |testbed: &mut Testbed| {
        testbed.add_credit("", PLENTY, "EUR").await?;
        add_projects(testbed, 1).await
    };
    let ours = Workload::with(&catalog_file, TENANTS, 1, prepare).await?;
    let keys: Vec<_> =
        ours.keys.iter().enumerate().map(|(n, key)| format!("{key} /v1/m{}", n.max(3))).collect();
    let [with, without] = compare([(&ours, &keys), (usual, &usual.keys)], rounds).await?;
    targets.at_least(
        "spread with 10,000 prices, a budget, a balance and a project",
        with,
        without,
        0.65,
    );
    targets.at_most(
        "such a tenant in Redis, to 1 KB (bytes)",
        ours.testbed.redis_bytes(7)?,
        1024.0,
        1.0,
    );
    ours.compare_with_ledger().await
}

/// A tenant who has used up so many top-ups in so many months, but for the last.
async fn topped_up(top_ups: i32, months: usize) -> Result<Testbed> {
    let (now, month) = (Clock::new(None).now(), |at| Calendar::default().period(Period::Month, at));
    let start = (0..months).fold(month(now).start, |start, _| month(start - Duration(1)).start);
    let tenant = format!("  t0: {{plan: usual, starts_at: {start}, bill_from: {start}}}\n");
    let testbed =
        Testbed::new(&(prepaid(USUAL).replace("up_to: 10000", "up_to: 1") + &tenant), 64).await?;
    // Each day costs 12.00.
    let usage = "insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select t.id, at, 1, 0, 1000, 1000, 1000, o.id, 'checked', '' from generate_series($1, $2, '4 hours') as at, tenants t, operations o
        where (t.name, o.name) = ('t0', 'search')";
    let credits = "insert into credits (tenant_id, id, amount, currency, actor, created_at)
        select id, n, ceil(12 * extract(epoch from $2 - $1) / 86400 / $3), 'EUR', 'bench', $1 + ($2 - $1) * n / $3
        from tenants, generate_series(0, $3 - 1) as n where name = 't0' order by n";
    let pool = &testbed.store.postgres.pool;
    sqlx::query(usage).bind(start).bind(now).execute(pool).await?;
    sqlx::query(credits).bind(start).bind(now).bind(top_ups).execute(pool).await?;
    close_due(&testbed.store, Duration(0)).await?;
    Ok(testbed)
}

async fn balance(targets: &mut Targets) -> Result<()> {
    let testbeds = [topped_up(1000, 36).await?, topped_up(3, 3).await?];
    let controls = [testbeds[0].control().await?, testbeds[1].control().await?];
    let [old, young] = median_milliseconds(200, async |which| {
        let balance = controls[which].get("/v1/tenants/t0/balance").await?;
        ensure!(balance.contains("\"kind\":\"drawn\""), "{balance}");
        Ok(())
    })
    .await?;
    targets.at_most("a balance after 1,000 top-ups in 36 months, to 3 in 3 (ms)", old, young, 2.0);
    testbeds[0].run(&["verify"]).map(drop)
}

pub async fn memory(targets: &mut Targets) -> Result<()> {
    let large = Workload::with(&with_budget(USUAL), 100_000, 10, async |testbed| {
        add_projects(testbed, 3).await
    })
    .await?;
    let megabytes = large.server.megabytes("VmHWM")?;
    targets.at_most("a million keys with budgets and projects, to 700 (MB)", megabytes, 700.0, 1.0);
    large.compare_with_ledger().await
}
