//! The speed of pages and of loading counters, with a year of usage against five weeks of it. Also
//! the speed of a draft plan's impact preview.

use std::time::Instant;

use anyhow::{Result, ensure};
use kontingent_domain::Duration;
use reqwest::Method;
use serde_json::json;

use crate::{
    measure::{Targets, median_milliseconds, milliseconds},
    testbed::{Control, Testbed, tenants},
};

struct Console {
    control: Control,
    cookie: String,
    testbed: Testbed,
}

impl Console {
    /// Each tenant has usage of two operations on each of these days.
    async fn new(count: usize, days: i64) -> Result<Self> {
        eprintln!("Setting up {count} tenants with {days} days of usage");
        let since = kontingent_store::Clock::new(None).now() - Duration::days(400);
        let tenants = tenants(count).replace('}', &format!(", starts_at: {since}}}"));
        let testbed =
            Testbed::new(&format!("{}{tenants}", include_str!("workload.yaml")), 64).await?;
        let usage = "insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select t.id, date_trunc('day', now()) - day * interval '1 day', 1, 0, 900, 900, 900, o.id, 'checked', ''
            from generate_series($1 - 1, 0, -1) as day, tenants t, operations o where o.name <> 'other' order by day desc";
        sqlx::query(usage).bind(days).execute(&testbed.store.postgres.pool).await?;

        let (control, email, password) =
            (testbed.control().await?, "admin@example.com", "a password for the bench");
        let invitation = testbed.run(&["members", "invite", email, "--role=admin"])?;
        control
            .send(
                Method::POST,
                "/v1/invitations/accept",
                json!({"invitation": invitation, "password": password}),
            )
            .await?;
        let session = control
            .send(Method::POST, "/v1/sessions", json!({"email": email, "password": password}))
            .await?;
        Ok(Self {
            cookie: format!("kontingent_session={}", session["token"].as_str().unwrap_or_default()),
            control,
            testbed,
        })
    }

    async fn page(&self, path: &str, form: Option<String>, expected: &str) -> Result<String> {
        let request =
            self.control.request(if form.is_some() { Method::POST } else { Method::GET }, path);
        let page = request
            .header("Cookie", &self.cookie)
            .body(form.unwrap_or_default())
            .send()
            .await?
            .text()
            .await?;
        ensure!(page.contains(expected), "{path} does not say {expected:?}");
        Ok(page)
    }

    async fn preview(&self) -> Result<()> {
        let page = self.page("/account", None, "token").await?;
        let token = page
            .split(r#"name="token" value=""#)
            .nth(1)
            .and_then(|rest| rest.split('"').next())
            .unwrap_or_default();
        let draft = "do=impact&compare=usual&limits.0.name=monthly&limits.0.type=quota&limits.0.max=5000&limits.0.period=month";
        self.page("/new/plan", Some(format!("token={token}&{draft}")), "monthly on").await.map(drop)
    }
}

pub async fn run(targets: &mut Targets) -> Result<()> {
    let consoles = [Console::new(10_000, 365).await?, Console::new(10_000, 35).await?];
    let tenant = || format!("tenants/t{}", rand::random_range(0..10_000));
    let [year, weeks] = median_milliseconds(100, async |which| {
        consoles[which].page(&format!("/{}", tenant()), None, "Units a day").await.map(drop)
    })
    .await?;
    targets.at_most("a tenant's page with a year of usage, to five weeks (ms)", year, weeks, 2.0);

    for console in &consoles {
        console.testbed.redis.cli("FLUSHALL")?;
    }
    let [year, weeks] = median_milliseconds(100, async |which| {
        consoles[which].control.get(&format!("/v1/{}/quota", tenant())).await.map(drop)
    })
    .await?;
    targets.at_most("reading a quota whose counters are missing, likewise", year, weeks, 2.0);

    let mut first = Vec::new();
    for console in &consoles {
        let began = Instant::now();
        console.page("/", None, "Top tenants").await?;
        first.push(milliseconds(began));
    }
    targets.at_most("making the overview's figures, likewise", first[0], first[1], 2.0);
    let [year, weeks] = median_milliseconds(100, async |which| {
        consoles[which].page("/", None, "Top tenants").await.map(drop)
    })
    .await?;
    targets.at_most("the overview, likewise", year, weeks, 2.0);

    let [many, _] = consoles;
    let consoles = [many, Console::new(1000, 365).await?];
    let [many, few] = median_milliseconds(3, async |which| consoles[which].preview().await).await?;
    targets.at_most("a draft's impact on 10,000 tenants, to 1,000", many, few, 12.0);
    Ok(())
}
