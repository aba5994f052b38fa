//! Settings that are wrong, and installations that gain regions later.

use serde_json::json;

use super::*;

#[tokio::test]
async fn an_unknown_region_is_refused_when_it_is_saved() {
    let Globe { world, regions: _proxies, other_redis: _redis } = Globe::new(&with_quota(1)).await;
    let refusal = world.fail(&["apply", world.file("tenants: {acme: {region: usa}}")]);
    assert!(refusal.contains("tenants.acme.region") && refusal.contains("`us`"), "{refusal}");
    let reply =
        world.serve(&[]).api("POST tenants", json!({"name": "new", "region": "mars"})).await;
    assert_eq!((reply.status, &reply.body["field"]), (400, &json!("region")));
    assert!(world.run(&["export"]).contains("region: us"));

    let plain = World::new(&daily(1)).await;
    assert!(
        plain
            .fail(&["apply", plain.file("tenants: {acme: {region: eu}}")])
            .contains("has no regions")
    );
}

#[tokio::test]
async fn a_url_that_leads_to_another_regions_redis_is_refused_and_leaves_nothing_behind() {
    let globe = Globe::new(&with_quota(1)).await;
    let [eu, us, asia] = [EU, US, ASIA].map(|region| &globe.regions[region].near_url);
    for (flags, complaint) in [
        (
            format!("--redis-url={us}"),
            "belongs to the region us, and not to the installation's first",
        ),
        (
            format!("--remote-redis=us={asia}"),
            "belongs to the region asia, and not to the region us",
        ),
        (
            "--region=ue".into(),
            "belongs to the installation's first region, and not to the region ue",
        ),
        (format!("--remote-redis=us={eu}"), "each needs a Redis of its own"),
        ("--region=us".into(), "the region us is given twice"),
        ("--remote-redis=redis://:hush@127.0.0.1:1".into(), "--remote-redis is not like"),
    ] {
        let refusal = globe.world.fail(&["serve", "--roles=worker", &flags]);
        assert!(refusal.contains(complaint) && !refusal.contains("hush"), "{refusal}");
    }
    assert_eq!(globe.world.number("select count(*) from regions").await, 3);
}

#[tokio::test]
async fn a_url_that_comes_to_lead_elsewhere_is_given_up_even_if_that_redis_is_flushed() {
    let globe = Globe::new(&with_quota(9)).await;
    let (server, to_us) = (globe.serve(EU, &["--roles=enforcer"]), &globe.regions[US].far);
    // Each Redis has a password of its own.
    let password = globe.redis(US).cli("CONFIG GET requirepass").unwrap();
    globe
        .redis(ASIA)
        .cli(&format!("ACL SETUSER default >{}", password.lines().last().unwrap()))
        .unwrap();
    let lead_to = |region| {
        to_us.redirect(globe.redis(region).port);
        to_us.cut();
        to_us.restore();
    };
    lead_to(ASIA);
    sees_region(&server, "us", false).await;
    eventually("it said so", async || server.process.log().contains("belongs to the region asia"))
        .await;
    globe.redis(ASIA).cli("FLUSHALL").unwrap();
    eventually("asia was marked again", async || globe.having("*:region").len() == 3).await;
    assert_eq!(server.code(json!({})).await, "unavailable");
    lead_to(US);
    eventually("it was back", async || server.code(json!({})).await == "ok").await;
    assert_eq!(globe.having("*:t1"), ["us"]);
}

#[tokio::test]
async fn a_process_that_lacks_a_region_says_so_and_counts_nothing_of_it() {
    let mut globe = Globe::new(&with_quota(9)).await;
    ["REGION", "REMOTE_REDIS"].into_iter().for_each(|setting| globe.world.stores.unset(setting));
    let (world, server) = (&globe.world, globe.world.serve(&[]));
    assert_eq!(
        [server.code(json!({})).await, server.code(json!({"tenant": "globex"})).await],
        ["unavailable", "ok"]
    );
    assert!(server.process.log().contains("cannot decide the checks of tenants in the region us"));
    assert_eq!((server.metric("lacking_regions").await, globe.having("*:t1")), (1.0, vec![]));
    for (command, complaint) in
        [("doctor", "The region us is in use"), ("verify", "no Redis is given for the region us")]
    {
        let found = world.findings(command);
        assert!(found.contains(complaint), "{found}");
    }
    globe.move_acme("eu").await;
    assert_eq!(
        (&*server.code(json!({})).await, server.metric("lacking_regions").await),
        ("ok", 0.0)
    );
}

#[tokio::test]
async fn an_installation_that_gains_regions_keeps_its_counters_whichever_region_starts_first() {
    let (world, old) = start(&plan("rate: {type: fixed_window, max: 5, window: 1h}")).await;
    assert_eq!(old.admits(3, json!({})).await, 3);
    let new_redis = world.another_redis("us");
    let (own, remote) = (
        format!("--redis-url={}", new_redis.url()),
        format!("--remote-redis=eu={}", world.redis.url()),
    );
    let refusal = world.fail(&["serve", "--roles=worker", "--region=us", &own]);
    assert!(refusal.contains("has run without regions"), "{refusal}");
    assert_eq!(world.number("select count(*) from regions").await, 0);
    let new = world.serve(&["--region=us", &own, &remote]);
    assert_eq!(table(&new.items("regions").await, "name first tenants"), "eu true 1\nus false 0");
    assert_eq!((new.admits(1, json!({})).await, old.admits(3, json!({})).await), (1, 1));
}

#[tokio::test]
async fn a_region_is_added_only_once_its_redis_answers() {
    let world = World::new(&daily(1)).await;
    let redis = world.another_redis("us");
    let us = Region::new("us", &redis, Duration::from_millis(2)).unwrap();
    let remote = format!("--remote-redis=us={}", us.far_url);
    assert!(world.fail(&["migrate", &remote]).contains("needs --region"));
    us.far.cut();
    let refusal = world.fail(&["migrate", "--region=eu", &remote]);
    assert!(refusal.contains("the region us is not added"), "{refusal}");
    let server = world.serve(&["--region=eu", &remote]);
    assert_eq!(table(&server.items("regions").await, "name"), "eu");
    us.far.restore();
    eventually("us was added", async || server.items("regions").await.len() == 2).await;
    us.far.cut();
    let output = world.try_run(&["doctor", "--region=eu", &remote]);
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).matches("FAULT  us:").count(),
        1,
        "{output:?}"
    );
}
