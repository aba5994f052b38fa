//! Changes to the catalog.

use std::time::Instant;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    measure::{Targets, median_milliseconds, milliseconds},
    testbed::{Control, Testbed},
    wrk::Load,
};

/// 10,000 operations and five plans that list them, with a server that has followed each edit.
async fn edited(times: usize) -> Result<(Testbed, Control)> {
    let names: Vec<_> = (0..10_000).map(|index| format!("operation-{index}")).collect();
    let (mut operations, mut plans, mut tenants) = (json!({}), json!({}), json!({}));
    names.iter().for_each(|name| operations[name] = json!({}));
    for plan in ["a", "b", "c", "d", "e"] {
        (plans[plan], tenants[plan]) = (json!({"operations": names}), json!({"plan": plan}));
    }
    let catalog = json!({"operations": operations, "plans": plans, "tenants": tenants});
    let testbed = Testbed::new(&catalog.to_string(), 64).await?;
    let control = testbed.control().await?;
    for name in &names[..times] {
        testbed.apply(&json!({"operations": {name: {"cost": 2}}}).to_string(), &["--migrate"])?;
    }
    Ok((testbed, control))
}

pub async fn costs(targets: &mut Targets) -> Result<()> {
    let both = [edited(20).await?, edited(0).await?];
    let [after, before] = median_milliseconds(20, async |which| {
        let tenant = json!({"name": rand::random::<u64>().to_string(), "plan": "a"});
        both[which].1.send(Method::POST, "/v1/tenants", tenant).await.map(drop)
    })
    .await?;
    targets.at_most("creating a tenant after 20 cost edits, to none (ms)", after, before, 1.5);
    let [after, before] = both.each_ref().map(|(_, control)| control.server.megabytes("VmRSS"));
    targets.at_most("that server's memory, likewise (MB)", after?, before?, 1.5);
    let [after, before] = both
        .each_ref()
        .map(|(testbed, _)| testbed.serve("new", &["--roles=enforcer"])?.megabytes("VmHWM"));
    targets.at_most("a new enforcer's most memory, likewise (MB)", after?, before?, 1.5);
    Ok(())
}

pub async fn revocations(targets: &mut Targets) -> Result<()> {
    let testbed = Testbed::new(include_str!("../workload.yaml"), 64).await?;
    let mut keys = Vec::new();
    for index in 0..20 {
        keys.push(testbed.run(&["keys", "create", "windows", &format!("--name={index}")])?);
    }
    let load = Load::new(&testbed, "forward-auth", &[testbed.key("windows").await?])?;
    let server = testbed.serve("enforcer", &["--roles=enforcer"])?;
    let url = server.url.clone();
    let (loading, mut worst) = (std::thread::spawn(move || load.run(&url, 10)), 0.0);
    let works = async |key| {
        let check =
            testbed.client.post(format!("{}/v1/check", server.url)).bearer_auth(&testbed.token);
        let decision: Value =
            check.json(&json!({"key": key, "operation": "search"})).send().await?.json().await?;
        anyhow::Ok(decision["code"] != "invalid_key")
    };
    for (index, key) in keys.iter().enumerate() {
        ensure!(works(key).await?, "a key never worked");
        let began = Instant::now();
        testbed.run(&["keys", "revoke", "windows", &index.to_string()])?;
        while works(key).await? && began.elapsed().as_secs() < 10 {}
        worst = milliseconds(began).max(worst);
    }
    ensure!(!loading.is_finished(), "the load ended before the revocations");
    loading.join().expect("it does not panic")?;
    targets.at_most(
        "the slowest of 20 revocations under load, to a second (ms)",
        worst,
        1000.0,
        1.0,
    );
    Ok(())
}
