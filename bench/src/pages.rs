//! The speed of pages and of loading counters, with a year of usage against five weeks of it. Also
//! the wait of each page's first visitor, and the speed of a draft plan's impact preview.

use std::time::Instant;

use anyhow::{Result, ensure};
use kontingent_domain::Duration;
use reqwest::Method;
use serde_json::json;

use crate::{
    measure::{Targets, median_milliseconds, milliseconds},
    testbed::{Control, Testbed, tenants},
};

/// The console's pages, apart from the overview. Each is opened once.
const PAGES: &str = "/activity /near-limit /refusals /stripe-backlog /tenants /tenants?search=9999 \
    /new/tenant /statements /statements?status=open /why /plans /plans/usual /plans/usual/edit \
    /plans/usual/trial /new/plan /operations /guards /webhooks /tokens /members /audit /account \
    /tenants/t1/quotas /tenants/t2/usage /tenants/t3/plan /tenants/t4/keys /tenants/t5/caps \
    /tenants/t6/statements /tenants/t7/settings";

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

    async fn time_to_open(&self, path: &str) -> Result<f64> {
        let began = Instant::now();
        let request = self.control.request(Method::GET, path).header("Cookie", &self.cookie);
        request.send().await?.error_for_status()?.bytes().await?;
        Ok(milliseconds(began))
    }

    /// How long the overview's first visitor waits for a page, and then for its figures.
    async fn first_overview(&self) -> Result<[f64; 2]> {
        let (began, for_page) = (Instant::now(), self.time_to_open("/").await?);
        while self.page("/", None, "Top tenants").await.is_err() {
            ensure!(began.elapsed().as_secs() < 300, "the overview has no figures");
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        Ok([for_page, milliseconds(began)])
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
    let tenants_page = year;

    for console in &consoles {
        console.testbed.redis.cli("FLUSHALL")?;
    }
    let [year, weeks] = median_milliseconds(100, async |which| {
        consoles[which].control.get(&format!("/v1/{}/quota", tenant())).await.map(drop)
    })
    .await?;
    targets.at_most("reading a quota whose counters are missing, likewise", year, weeks, 2.0);

    let [first_visit, year] = consoles[0].first_overview().await?;
    let [_, weeks] = consoles[1].first_overview().await?;
    targets.at_most("making the overview's figures, likewise", year, weeks, 2.0);
    let [year, weeks] = median_milliseconds(100, async |which| {
        consoles[which].page("/", None, "Top tenants").await.map(drop)
    })
    .await?;
    targets.at_most("the overview, likewise", year, weeks, 2.0);

    targets.at_most("the first visit of /, to a tenant's page", first_visit, tenants_page, 10.0);
    for path in PAGES.split_whitespace() {
        let first_visit = consoles[0].time_to_open(path).await?;
        targets.at_most(&format!("of {path}"), first_visit, tenants_page, 10.0);
    }

    let [many, _] = consoles;
    let consoles = [many, Console::new(1000, 365).await?];
    let [many, few] = median_milliseconds(3, async |which| consoles[which].preview().await).await?;
    targets.at_most("a draft's impact on 10,000 tenants, to 1,000", many, few, 12.0);
    Ok(())
}
