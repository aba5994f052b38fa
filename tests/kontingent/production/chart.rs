//! The Helm chart. No cluster runs it: its containers' commands run as processes.

use std::process::Command;

use kontingent_servers::{Launch, free_port};
use reqwest::Method;
use serde_json::{Value, json};

use super::ROOT;
use crate::world::*;

fn helm(stores: &Stores, args: &[&str]) -> String {
    let mut helm = Command::new("helm");
    helm.args(args).arg(format!("{ROOT}/deploy/helm/kontingent")).arg("--kube-version=1.30.0");
    let output = helm.env("HOME", &*stores.scratch).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn what_the_chart_renders_migrates_serves_and_posts_its_usage_when_it_stops() {
    if !is_installed("helm") {
        return;
    }
    let stores = Stores::new().await;
    helm(&stores, &["lint", "--strict"]);
    let ports = [
        "enforcer.ports.http",
        "enforcer.ports.grpc",
        "control.ports.http",
        "control.ports.portal",
    ];
    let ports = ports.map(|name| format!("{name}={}", free_port())).join(",");
    let values = format!(
        "--set={ports},listenOn=127.0.0.1,existingSecret=own,region=eu,env.KONTINGENT_DEADLINE=20s"
    );
    let rendered = helm(&stores, &["template", &values, "one"]);
    let parse = |one| serde_saphyr::from_str::<Value>(one).unwrap();
    let all =
        Vec::from_iter(rendered.split("---\n").filter(|one| !one.trim().is_empty()).map(parse));
    let find = |kind: &str, name: &str| {
        all.iter()
            .find(|own| own["kind"] == kind && own["metadata"]["name"] == format!("one-{name}"))
            .unwrap()
    };
    let container = |of: &Value| of["spec"]["template"]["spec"]["containers"][0].clone();
    let launch = |of: &Value| {
        let own = container(of);
        assert_eq!(own["envFrom"], json!([{"secretRef": {"name": "own"}}]));
        let secret = stores
            .environment
            .iter()
            .filter(|(name, _)| name.ends_with("_URL") || name.ends_with("_SECRET"));
        let plain = list(&own["env"]).iter().map(|own| (text(&own["name"]), text(&own["value"])));
        let log = stores.scratch.join(text(&of["metadata"]["name"]));
        Launch::new(KONTINGENT, &log)
            .args(list(&own["args"]).iter().map(text))
            .envs(secret.cloned().chain(plain))
    };

    let job = find("Job", "migrate");
    assert_eq!(job["metadata"]["annotations"]["helm.sh/hook"], "pre-install,pre-upgrade");
    assert!(!launch(find("Deployment", "enforcer")).spawn().unwrap().wait().unwrap().success());
    assert!(launch(job).spawn().unwrap().wait().unwrap().success());
    stores.apply(&daily(9).replace("{plan: basic}", "{plan: basic, region: eu}")).await;
    let (key, token) =
        (stores.new_key("acme").await, stores.run(&["tokens", "create", "--role=gateway"]));

    let mut running = Vec::new();
    for name in ["enforcer", "control"] {
        let deployment = find("Deployment", name);
        let labels = &deployment["spec"]["template"]["metadata"]["labels"];
        assert_eq!(find("Service", name)["spec"]["selector"], *labels);
        assert_eq!(find("PodDisruptionBudget", name)["spec"]["selector"]["matchLabels"], *labels);
        let (process, own) =
            (launch(deployment).spawn_until("serving").unwrap(), container(deployment));
        for port in list(&own["ports"]) {
            std::net::TcpStream::connect(format!("127.0.0.1:{}", port["containerPort"])).unwrap();
        }
        let http = list(&own["ports"]).iter().find(|port| port["name"] == "http").unwrap();
        let url = format!("http://127.0.0.1:{}", http["containerPort"]);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let path = text(&own[probe]["httpGet"]["path"]);
            assert_eq!(send(request(Method::GET, &format!("{url}{path}"))).await.status, 200);
        }
        running.push((process, url));
    }
    let (enforcer, url) = &mut running[0];
    let check = request(Method::POST, &format!("{url}/v1/check")).bearer_auth(token);
    assert_eq!(
        send(check.json(&json!({"key": key, "operation": "export"}))).await.outcome(),
        (200, "ok")
    );
    assert!(enforcer.stop().unwrap().success());
    assert_eq!(stores.units().await, 5);
}
