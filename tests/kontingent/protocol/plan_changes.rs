//! A budget counts every reservation, also where one enforcer hears of a new plan or operation after another.

use super::*;
use crate::reservations::settle;

const TWO_PLANS: &str = "
operations:
  search: {}
plans:
  first:
    limits: {spend: {type: budget, amount: '10.00', period: month}}
    pricing: {currency: USD, charges: {usage: {model: per_unit, price: '0.01'}}}
  second:
    costs: {search: 2}
    limits: {spend: {type: budget, amount: '10.00', period: month}}
    pricing: {currency: USD, charges: {usage: {model: per_unit, price: '0.01'}}}
tenants:
  acme: {plan: first, starts_at: 2027-01-01T00:00:00Z, bill_from: 2027-01-01T00:00:00Z}
";

/// Two enforcers whose counters are loaded. There is no worker to mend a counter.
const LISTED: &str = "
operations:
  search: {prices: {USD: '0.01'}}
plans:
  first:
    limits: {spend: {type: budget, amount: '10.00', period: month}}
    pricing: {currency: USD, charges: {usage: {model: listed}}}
tenants:
  acme: {plan: first, starts_at: 2027-01-01T00:00:00Z, bill_from: 2027-01-01T00:00:00Z}
";

async fn two_enforcers(catalog: &str) -> (World, Exposed, Exposed) {
    let world = World::new(catalog).await;
    let (fresh, stale) = (Exposed::start(&world, LONG).await, Exposed::start(&world, LONG).await);
    fresh.spend(5).await;
    world.posted().await;
    tokio::join!(fresh.caught_up(), stale.caught_up());
    (world, fresh, stale)
}

async fn change_plan(world: &World, heard_by: &Server) {
    world.run(&["apply", world.file("tenants: {acme: {plan: second}}")]);
    eventually("it heard of the change", async || {
        heard_by.check(json!({"dry_run": true})).await["units"] == 2
    })
    .await;
}

/// Returns a reservation of the new operation.
async fn add_operation(world: &World, heard_by: &Server) -> String {
    world.run(&["apply", world.file("operations: {render: {prices: {USD: '0.02'}}}")]);
    eventually("it heard of the operation", async || {
        heard_by.code(json!({"operation": "render", "dry_run": true})).await == "ok"
    })
    .await;
    heard_by.reserve(json!({"operation": "render", "quantity": 40, "reserve": "1h"})).await
}

async fn spent(world: &World, server: &Server) -> String {
    text(&server.quota(&world.credentials.key).await["budgets"][0]["used"])
}

fn reservation(quantity: i64) -> Value {
    json!({"operation": "search", "quantity": quantity, "reserve": "1h"})
}

impl Exposed {
    /// It hears of no change to the catalog until the trap is dropped.
    async fn deafen(&self, world: &World) -> Trap {
        let latest =
            sqlx::query_scalar("select mark from revisions order by revision desc limit 1");
        let mark: String = latest.fetch_one(&mut world.connection().await).await.unwrap();
        let trap = self.postgres.trap(mark, Hold::Reply);
        sprung(&trap).await;
        trap
    }

    /// Lets it hear again only if it asks whether it is behind, or when `work` is done.
    async fn while_deaf<T>(&self, deafness: Trap, work: impl Future<Output = T>) -> T {
        let asking = self.postgres.trap("select revision from installation", Hold::Request);
        let answering = async move {
            sprung(&asking).await;
            drop((asking, deafness));
            std::future::pending().await
        };
        tokio::select! {
            result = work => result,
            never = answering => never,
        }
    }
}

#[tokio::test]
async fn a_settlement_waits_for_the_plan_of_its_reservation() {
    let by_items = json!({"items": [{"operation": "search", "quantity": 10}]});
    for settlement in [json!({"quantity": 10}), by_items] {
        let (world, fresh, stale) = two_enforcers(TWO_PLANS).await;
        let deafness = stale.deafen(&world).await;
        change_plan(&world, &fresh).await;
        let path = fresh.reserve(reservation(40)).await + "/settle";
        let reply = stale.while_deaf(deafness, stale.post(&path, settlement)).await;
        assert_eq!(reply.body["units"], 20);
        assert_eq!(spent(&world, &fresh).await, "0.25");
    }
}

#[tokio::test]
async fn a_settlement_under_the_old_plan_adds_to_those_under_the_new() {
    let (world, fresh, stale) = two_enforcers(TWO_PLANS).await;
    let old = fresh.reserve(reservation(40)).await;
    let deafness = stale.deafen(&world).await;
    change_plan(&world, &fresh).await;
    settle(&fresh, &fresh.reserve(reservation(40)).await, 10).await;
    assert_eq!(stale.while_deaf(deafness, settle(&stale, &old, 3)).await.status, 200);
    assert_eq!(spent(&world, &fresh).await, "0.28");
}

