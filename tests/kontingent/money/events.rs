//! The webhook events of budgets, credit and quota that lasts.

use super::*;

async fn listening(catalog: &str, events: Value) -> (World, Server, Receiver) {
    let world = World::new(catalog).await;
    let server = world.serve(&[PRIVATE]);
    let receiver = Receiver::start(&server, events).await;
    (world, server, receiver)
}

/// Waits for the event with this number, and checks that it is the last.
async fn event(receiver: &Receiver, number: usize, fields: &str) -> String {
    let events = receiver.events(number).await;
    assert_eq!(events.len(), number, "{events:#?}");
    format!(
        "{} {}",
        text(&events[number - 1]["type"]),
        table([&events[number - 1]["data"]], fields)
    )
}

#[tokio::test]
async fn credit_is_low_again_after_each_top_up_and_when_it_expires() {
    let catalog = prepaid(&format!("low_credit: '5', {CENT_EACH}"));
    let (world, server, receiver) =
        listening(&catalog, json!(["credit.low", "credit.spent"])).await;
    let nth = async |number| event(&receiver, number, "tenant currency balance").await;
    top_up(&server, json!({"amount": "10"})).await;
    server.spend(500).await;
    server.spend(1).await;
    assert_eq!(nth(1).await, "credit.low acme USD 4.99");
    server.spend(499).await;
    assert_eq!(nth(2).await, "credit.spent acme USD 0.00");
    top_up(&server, json!({"amount": "10"})).await;
    server.report("events", "acme", 700, START).await;
    assert_eq!(nth(3).await, "credit.low acme USD 3.00");

    on_day(&world, "01-05").await;
    server.must("PATCH tenants/acme", json!({"low_credit": "20"})).await;
    top_up(&server, json!({"amount": "50", "expires_at": "2027-01-10T00:00:00Z"})).await;
    server.spend(1).await;
    on_day(&world, "01-10").await;
    assert_eq!(nth(4).await, "credit.low acme USD 3.00");
}

#[tokio::test]
async fn neither_an_estimate_nor_one_huge_check_uses_up_an_event() {
    let catalog = prepaid(&format!("low_credit: '5', {CENT_EACH}"));
    let (_world, server, receiver) =
        listening(&catalog, json!(["credit.low", "credit.spent"])).await;
    top_up(&server, json!({"amount": "20"})).await;
    let reservation = server.reserve(units(1900)).await;
    server.spend(100).await;
    crate::reservations::settle(&server, &reservation, 100).await;
    server.check(units(999_999)).await;
    assert_eq!(event(&receiver, 1, "balance").await, "credit.spent 18.00");
    server.spend(1750).await;
    assert_eq!(event(&receiver, 2, "balance").await, "credit.low 0.50");
    server.check(units(51)).await;
    assert_eq!(event(&receiver, 3, "balance").await, "credit.spent 0.50");
}

#[tokio::test]
async fn a_budget_alerts_once_for_each_tenant_and_period() {
    let catalog =
        paid("spend: {type: budget, amount: '10', period: month, alert_at: [80]}", CENT_EACH);
    let (world, server, receiver) =
        listening(&catalog, json!(["budget.alert", "budget.spent"])).await;
    world.apply("tenants: {twin: {plan: paid}}").await;
    at_once(2, |index| server.check(json!({"tenant": (["acme", "twin"][index]), "quantity": 800})))
        .await;
    assert_eq!(
        event(&receiver, 2, "limit percent used amount").await,
        "budget.alert spend 80 8.00 10.00"
    );
    server.spend(100).await;
    server.check(units(101)).await;
    assert_eq!(event(&receiver, 3, "tenant used").await, "budget.spent acme 9.00");
    on_day(&world, "02-01").await;
    server.spend(900).await;
    assert_eq!(event(&receiver, 4, "tenant used").await, "budget.alert acme 9.00");
}

#[tokio::test]
async fn a_quota_is_low_again_after_each_grant() {
    let catalog = plan("monthly: {type: quota, max: 100, period: month, alert_below: 20}");
    let (_world, server, receiver) = listening(&catalog, json!(["quota.low"])).await;
    server.spend(80).await;
    server.spend(1).await;
    assert_eq!(event(&receiver, 1, "limit remaining").await, "quota.low monthly 19");
    server.spend(1).await;
    server
        .must(
            "POST tenants/acme/grants",
            json!({"limit": "monthly", "count": 100, "expires_at": "never"}),
        )
        .await;
    server.spend(110).await;
    assert_eq!(event(&receiver, 2, "limit remaining").await, "quota.low monthly 8");
}
