//! A price on each operation.

use super::*;

const MODELS: &str = "
operations:
  search:
  small.input: {requests: 0, prices: {USD: '1.00', EUR: '0.90'}, price_per: 1000000}
  small.output: {requests: 0, prices: {USD: '5.00'}, price_per: 1000000}
plans:
  payg: {pricing: {currency: USD, charges: {tokens: {model: listed}}}}
  partner: {pricing: {currency: EUR, charges: {tokens: {model: listed, percent: '80'}}}}
tenants: {acme: {plan: payg}, partner: {plan: partner}}
";

async fn use_millions(server: &Server, tenant: &str, operations: &[&str]) {
    let item = |operation| json!({"operation": operation, "quantity": 2_000_000});
    assert_eq!(
        server
            .code(
                json!({"tenant": tenant, "items": operations.iter().map(item).collect::<Value>()})
            )
            .await,
        "ok"
    );
}

async fn open_lines(world: &World, server: &Server, tenant: &str) -> String {
    world.posted().await;
    let open = server.items(&format!("tenants/{tenant}/statements?status=open")).await;
    table(list(&open[0]["lines"]), "operation amount")
}

#[tokio::test]
async fn each_operation_with_a_price_in_the_plans_currency_has_its_line() {
    let (world, server) = start(MODELS).await;
    for (tenant, expected) in
        [("acme", "small.input 2.00\nsmall.output 10.00"), ("partner", "small.input 1.44")]
    {
        server.must(&format!("PUT tenants/{tenant}/budget"), json!({"amount": "12"})).await;
        use_millions(&server, tenant, &["search", "small.input", "small.output"]).await;
        assert_eq!(open_lines(&world, &server, tenant).await, expected);
    }
    assert_eq!(server.code(json!({"operation": "small.input"})).await, "budget_exceeded");
    assert_eq!(server.code(json!({})).await, "ok");
}

#[tokio::test]
async fn a_new_price_is_a_new_version_and_a_new_operation_reaches_old_ones() {
    let (world, server) = start(MODELS).await;
    server.must("PUT tenants/acme/budget", json!({"amount": "100"})).await;
    use_millions(&server, "acme", &["small.input"]).await;
    let prices = |input, large| {
        format!(
            "operations:
  small.input: {{requests: 0, prices: {{USD: '{input}'}}, price_per: 1000000}}
  large.input: {{requests: 0, prices: {{USD: '{large}'}}, price_per: 1000000}}"
        )
    };
    world.apply(&prices("2", "0.125")).await;
    world.apply(&prices("3", "7")).await;
    world.apply("tenants: {new: {plan: payg}}").await;
    for (tenant, expected) in [
        ("acme", "large.input 0.25\nsmall.input 4.00"),
        ("new", "large.input 14.00\nsmall.input 6.00"),
    ] {
        use_millions(&server, tenant, &["small.input", "large.input"]).await;
        assert_eq!(open_lines(&world, &server, tenant).await, expected);
    }
    assert_eq!(budgets(&server).await, "cap.month.spend 4.25 100.00");
    let exported = world.run(&["export"]);
    assert!(exported.contains("price_per: 1000000"), "{exported}");
    on_day(&world, "02-01").await;
    assert_eq!(server.final_statements("acme", 1).await[0]["total"], "4.25");
    world.run(&["verify"]);
}

#[tokio::test]
async fn ten_thousand_prices_are_one_charge() {
    let operation = |n| format!("  m{n}: {{prices: {{USD: '{n}'}}, price_per: 1000}}\n");
    let plans =
        "plans: {payg: {pricing: {currency: USD, prepaid: true, charges: {all: {model: listed}}}}}";
    let operations: String = (1..=10_000).map(operation).collect();
    let (world, server) =
        start(&format!("operations:\n{operations}{plans}\ntenants: {{acme: {{plan: payg}}}}"))
            .await;
    top_up(&server, json!({"amount": "20"})).await;
    assert_eq!(server.admits(3, json!({"operation": "m9999"})).await, 2);
    assert_eq!(server.admits(3, json!({"operation": "m1"})).await, 2);
    assert_balance(&world, &server, "0.00").await;
}
