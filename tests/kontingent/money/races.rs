//! Two enforcers and 64 connections race for the last cent.

use super::*;

/// 1,000 units are free, and 5.00 pays for 500 more. Returns the statement's lines.
async fn race(catalog: &str, credit: Option<Value>) -> String {
    let (world, server) = start(catalog).await;
    if let Some(credit) = credit {
        top_up(&server, credit).await;
    }
    let servers = [&server, &world.enforcer(&[])];
    let connection = async |index: usize| {
        let mut admitted = 0;
        // Each ends by asking for single units, until one is refused.
        for quantity in [1 + index % 7, 1] {
            while servers[index % 2].check(units(quantity as i64)).await["allowed"] == true {
                admitted += quantity;
            }
        }
        admitted
    };
    let admitted = futures_util::future::join_all((0..64).map(connection)).await;
    assert_eq!((admitted.iter().sum::<usize>(), world.billed("acme").await), (1500, 1500));
    on_day(&world, "02-01").await;
    lines(&server.final_statements("acme", 1).await[0])
}

#[tokio::test]
async fn of_a_budget() {
    let catalog = paid("spend: {type: budget, amount: '5.00', period: month}", THOUSAND_FREE);
    assert_eq!(race(&catalog, None).await, "usage 5.00 = 5.00");
}

#[tokio::test]
async fn of_a_balance() {
    let lines = race(&prepaid(THOUSAND_FREE), Some(json!({"amount": "5.00"}))).await;
    assert_eq!(lines, "usage 5.00, credit -5.00 = 0.00");
}
