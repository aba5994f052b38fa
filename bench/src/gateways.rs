//! Requests a second through nginx, and checks a second over gRPC.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use envoy_types::pb::envoy::service::auth::v3::{
    AttributeContext, CheckRequest,
    attribute_context::{HttpRequest, Request},
};
use kontingent_servers::{Gateway, Process, free_port};
use prost::Message;

use crate::{
    ceiling,
    measure::{Targets, medians},
    testbed::Testbed,
    workload::{Rounds, Workload},
    wrk::Measured,
};

pub async fn run(
    workload: &Workload,
    Rounds { runs, seconds }: Rounds,
    targets: &mut Targets,
) -> Result<()> {
    let (testbed, ceiling) = (&workload.testbed, ceiling::start(&workload.testbed)?);
    let nginx = |name, asked| nginx(testbed, name, &ceiling.url, asked);
    let ((with_us, _first), (with_empty, _second)) =
        (nginx("with-us", &workload.server.url)?, nginx("with-empty", &ceiling.url)?);
    let (through, direct) = (
        workload.load("items/42", &workload.keys[..1])?,
        workload.load("forward-auth", &workload.keys[..1])?,
    );
    let [ours, empty, http, grpc] = medians(runs, async |which| {
        let run = match which {
            0 => workload.measure(&through, &with_us, seconds).await,
            1 => through.run(&with_empty, seconds),
            2 => workload.measure(&direct, &workload.server.url, seconds).await,
            _ => over_grpc(workload, seconds).inspect(|run| workload.count(run)),
        };
        Ok(run?.per_second)
    })
    .await?;
    targets.at_least("nginx asking us, to asking an empty handler (a second)", ours, empty, 0.75);
    println!("Hot checks a second: {grpc:.0} over gRPC, and {http:.0} over HTTP/1.1.");
    workload.compare_with_ledger().await
}

/// Starts nginx in front of `api`, asking `enforcer`. Returns its URL.
pub fn nginx(
    testbed: &Testbed,
    name: &str,
    api: &str,
    enforcer: &str,
) -> Result<(String, Process)> {
    let port = free_port();
    let listen = format!("127.0.0.1:{port}");
    let addresses = ["--listen", &listen, "--upstream", api, "--enforcer-addr", enforcer];
    testbed.run(
        &[&["gateway", "nginx", "--out", name, "--token", &testbed.token], &addresses[..]].concat(),
    )?;
    Ok((format!("http://{listen}"), Gateway::Nginx.start(&testbed.scratch.join(name), port)?))
}

/// As many at once as `wrk` has, on the two connections that an Envoy with two workers would keep.
/// A refusal is a 200 here too, but would be missing from the ledger.
fn over_grpc(workload: &Workload, seconds: u32) -> Result<Measured> {
    let headers = [("x-api-key".into(), workload.keys[0].clone())].into();
    let http = HttpRequest {
        method: "GET".into(),
        path: "/v1/items/42".into(),
        headers,
        ..Default::default()
    };
    let attributes = AttributeContext {
        request: Some(Request { time: None, http: Some(http) }),
        ..Default::default()
    };
    let (message, file) = (
        CheckRequest { attributes: Some(attributes) }.encode_to_vec(),
        workload.testbed.scratch.join("check.grpc"),
    );
    fs::write(&file, [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat())?;

    let mut h2load = Command::new("h2load");
    h2load.args([
        "-c2",
        "-m32",
        &format!("-D{seconds}"),
        "-H",
        "content-type: application/grpc",
        "-H",
        "te: trailers",
    ]);
    h2load.args(["-H", &format!("kontingent-token: {}", workload.testbed.token), "-d"]).arg(file);
    let url =
        format!("{}/envoy.service.auth.v3.Authorization/Check", workload.server.address("grpc")?);
    let printed = String::from_utf8(h2load.arg(url).output().context("cannot run h2load")?.stdout)?;
    let done = printed
        .split(", ")
        .find_map(|part| part.strip_suffix(" succeeded")?.parse().ok())
        .with_context(|| format!("h2load failed: {printed}"))?;
    Ok(Measured {
        per_second: done as f64 / f64::from(seconds),
        admitted: done,
        ..Measured::default()
    })
}
