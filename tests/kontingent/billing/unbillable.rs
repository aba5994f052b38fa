//! Usage that no statement could take is refused, or shows where it waits.

use serde_json::{Value, json};

use super::{PER_UNIT, priced};
use crate::world::*;

fn events(ids: std::ops::Range<usize>, quantity: i64) -> Value {
    let event = |id: usize| json!({"id": id.to_string(), "tenant": "acme", "operation": "search", "quantity": quantity});
    json!({"events": ids.map(event).collect::<Value>()})
}

#[tokio::test]
async fn an_event_from_a_time_without_a_plan_is_refused() {
    let (world, server) = start(&priced(PER_UNIT)).await;
    server.post("/v1/events", events(0..1, 5)).await;
    world.at_ms(1000).await;
    server.change_plan("acme", json!({"plan": null})).await;
    let refusal = server.post("/v1/events", events(0..2, 5)).await;
    assert_eq!(
        (refusal.outcome(), &refusal.body["field"]),
        ((400, "invalid_request"), &json!("events[1].time"))
    );

    assert_eq!(server.post("/v1/events", events(0..1, 5)).await.body["repeated"], 1);
    assert_eq!(server.post("/v1/refunds", events(0..1, 2)).await.body["recorded"], 1);
    server.report("events", "acme", 10, START).await;
    assert_eq!(world.billed("acme").await, 13);
}

#[tokio::test]
async fn a_batch_that_no_statement_could_hold_is_refused() {
    let (_world, server) = start(&plan("")).await;
    for batch in 0..9 {
        let reply = server
            .post("/v1/events", events(batch * 1000..batch * 1000 + 1000, 999_999_999_999_999))
            .await;
        assert_eq!(
            reply.outcome(),
            if batch < 8 { (200, "") } else { (413, "quantity_too_large") }
        );
    }
    let open = &server.items("tenants/acme/statements").await[0];
    assert_eq!(open["usage"][0]["units"], 7_999_999_999_999_992_000_i64);
}

#[tokio::test]
async fn a_tenant_with_too_much_usage_is_listed_as_such_and_can_be_deleted() {
    let (world, server) = start(&(priced(PER_UNIT) + "  globex: {plan: basic}")).await;
    world.sql("insert into usage (tenant_id, quarter_hour, subscription_id, key_id, requests, quantity, units, operation_id, source, user_id)
        select 1, '2027-01-04Z', 1, 0, 1, 5e18, 5e18, 1, 'checked', 'ada' || n from generate_series(1, 2) n").await;
    let open = server.items("statements?status=open").await;
    assert_eq!(
        table(&open, "tenant period_end"),
        "acme 2027-02-01T00:00:00Z\nglobex 2027-02-01T00:00:00Z"
    );
    assert!(text(&open[0]["failure"]).contains("too large") && open[1].get("failure").is_none());
    assert_eq!(server.read(&format!("statements/{}", text(&open[0]["id"]))).await, open[0]);

    server.must("DELETE tenants/acme", Value::Null).await;
    let kept = "select count(*) from set_aside where (content #>> '{1,units}')::numeric = 1e19 and content::text !~ 'ada'";
    assert_eq!(world.number(kept).await, 1);
}
