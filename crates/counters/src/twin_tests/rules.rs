//! Each kind of limit, alone and with others.

use std::{fmt::Debug, sync::Arc};

use kontingent_domain::{Counter, Interval, Limit, OperationId, Rule};
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::harness::{Case, Step, agree, count};
use crate::{Claim, Enforcement, Part};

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

/// Limits, and whether each may refuse.
#[derive(Debug)]
struct Limits(Vec<(Arc<Counter>, bool)>);

impl Limits {
    fn new(limits: Vec<(Limit, bool)>) -> Self {
        let counter = |(index, (limit, may_refuse))| {
            (
                Arc::new(Counter::new(format!("l{index}").parse().unwrap(), limit, |_| None)),
                may_refuse,
            )
        };
        Self(limits.into_iter().enumerate().map(counter).collect())
    }
}

impl Case for Limits {
    fn claims(&self, step: &Step, _: usize) -> Vec<Claim> {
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
            part: Part::Count,
        };
        self.0.iter().map(claim).collect()
    }
}

#[test]
fn quotas_and_buckets_at_once_in_any_mode() {
    let limit = prop_oneof![limit("quota"), limit("token_bucket"), limit("leaky_bucket")];
    assert!(agree(vec((limit, any::<bool>()), 2..4).prop_map(Limits::new), 60) > 50);
}

/// Unlike concurrency and backoff, these let checks be merged.
#[test]
fn two_rate_limits_at_once_in_any_mode() {
    let kinds = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log"];
    let limit = prop::sample::select(kinds.to_vec()).prop_flat_map(limit);
    agree(vec((limit, any::<bool>()), 2).prop_map(Limits::new), 150);
}

/// The claims are on two or three subjects.
#[derive(Debug)]
struct Scoped(Limits, Vec<u128>);

impl Case for Scoped {
    fn claims(&self, step: &Step, position: usize) -> Vec<Claim> {
        let claims = self.0.claims(step, position).into_iter().zip(&self.1);
        claims.map(|(claim, shift)| Claim { scope: (claim.scope + shift) % 3, ..claim }).collect()
    }
}

#[test]
fn quotas_and_buckets_of_several_subjects() {
    let limit = prop_oneof![limit("quota"), limit("token_bucket")];
    let limits = vec((limit, any::<bool>()), 2..4).prop_map(Limits::new);
    let shifts = (1..3_u128, 0..3_u128).prop_map(|(second, third)| vec![0, second, third]);
    assert!(agree((limits, shifts).prop_map(|(limits, shifts)| Scoped(limits, shifts)), 100) > 50);
}

macro_rules! each_rule {
    ($($kind:ident),+) => {
        $(#[test]
        fn $kind() {
            let on_fast_path = agree(limit(stringify!($kind)).prop_map(|limit| Limits::new(vec![(limit, true)])), 60);
            let suits_fast_path = matches!(stringify!($kind), "quota" | "token_bucket" | "leaky_bucket");
            assert_eq!(on_fast_path > 50, suits_fast_path, "{on_fast_path}");
        })+

        #[test]
        fn several_at_once_in_any_mode() {
            let limit = prop_oneof![$(limit(stringify!($kind))),+];
            agree(vec((limit, any::<bool>()), 2..6).prop_map(Limits::new), 60);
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
