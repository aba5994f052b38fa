//! A year of seeded usage, late events, refunds and plan changes, against a calculation that
//! shares no code with the product's, and prices one unit at a time.

use kontingent_catalog::{Catalog, Clock, Postgres};
use kontingent_domain::{Duration, Time};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use crate::world::*;

const DAY: i64 = 86_400_000;
const PLANS: [&str; 4] = [
    "fee: '49.99', charges: {c: {model: graduated, tiers: [{up_to: 50, price: '0'}, {up_to: 200, price: '0.125', flat_fee: '3'}, {price: '0.0333'}]}}",
    "fee: '10', charges: {c: {model: volume, tiers: [{up_to: 150, price: '0.5', flat_fee: '2'}, {price: '0.2505'}]}}",
    "minimum: '20', charges: {c: {model: package, price: '7.5', size: 40, free: 30}}",
    "fee: '5.55', minimum: '30', charges: {c: {model: per_unit, price: '1', per: 8}}",
];
/// Each plan's fee and minimum. All money here is in ten-thousandths.
const FIXED: [(i64, i64); 4] = [(499_900, 0), (100_000, 0), (0, 200_000), (55_500, 300_000)];
const TENANTS: [(&str, &str, i64, &str, u32); 4] = [
    ("acme", "UTC", 1, "EUR", 2),
    ("tokyo", "Asia/Tokyo", 31, "JPY", 0),
    ("kuwait", "Asia/Kathmandu", 15, "KWD", 3),
    ("havana", "America/Havana", 29, "EUR", 2),
];

/// What the `nth` of a period's `total` units costs.
fn price_of_unit(plan: usize, nth: i64, total: i64) -> i64 {
    match (plan, nth) {
        (0, ..=50) => 0,
        (0, 51) => 1250 + 30_000,
        (0, ..=200) => 1250,
        (0, _) => 333,
        (1, _) if total <= 150 => 5000,
        (1, _) => 2505,
        (2, 31..) if (nth - 31) % 40 == 0 => 75_000,
        (2, _) => 0,
        _ => 1250,
    }
}

#[derive(Default)]
struct History {
    /// When, to which plan, and whether it reset usage.
    changes: Vec<(i64, usize, bool)>,
    /// When it was told, when it happened, and its units; a refund's are negative.
    usage: Vec<(i64, i64, i64)>,
}

impl History {
    fn units(&self, from: i64, to: i64, known_at: i64) -> i64 {
        self.usage
            .iter()
            .filter(|(told, at, _)| *told < known_at && (from..to).contains(at))
            .map(|(.., units)| units)
            .sum()
    }

    /// A period's price in minor units, by what had been told at `known_at`.
    fn price(&self, (start, end): (i64, i64), known_at: i64, decimals: u32) -> i64 {
        let minor = 10_i128.pow(4 - decimals);
        let round = |amount: i128, per: i64| {
            ((2 * amount + per as i128 * minor) / (2 * per as i128 * minor)) as i64
        };
        let (mut billed, mut time, mut flat_fees) =
            ([0; 4], [0; 4], std::collections::BTreeSet::new());
        for (index, &(since, plan, _)) in self.changes.iter().enumerate() {
            let (from, to) =
                (since.max(start), self.changes.get(index + 1).map_or(end, |next| next.0.min(end)));
            if from >= to {
                continue;
            }
            let resets = || self.changes.iter().filter(|change| change.2).map(|change| change.0);
            let counted_from = resets().filter(|at| *at <= from).fold(start, i64::max);
            let counted_to = resets().filter(|at| *at >= to).fold(end, i64::min);
            let (before, total) = (
                self.units(counted_from, from, known_at),
                self.units(counted_from, counted_to, known_at),
            );
            let usage: i64 = (1..=self.units(from, to, known_at))
                .map(|nth| price_of_unit(plan, before + nth, total))
                .sum();
            // The first volume tier has a flat fee, once between two resets.
            let has_flat_fee =
                plan == 1 && total <= 150 && usage > 0 && flat_fees.insert(counted_from);
            billed[plan] += round((usage + i64::from(has_flat_fee) * 20_000).into(), 1)
                + round(FIXED[plan].0 as i128 * (to - from) as i128, end - start);
            time[plan] += to - from;
        }
        (0..4)
            .map(|plan| {
                billed[plan].max(round(FIXED[plan].1 as i128 * time[plan] as i128, end - start))
            })
            .sum()
    }
}

