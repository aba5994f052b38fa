//! What the admin side costs beside the bare work that Postgres does for it.

use std::{fmt::Write, fs, time::Instant};

use anyhow::{Result, ensure};
use kontingent_store::SecretHash;
use sqlx::postgres::PgPoolCopyExt;

use crate::{
    measure::{Targets, median, median_milliseconds, milliseconds},
    testbed::{Testbed, tenants},
};

const KEYS: usize = 100_000;
const PLAN: &str =
    "plans: {usual: {limits: {monthly: {type: quota, max: 1000, period: month}}}}\ntenants:\n";

pub async fn run(targets: &mut Targets) -> Result<()> {
    import(targets).await?;
    pages(targets).await
}

async fn import(targets: &mut Targets) -> Result<()> {
    let testbed = Testbed::new(&format!("{PLAN}{}", tenants(1000)), 64).await?;
    let pool = &testbed.store.postgres.pool;
    let (mut file, mut rows) = ("name,key,tenant\n".to_owned(), String::new());
    for index in 0..KEYS {
        let (secret, id) =
            (format!("{:032x}", rand::random::<u128>()), rand::random_range(1..i64::MAX));
        let hash = SecretHash::of(secret.as_bytes()).0.map(|byte| format!("{byte:02x}")).concat();
        writeln!(file, "key {index},{secret},t{}", index % 1000)?;
        writeln!(rows, "{id},{},key {index},\\x{hash},{},now,1", index % 1000 + 1, &secret[28..])?;
    }
    fs::write(testbed.scratch.join("keys.csv"), file)?;

    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        sqlx::query("truncate keys cascade").execute(pool).await?;
        let began = Instant::now();
        testbed.run(&["keys", "import", "keys.csv"])?;
        ours.push(milliseconds(began));

        sqlx::query("truncate keys cascade").execute(pool).await?;
        let began = Instant::now();
        let mut copy = pool.copy_in_raw("copy keys (id, tenant_id, name, secret_hash, hint, created_at, revision) from stdin csv").await?;
        copy.send(rows.as_bytes()).await?;
        ensure!(copy.finish().await? == KEYS as u64);
        bare.push(milliseconds(began));
    }
    targets.at_most("importing 100,000 keys, to COPY (ms)", median(ours), median(bare), 10.0);
    Ok(())
}

async fn pages(targets: &mut Targets) -> Result<()> {
    let few = Testbed::new(&format!("{PLAN}{}", tenants(1000)), 64).await?;
    let many = Testbed::new(&format!("{PLAN}{}", tenants(100_000)), 64).await?;
    let (of_few, of_many) = (few.control().await?, many.control().await?);
    let bare = "select record from tenant_records where id = any(array(
                    select id from tenants where name > 't5' order by name limit 101
                )) order by name";
    let [with_few, with_many, bare] = median_milliseconds(200, async |which| match which {
        0 => of_few.get("/v1/tenants?cursor=t5").await.map(drop),
        1 => of_many.get("/v1/tenants?cursor=t5").await.map(drop),
        _ => Ok(sqlx::query(bare).fetch_all(&many.store.postgres.pool).await.map(drop)?),
    })
    .await?;
    targets.at_most("a page of tenants at 100,000, to 1,000 (ms)", with_many, with_few, 2.0);
    targets.at_most("that page, to its bare query (ms)", with_many, bare, 5.0);
    Ok(())
}