#[tokio::test]
async fn a_total_at_the_old_plans_prices_frees_no_hold_of_the_new() {
    let (world, fresh, stale) = two_enforcers(TWO_PLANS).await;
    // A refund makes its enforcer read whole totals.
    let refund =
        json!({"events": [{"id": "r", "tenant": "acme", "operation": "search", "quantity": 1}]});
    let reading = stale.postgres.trap("enable_sort = off", Hold::Request);
    let (refunded, has_refunded) = tokio::sync::oneshot::channel();
    let refunding = async {
        stale.post("/v1/refunds", refund).await;
        refunded.send(()).unwrap();
    };
    let settling = async {
        sprung(&reading).await;
        change_plan(&world, &fresh).await;
        let new = fresh.reserve(reservation(40)).await;
        let hold = world.redis.cli(&format!("HKEYS {}", world.redis_keys("*holds")[0])).unwrap();
        let raising = fresh.redis.trap(hold, Hold::Request);
        tokio::join!(settle(&fresh, &new, 10), async {
            sprung(&raising).await;
            drop(reading);
            has_refunded.await.unwrap();
            stale.caught_up().await;
            assert_eq!(spent(&world, &stale).await, "0.84");
            drop(raising);
        });
    };
    tokio::join!(refunding, settling);
    eventually("the hold was freed", async || spent(&world, &stale).await == "0.24").await;
}

#[tokio::test]
async fn a_settlement_waits_for_the_price_of_a_new_operation() {
    let (world, fresh, stale) = two_enforcers(LISTED).await;
    // From now on the ledger keeps a running total at the prices that both know.
    settle(&stale, &fresh.reserve(reservation(40)).await, 3).await;
    let deafness = stale.deafen(&world).await;
    let new = add_operation(&world, &fresh).await;
    assert_eq!(stale.while_deaf(deafness, settle(&stale, &new, 10)).await.status, 200);
    assert_eq!(spent(&world, &fresh).await, "0.28");
}

#[tokio::test]
async fn a_settlement_of_an_old_operation_adds_to_those_of_a_new_one() {
    let (world, fresh, stale) = two_enforcers(LISTED).await;
    let old = fresh.reserve(reservation(40)).await;
    let deafness = stale.deafen(&world).await;
    settle(&fresh, &add_operation(&world, &fresh).await, 10).await;
    assert_eq!(stale.while_deaf(deafness, settle(&stale, &old, 3)).await.status, 200);
    assert_eq!(spent(&world, &fresh).await, "0.28");
}

#[tokio::test]
async fn an_enforcer_that_cannot_catch_up_frees_the_slot_and_takes_the_settlement_later() {
    let one_at_a_time = TWO_PLANS
        .replace("search: {}", "search: {}\n  job: {reserve: 1h}")
        .replace("limits: {", "limits: {one: {type: concurrency, max: 1, operations: [job]}, ");
    let (world, fresh, stale) = two_enforcers(&one_at_a_time).await;
    stale.lose_postgres().await;
    change_plan(&world, &fresh).await;
    let path = fresh.reserve(json!({"operation": "job"})).await + "/settle";
    let settlement = json!({"items": [{"operation": "search", "quantity": 10}]});
    let another = json!({"operation": "job", "dry_run": true});
    assert_ne!(fresh.code(another.clone()).await, "ok");
    assert_eq!(stale.post(&path, settlement.clone()).await.status, 503);
    assert_eq!(fresh.code(another).await, "ok");

    stale.regain_postgres().await;
    assert_eq!(stale.post(&path, settlement).await.body["units"], 20);
    assert_eq!(spent(&world, &fresh).await, "0.25");
}

#[tokio::test]
async fn a_settlement_or_an_outcome_waits_for_a_new_operation_that_it_names() {
    for is_outcome in [false, true] {
        let (world, fresh, stale) = two_enforcers(LISTED).await;
        let old = fresh.check(reservation(40)).await;
        let deafness = stale.deafen(&world).await;
        add_operation(&world, &fresh).await;
        let (path, body) = if is_outcome {
            (
                "/v1/outcomes".into(),
                json!({"receipt": old["receipt"], "status": 200, "items": "render=10"}),
            )
        } else {
            (
                format!("/v1/reservations/{}/settle", text(&old["reservation"])),
                json!({"items": [{"operation": "render", "quantity": 10}]}),
            )
        };
        stale.while_deaf(deafness, stale.post(&path, body)).await;
        // 0.80 of it is held for the reservation of `add_operation`.
        assert_eq!(spent(&world, &fresh).await, "1.05");
    }
}