fn ms(time: &Value) -> i64 {
    text(time).parse::<Time>().unwrap().0
}

#[tokio::test]
async fn a_naive_calculation_matches_every_statement_of_a_year() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut catalog = "operations: {search: }\nplans:\n".to_owned();
    for (currency, (index, pricing)) in ["EUR", "JPY", "KWD"]
        .iter()
        .flat_map(|currency| PLANS.iter().enumerate().map(move |plan| (currency, plan)))
    {
        catalog +=
            &format!("  {currency}{index}: {{pricing: {{currency: {currency}, {pricing}}}}}\n");
    }
    catalog += "tenants:\n";
    for (name, zone, day, currency, _) in TENANTS {
        catalog +=
            &format!("  {name}: {{plan: {currency}0, time_zone: {zone}, billing_day: {day}}}\n");
    }
    let world = World::new(&catalog).await;
    let server = world.serve(&["--roles=enforcer,control"]);
    let (start, mut random) = (ms(&json!(START)), SmallRng::seed_from_u64(seed));
    // Closing is called here, since a worker would look only once a second.
    let postgres = Postgres::connect(&world.database_url).await.unwrap();
    let closer = Catalog { postgres, clock: Clock::new(Some(Time(start))) };
    let mut histories =
        TENANTS.map(|_| History { changes: vec![(start, 0, false)], ..History::default() });

    let mut now = start;
    while now < start + 430 * DAY {
        let is_quiet = now > start + 365 * DAY;
        now += if is_quiet { 70 * DAY } else { random.random_range(1..2 * DAY) };
        world.at(&Time(now).to_string()).await;
        closer.clock.set(Time(now));
        kontingent_ledger::statements::close_due(&closer, Duration::HOUR).await.unwrap();
        let index = random.random_range(0..TENANTS.len());
        let ((name, _, _, currency, _), history) = (TENANTS[index], &mut histories[index]);
        let (kind, at, units) = match random.random_range(0..10) {
            _ if is_quiet => continue,
            0..2 => {
                let (plan, resets) = (
                    (history.changes.last().unwrap().1 + random.random_range(1..4)) % 4,
                    random.random_ratio(1, 4),
                );
                let change = json!({"plan": format!("{currency}{plan}"), "reset_usage": resets});
                server.must(&format!("POST tenants/{name}/plan-changes"), change).await;
                history.changes.push((now, plan, resets));
                continue;
            }
            2 if !history.usage.is_empty() => {
                let at = history.usage[random.random_range(0..history.usage.len())].1;
                ("refunds", at, -(history.units(at, at + 1, i64::MAX) + 1) / 2)
            }
            3..5 => (
                "events",
                (now - random.random_range(0..80 * DAY)).max(start),
                random.random_range(1..90),
            ),
            _ => ("events", now, random.random_range(1..90)),
        };
        if units != 0 {
            server.report(kind, name, units.abs(), &Time(at).to_string()).await;
            history.usage.push((now, at, units));
        }
    }

    for ((name, .., decimals), history) in TENANTS.iter().zip(&histories) {
        let statements = server.items(&format!("tenants/{name}/statements?status=final")).await;
        let (mut periods, mut billed, mut units) = (Vec::<(i64, i64)>::new(), 0, [0, 0]);
        for statement in &statements {
            let period = (ms(&statement["period_start"]), ms(&statement["period_end"]));
            assert!(periods.last().map_or(period.0 <= start, |last| last.1 == period.0));
            periods.push(period);
            let made_at = ms(&statement["finalized_at"]);
            let due: i64 =
                periods.iter().map(|period| history.price(*period, made_at, *decimals)).sum();
            assert_eq!(
                text(&statement["total"]).replace('.', "").parse(),
                Ok(due - billed),
                "{statement:#}"
            );
            billed = due;
            for (sum, (part, field)) in
                units.iter_mut().zip([("usage", "units"), ("lines", "count")])
            {
                *sum += list(&statement[part])
                    .iter()
                    .filter_map(|line| line[field].as_i64())
                    .sum::<i64>();
            }
            assert_eq!(units, [history.units(0, period.1, made_at); 2]);
        }
        assert!(statements.len() >= 13);
        assert_eq!(units[0], history.units(0, i64::MAX, i64::MAX));
    }
    world.run(&["verify"]);
}
