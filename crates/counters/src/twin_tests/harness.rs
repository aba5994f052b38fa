//! Plays the same checks on the script and on its twin.

use std::{
    cell::{Cell, RefCell},
    fmt::Debug,
};

use kontingent_domain::{Time, rule::State};
use kontingent_servers::{Durability, Redis, Scratch};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

use crate::{
    Check, Claim, Hold, IdempotencyKey, Part, Verdict,
    call::{Call, Header},
    fallback::FallbackCounters,
    leased_tokens::LeasedTokens,
    redis_keys::RedisKeys,
    reply::Reply,
    results::results,
    scripts::DECIDE,
};

pub const STEP_COUNT: usize = 60;

/// Small numbers meet a limit's edges often; large ones meet the edge of Lua's exactness.
pub fn count() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 1..12_i64, 1 => 1..1_000_000_000_i64, 1 => 1..999_999_999_999_999_i64]
}

#[derive(Clone, Debug)]
pub struct Step {
    /// `None` puts the check into the same call as the one before.
    after_ms: Option<i64>,
    pub n: i64,
    pub scope: u128,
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

/// Makes a step's claims.
pub trait Case: Debug {
    fn claims(&self, step: &Step, position: usize) -> Vec<Claim>;
}

fn check(case: &impl Case, step: &Step, id: usize, now: Time) -> Check {
    Check {
        claims: case.claims(step, id),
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
pub fn agree(cases: impl Strategy<Value: Case>, case_count: u32) -> usize {
    let scratch = Scratch::new().unwrap();
    let server = Redis::start(&scratch, Durability::Disposable).unwrap();
    let redis = RefCell::new(redis::Client::open(server.url()).unwrap().get_connection().unwrap());
    let redis_keys = RedisKeys::new("test", 1);
    let [admitted, on_fast_path, refused] = [0; 3].map(Cell::new);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(case_count)
    };

    let run = TestRunner::new(config).run(&(cases, vec(step(), STEP_COUNT)), |(case, steps)| {
        let redis = &mut *redis.borrow_mut();
        redis::cmd("FLUSHALL").exec(redis).unwrap();
        let (mut twin, mut now, mut ids) =
            (FallbackCounters::default(), Time(1_800_000_000_000), 0..);
        // Nothing loads the quotas here, so they count as missing in about half of the cases.
        let trusted_since_us = steps[0].n % 2;
        for steps in steps.chunk_by(|_, next| next.after_ms.is_none()) {
            now.0 += steps[0].after_ms.unwrap_or_default();
            let checks: Vec<_> =
                steps.iter().zip(&mut ids).map(|(step, id)| check(&case, step, id, now)).collect();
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
            let (keys, arguments) = call.finish();
            let bytes: Vec<u8> = redis::cmd("EVAL")
                .arg(&DECIDE.source)
                .arg(keys.len())
                .arg(&keys)
                .arg(arguments.as_slice())
                .query(redis)
                .unwrap();
            let mut reply = Reply::open(&bytes, groups().count()).unwrap();

            // The script admits the fast path's checks before the others.
            let (mut fast, mut others) = (Vec::new(), Vec::new());
            for group in groups() {
                let took_fast_path = reply.next_took_fast_path();
                let decided = if took_fast_path { &mut fast } else { &mut others };
                let (result, states) = reply.next(&group[0].claims).unwrap();
                if !took_fast_path && group.len() == 1 {
                    assert_same_spend(&group[0].claims, &states, now);
                }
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
                for (found, expected) in
                    results(&check.claims, &states, now, charged).iter().zip(claim_results)
                {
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

/// On its general path, the script replies with the spend before and after the check.
fn assert_same_spend(claims: &[Claim], states: &[State], now: Time) {
    for ((claim, state), result) in
        claims.iter().zip(states).zip(results(claims, states, now, false))
    {
        if let Part::Spend(tariff, _) = &claim.part {
            assert_eq!(
                state[..2],
                [result.used, result.used + result.asked],
                "{states:?} {tariff:#?}"
            );
        }
    }
}
