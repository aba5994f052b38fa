//! The script on a real Redis, and its twin in Rust, must agree on every check.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use kontingent_domain::{Counter, Interval, Limit, OperationId, Rule, Time};
use kontingent_servers::{Durability, Redis, Scratch};
use kontingent_store::Installation;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::{
    Check, Claim, Enforcement, Hold, IdempotencyKey, Verdict,
    call::{Call, Header},
    fallback::Local,
    lease::Leases,
    redis_keys::Names,
    reply::Reply,
    scripts::DECIDE,
};

/// Small numbers meet a limit's edges often; large ones meet the edge of Lua's exactness.
fn count() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 1..12_i64, 1 => 1..1_000_000_000_i64, 1 => 1..999_999_999_999_999_i64]
}

fn limit(kind: &'static str) -> impl Strategy<Value = Limit> {
    let duration = || prop_oneof![1..40_i64, 1..3000_i64].prop_map(|ms| format!("{ms}ms"));
    (count(), count(), duration(), duration()).prop_filter_map("not a valid limit", move |(max, other, window, delay)| {
        let mut limit = match kind {
            "quota" => json!({"max": max.saturating_mul(20), "period": "lifetime"}),
            "token_bucket" => json!({"max": max, "window": window, "burst": other}),
            "leaky_bucket" => json!({"max": max, "window": window, "max_delay": delay}),
            "concurrency" => json!({"max": max, "operations": ["any"]}),
            "backoff" => json!({"free_attempts": max, "delay": delay, "max_delay": window, "forget_after": "4s"}),
            _ => json!({"max": max, "window": window}),
        };
        limit["type"] = Value::from(kind);
        serde_json::from_value(limit).ok()
    })
}

#[derive(Clone, Debug)]
struct Step {
    /// `None` puts the check into the same call as the one before.
    after_ms: Option<i64>,
    n: i64,
    scope: u128,
    dry_run: bool,
    hold_ms: Option<i64>,
    key: Option<u128>,
}

fn step() -> impl Strategy<Value = Step> {
    let after_ms = prop::option::weighted(0.5, prop_oneof![0..20_i64, 0..1500_i64]);
    let n = prop_oneof![6 => 0..4_i64, 1 => count()];
    let extras = (
        prop::bool::weighted(0.1),
        prop::option::weighted(0.35, 1..3000_i64),
        prop::option::weighted(0.1, 0..3_u128),
    );
    (after_ms, n, 0..2_u128, extras).prop_map(|(after_ms, n, scope, (dry_run, hold_ms, key))| {
        Step { after_ms, n, scope, dry_run, hold_ms, key }
    })
}

fn check(counters: &[(Arc<Counter>, bool)], step: &Step, id: usize, now: Time) -> Check {
    let claim = |(counter, may_refuse): &(Arc<Counter>, bool)| Claim {
        counter: counter.clone(),
        scope: step.scope,
        operation: OperationId(0),
        period: Interval::ALWAYS,
        n: if matches!(counter.limit.rule, Rule::Concurrency(_) | Rule::Backoff(_)) {
            1
        } else {
            step.n
        },
        enforcement: if *may_refuse { Enforcement::Enforced } else { Enforcement::Advisory },
        leased: false,
    };
    Check {
        claims: counters.iter().map(claim).collect(),
        dry_run: step.dry_run,
        hold: step.hold_ms.map(|ms| Hold {
            id: id as u128,
            expires_at: Time(now.0 + ms),
            reservation: id.to_string(),
        }),
        idempotency_key: step.key.map(|key_hash| IdempotencyKey {
            key_hash,
            fingerprint: step.n % 2,
            until: Time(now.0 + 2000),
            void: id.checked_sub(step.n as usize % 4).map(|id| id.to_string()),
        }),
        ..Check::default()
    }
}

