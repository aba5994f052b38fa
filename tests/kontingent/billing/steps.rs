//! Packages and flat fees across plan changes.

use serde_json::{Value, json};

use crate::world::*;

const CATALOG: &str = "
operations: {search: }
plans:
  free:
  a: {pricing: {currency: EUR, charges: {c: {model: package, price: '50', size: 10000}}}}
  same: {pricing: {currency: EUR, charges: {c: {model: package, price: '50.00', size: 10000}}}}
  dearer: {pricing: {currency: EUR, charges: {c: {model: package, price: '60', size: 10000}}}}
  smaller: {pricing: {currency: EUR, charges: {c: {model: package, price: '50', size: 5000}}}}
  renamed: {pricing: {currency: EUR, charges: {d: {model: package, price: '50', size: 10000}}}}
  tiers: {pricing: {currency: EUR, charges: {c: {model: graduated, tiers: [{up_to: 100, price: '0', flat_fee: '7'}, {price: '0', flat_fee: '20'}]}}}}
  volume: {pricing: {currency: EUR, charges: {c: {model: volume, tiers: [{up_to: 100, price: '0'}, {price: '0', flat_fee: '30'}]}}}}
  other: {pricing: {currency: EUR, charges: {c: {model: volume, tiers: [{price: '0', flat_fee: '9'}]}}}}
tenants: {acme: {plan: free}}
";

async fn usage_lines(server: &Server, tenant: &str) -> String {
    let open = server.items(&format!("tenants/{tenant}/statements")).await;
    table(list(&open[0]["lines"]), "amount").replace('\n', " ")
}

#[tokio::test]
async fn a_stretch_pays_for_each_step_that_it_reaches_into_unless_that_very_step_is_paid() {
    let (_world, server) = start(CATALOG).await;
    // Each plan with what is used on it. A `!` resets usage.
    let cases = [
        ("free 1, a 9000", "50.00"),
        ("a 1, same 9000", "50.00 0.00"),
        ("a 1, same 10000", "50.00 50.00"),
        ("a 1, dearer 1, a 1", "50.00 60.00 0.00"),
        ("a 1, smaller 1", "50.00 50.00"),
        ("a 1, renamed 1", "50.00 50.00"),
        ("a 1, free 25000, a 1", "50.00 50.00"),
        ("a 1, a! 1", "50.00 50.00"),
        ("free 1, tiers 1, free 200, tiers 1, free 1, tiers 1", "7.00 20.00 0.00"),
        ("volume 200, other 1, volume 1", "30.00 9.00 0.00"),
    ];
    for (index, (stretches, expected)) in cases.into_iter().enumerate() {
        let name = format!("t{index}");
        server.must("POST tenants", json!({"name": name, "plan": "free"})).await;
        for (plan, used) in stretches.split(", ").filter_map(|stretch| stretch.split_once(' ')) {
            let change =
                json!({"plan": plan.trim_end_matches('!'), "reset_usage": plan.ends_with('!')});
            server.change_plan(&name, change).await;
            server.report("events", &name, used.parse().unwrap(), START).await;
        }
        assert_eq!(usage_lines(&server, &name).await, expected, "{stretches}");
    }
}

#[tokio::test]
async fn a_step_that_began_before_bill_from_counts_as_paid() {
    let (_world, server) = start(CATALOG).await;
    for (plan, amounts) in [("a", ["0.00", "50.00"]), ("tiers", ["0.00", "20.00"])] {
        let new: Value = json!({"name": plan, "plan": plan, "starts_at": "2027-01-01T00:00:00Z"});
        server.must("POST tenants", new).await;
        server.report("events", plan, 1, "2027-01-02T00:00:00Z").await;
        for (used, amount) in [5, 10_000].into_iter().zip(amounts) {
            server.report("events", plan, used, START).await;
            assert_eq!(usage_lines(&server, plan).await, amount);
        }
    }
}
