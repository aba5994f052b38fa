//! The two promises to users: what a release has stored opens whole in this one, and what was
//! written against its API keeps working. `tests/releases/` has a directory for each release.

mod description;
mod dump;
mod record;
mod upgrade;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::world::*;

/// Business time when the stores were saved.
const SAVED_AT: &str = "2027-06-10T12:00:00Z";
const TENANTS: [&str; 4] = ["acme", "globex", "initech", "umbrella"];

fn file(release: &str, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/releases", release, name].iter().collect()
}

fn read<T: serde::de::DeserializeOwned>(release: &str, name: &str) -> T {
    serde_json::from_slice(&std::fs::read(file(release, name)).unwrap()).unwrap()
}

/// What the installation's clients had in hand when it was saved.
#[derive(Serialize, Deserialize)]
struct Clients {
    credentials: Credentials,
    /// The path of one of `acme`'s that is open.
    reservation: String,
    /// A secret of `acme`'s that is in the grace of its rotation.
    rotated_key: String,
}

async fn restore(release: &str, program: &str) -> (World, Clients) {
    let (mut stores, clients) = (Stores::new().await, read::<Clients>(release, "clients.json"));
    stores.program = program.into();
    stores.set("TEST_CLOCK", SAVED_AT);
    dump::restore(&stores, release).await;
    (World { stores, credentials: clients.credentials.clone() }, clients)
}

/// Takes the installation on from where it was saved to its next statements, and notes each answer.
async fn answers(world: &World, clients: &Clients) -> Value {
    let (server, mut answers) = (world.serve(&[]), Map::new());
    let mut note = async |when: &str| {
        world.posted().await;
        for tenant in TENANTS {
            server.read(&format!("tenants/{tenant}/quota?user=ada")).await;
        }
        server.caught_up().await;
        let of_tenant =
            ["usage?group_by=day,operation,key,user", "quota?user=ada", "grants", "caps"];
        let paths = TENANTS.map(|name| of_tenant.map(|path| format!("tenants/{name}/{path}")));
        for path in paths.as_flattened().iter().map(String::as_str).chain(["statements"]) {
            answers.insert(format!("{when}: {path}"), server.read(path).await);
        }
        world.run(&["verify"]);
    };
    note("as saved").await;

    let settled =
        server.post(&format!("{}/settle", clients.reservation), json!({"quantity": 70})).await;
    assert_eq!(settled.body["units"], 70);
    assert_eq!(server.check(record::keyed_check()).await["replayed"], true);
    assert_eq!(server.post("/v1/events", record::event()).await.body["repeated"], 1);
    assert_eq!(server.code(json!({"key": clients.rotated_key})).await, "ok");
    server.session(record::MEMBER).await;
    // January closed with an upgrade in it, which the release priced by a rule of its own.
    server.report("events", "acme", 2000, "2027-01-20T00:00:00Z").await;
    world.posted().await;
    for (tenant, now) in [
        ("globex", "2027-06-14T16:00:00Z"),
        ("initech", "2027-06-20T01:00:00Z"),
        ("umbrella", "2027-06-25T01:00:00Z"),
        ("acme", "2027-07-01T01:00:00Z"),
    ] {
        let path = format!("tenants/{tenant}/statements?status=final");
        let before = server.items(&path).await.len();
        world.at(now).await;
        server.final_statements(tenant, before + 1).await;
        world.until_redis_has_no("*:holds").await;
    }
    note("a month on").await;
    answers.into()
}

/// Where `now` lacks something of `then`, or has another value. It may have more fields.
fn differences(path: &str, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(name, then)| differences(&format!("{path}/{name}"), then, &now[name]))
            .collect(),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => (0..then.len())
            .flat_map(|index| differences(&format!("{path}/{index}"), &then[index], &now[index]))
            .collect(),
        _ if then == now => Vec::new(),
        _ => vec![format!("{path} was {then}, and is {now}")],
    }
}

#[tokio::test]
async fn the_first_releases_stores_give_the_answers_that_it_gave() {
    let (world, clients) = restore("1", KONTINGENT).await;
    world.run(&["migrate"]);
    let differences = differences("", &read("1", "answers.json"), &answers(&world, &clients).await);
    assert!(differences.is_empty(), "{differences:#?}");
}

#[tokio::test]
async fn credit_that_the_first_release_granted_survives_an_edit_of_its_plan() {
    let (world, _) = restore("1", KONTINGENT).await;
    let server = world.serve(&[]);
    world
        .migrate_to("plans: {prepaid: {limits: {credit: {type: quota, max: 0, period: lifetime}}}}")
        .await;
    assert_eq!(server.code(json!({"tenant": "umbrella", "operation": "export"})).await, "ok");
    assert_eq!(server.left("umbrella").await, "credit 95 590");
}
