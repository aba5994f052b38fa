//! The script on a real Redis, and its twin in `fallback.rs`, must agree on every check.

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
    fallback::FallbackCounters,
    leased_tokens::LeasedTokens,
    redis_keys::RedisKeys,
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

/// Returns how many checks the fast path admitted.
fn agree(limits: impl Strategy<Value = Vec<(Limit, bool)>>) -> usize {
    let scratch = Scratch::new().unwrap();
    let server = Redis::start(&scratch, Durability::Disposable).unwrap();
    let redis = RefCell::new(redis::Client::open(server.url()).unwrap().get_connection().unwrap());
    let redis_keys = RedisKeys::new(&Installation { id: "test".into(), partitions: 1 });
    let [admitted, on_fast_path, refused] = [0; 3].map(Cell::new);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(60)
    };

    let run = TestRunner::new(config).run(&(limits, vec(step(), 60)), |(limits, steps)| {
        let redis = &mut *redis.borrow_mut();
        redis::cmd("FLUSHALL").exec(redis).unwrap();
        let counter = |(index, (limit, may_refuse))| {
            (
                Arc::new(Counter::new(format!("l{index}").parse().unwrap(), limit, |_| None)),
                may_refuse,
            )
        };
        let counters: Vec<_> = limits.into_iter().enumerate().map(counter).collect();
        let (mut twin, mut now, mut ids) =
            (FallbackCounters::default(), Time(1_800_000_000_000), 0..);
        // Nothing loads the quotas here, so they count as missing in about half of the cases.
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
                min_ttl_ms: 600_000,
                trusted_since_us,
                abandoned_at: now,
                is_long: false,
                partition: 0,
                segment: "s",
            };
            let mut call = Call::new(&redis_keys, &header, checks.len());
            let groups = || checks.chunk_by(crate::merging::can_merge);
            groups().for_each(|group| call.add(group.iter(), true, &LeasedTokens::default(), now));
            let arguments = call.arguments();
            let bytes: Vec<u8> = redis::cmd("EVAL")
                .arg(&DECIDE.source)
                .arg(call.keys.len())
                .arg(&call.keys)
                .arg(arguments.as_slice())
                .query(redis)
                .unwrap();
            let mut reply = Reply::open(&bytes, groups().count()).unwrap();

            // The script admits the fast path's checks before the others.
            let (mut fast, mut others) = (Vec::new(), Vec::new());
            for group in groups() {
                let decided = if reply.next_took_fast_path() { &mut fast } else { &mut others };
                let (result, states) = reply.next(&group[0].claims).unwrap();
                let mut merged =
                    crate::merging::MergedResult { result, states, check_count: group.len(), now };
                decided.extend(group.iter().filter_map(|check| Some((check, merged.next(check)?))));
            }
            on_fast_path.set(on_fast_path.get() + fast.len());
            for (check, (result, states)) in fast.into_iter().chain(others) {
                let (verdict, claim_results) = twin.decide(check, now);
                let charged = verdict == Verdict::Admitted && !check.dry_run;
                let tally = if charged { &admitted } else { &refused };
                tally.set(tally.get() + 1);
                prop_assert_eq!(result.into_verdict(), Ok(verdict));
                for ((claim, state), expected) in check.claims.iter().zip(states).zip(claim_results)
                {
                    let found = claim.result(state, now, charged);
                    prop_assert_eq!((found.fit, found.left), (expected.fit, expected.left));
                }
            }
        }
        Ok(())
    });
    run.unwrap();
    assert!(admitted.get() > 300 && refused.get() > 300, "{admitted:?} admitted, {refused:?} not");
    on_fast_path.get()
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
            let on_fast_path = agree(limit(stringify!($kind)).prop_map(|limit| vec![(limit, true)]));
            let suits_fast_path = matches!(stringify!($kind), "quota" | "token_bucket" | "leaky_bucket");
            assert_eq!(on_fast_path > 50, suits_fast_path, "{on_fast_path}");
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
