//! The dashboard's queries and the alerts, on a Prometheus that scrapes a server.

use std::fs;

use kontingent_servers::{Launch, free_port};
use reqwest::Method;
use serde_json::{Value, json};

use super::ROOT;
use crate::world::*;

#[tokio::test]
async fn every_query_finds_its_series_and_a_lost_redis_raises_its_alert() {
    if !is_installed("prometheus") {
        return;
    }
    let world = World::new(&daily(1_000_000)).await;
    let (server, port) = (world.serve(&["--region=eu"]), free_port());
    let settings = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{ROOT}/deploy/alerts.yaml")],
        "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": [&server.url["http://".len()..]]}]}],
    });
    fs::write(world.scratch.join("prometheus.yml"), settings.to_string()).unwrap();
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let launch = Launch::new("prometheus", &world.scratch.join("prometheus.log")).args(flags);
    let _prometheus = launch.spawn_until("ready to receive web requests").unwrap();
    let ask = async |path: &str| {
        let reply =
            send(request(Method::GET, &format!("http://127.0.0.1:{port}/api/v1/{path}"))).await;
        assert_eq!(reply.body["status"], "success", "{path}: {}", reply.text);
        reply.body["data"].clone()
    };
    let finds = async |query: &str| {
        eventually(query, async || {
            server.spend(1).await;
            let query = String::from_iter(form_urlencoded::byte_serialize(query.as_bytes()));
            list(&ask(&format!("query?query={query}")).await["result"])
                .iter()
                .any(|series| series["value"][1] != "NaN")
        })
        .await;
    };

    let dashboard: Value =
        serde_json::from_slice(&fs::read(format!("{ROOT}/deploy/grafana.json")).unwrap()).unwrap();
    for target in list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
        finds(&text(&target["expr"]).replace("$__rate_interval", "1m")).await;
    }
    let rules = async || list(&ask("rules").await["groups"][0]["rules"]).to_vec();
    eventually("each rule was evaluated", async || {
        rules().await.iter().all(|rule| rule["health"] != "unknown")
    })
    .await;
    for rule in rules().await {
        assert_eq!(rule["health"], "ok", "{rule}");
        let query = text(&rule["query"]);
        for name in query
            .split(|c: char| c != '_' && !c.is_alphanumeric())
            .filter(|word| word.starts_with("kontingent_"))
        {
            finds(name).await;
        }
    }
    world.redis.cli("SHUTDOWN NOSAVE").unwrap();
    eventually("the alert was raised", async || {
        let states = table(&rules().await, "name state");
        ["pending", "firing"]
            .iter()
            .any(|state| states.contains(&format!("KontingentRedisDown {state}")))
    })
    .await;
}