/// Returns how many checks were admitted plainly.
fn agree(limits: impl Strategy<Value = Vec<(Limit, bool)>>) -> usize {
    let scratch = Scratch::new().unwrap();
    let server = Redis::start(&scratch, Durability::Disposable).unwrap();
    let redis = RefCell::new(redis::Client::open(server.url()).unwrap().get_connection().unwrap());
    let names = Names::new(&Installation { id: "test".into(), partitions: 1 });
    let [admitted, plainly, refused] = [0; 3].map(Cell::new);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(60)
    };

    let result = TestRunner::new(config).run(&(limits, vec(step(), 60)), |(limits, steps)| {
        let redis = &mut *redis.borrow_mut();
        redis::cmd("FLUSHALL").exec(redis).unwrap();
        let counter = |(index, (limit, may_refuse))| {
            (
                Arc::new(Counter::new(format!("l{index}").parse().unwrap(), limit, |_| None)),
                may_refuse,
            )
        };
        let counters: Vec<_> = limits.into_iter().enumerate().map(counter).collect();
        let (mut twin, mut now, mut ids) = (Local::default(), Time(1_800_000_000_000), 0..);
        // Nothing seeds the quotas here, so they count as missing in about half of the cases.
        let trusted_since_us = steps[0].n % 2;
        for steps in steps.chunk_by(|_, next| next.after_ms.is_none()) {
            now.0 += steps[0].after_ms.unwrap_or_default();
            let checks: Vec<_> = steps
                .iter()
                .zip(&mut ids)
                .map(|(step, id)| check(&counters, step, id, now))
                .collect();
            let header = Header {
                deadline: Time::END,
                now,
                least_ttl_ms: 600_000,
                trusted_since_us,
                abandoned_at: now,
                is_long: false,
                partition: 0,
                segment: "s",
            };
            let mut call = Call::new(&names, &header, checks.len());
            let pools = || checks.chunk_by(crate::merging::can_pool);
            pools().for_each(|pool| call.add(pool.iter(), true, &Leases::default(), now));
            let arguments = call.arguments();
            let bytes: Vec<u8> = redis::cmd("EVAL")
                .arg(DECIDE.source)
                .arg(call.keys.len())
                .arg(&call.keys)
                .arg(arguments.as_slice())
                .query(redis)
                .unwrap();
            let mut reply = Reply::open(&bytes, pools().count()).unwrap();

            // The script admits plain checks ahead of the others.
            let (mut plain, mut others) = (Vec::new(), Vec::new());
            for pool in pools() {
                let ruled = if reply.next_is_plain() { &mut plain } else { &mut others };
                let (ruling, readings) = reply.next(&pool[0].claims).unwrap();
                let mut shares =
                    crate::merging::Shares { ruling, readings, checks: pool.len(), now };
                ruled.extend(pool.iter().filter_map(|check| Some((check, shares.next(check)?))));
            }
            plainly.set(plainly.get() + plain.len());
            for (check, (ruling, readings)) in plain.into_iter().chain(others) {
                let (verdict, claim_results) = twin.decide(check, now);
                let charged = verdict == Verdict::Admitted && !check.dry_run;
                let tally = if charged { &admitted } else { &refused };
                tally.set(tally.get() + 1);
                prop_assert_eq!(ruling.into_verdict(), Ok(verdict));
                for ((claim, state), expected) in
                    check.claims.iter().zip(readings).zip(claim_results)
                {
                    let found = claim.finding(state, now, charged);
                    prop_assert_eq!((found.fit, found.left), (expected.fit, expected.left));
                }
            }
        }
        Ok(())
    });
    result.unwrap();
    assert!(admitted.get() > 300 && refused.get() > 300, "{admitted:?} admitted, {refused:?} not");
    plainly.get()
}

#[test]
fn quotas_and_buckets_at_once_in_any_mode() {
    let limit = prop_oneof![limit("quota"), limit("token_bucket"), limit("leaky_bucket")];
    assert!(agree(vec((limit, any::<bool>()), 2..4)) > 50);
}

macro_rules! each_rule {
    ($($kind:ident),+) => {
        $(#[test]
        fn $kind() {
            let plainly = agree(limit(stringify!($kind)).prop_map(|limit| vec![(limit, true)]));
            let can_be_plain = matches!(stringify!($kind), "quota" | "token_bucket" | "leaky_bucket");
            assert_eq!(plainly > 50, can_be_plain, "{plainly}");
        })+

        #[test]
        fn several_at_once_in_any_mode() {
            agree(vec((prop_oneof![$(limit(stringify!($kind))),+], any::<bool>()), 2..6));
        }
    };
}

each_rule!(
    quota,
    token_bucket,
    leaky_bucket,
    fixed_window,
    sliding_window,
    sliding_log,
    concurrency,
    backoff
);
