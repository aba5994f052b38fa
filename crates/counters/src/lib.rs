//! The counters in Redis, and everything else that touches Redis.
//!
//! A [`Check`] has one [`Claim`] on each counter that it touches. [`Counters::decide`] answers it
//! with a [`CheckResult`]: a [`Verdict`], and one [`ClaimResult`] for each claim.
//!
//! | Job | Start at | Then |
//! |---|---|---|
//! | finding a tenant's region | `counters` | `homes`, `start`, `region_counters` |
//! | deciding a check | `decide` | `batching`, `queue`, `merging`, `call`, `reply`, `results`, `lua/decide.lua` |
//! | budgets and credit | [`Part`] | `spend_call`, `lua/spend.lua` |
//! | deciding without Redis | `outage` | `fallback` |
//! | `service` guards | `lease` | `leased_tokens` |
//! | from admissions to the ledger | `unposted` | `posting`, `recovery` |
//! | from the ledger to the counters | `loading` | `load_queue`, `ledger_totals`, `raise`, `lua/raise.lua` |
//! | open reservations | `holds` | |
//! | correcting and clearing rate limits | `correct` | `lua/correct.lua`, `lua/clear.lua` |
//! | `kontingent doctor` | `inspect` | `round_trip` |
//! | Redis itself | `connections` | `redis_keys`, `scripts`, `script_layout` |

mod batching;
mod call;
mod check;
mod claims;
mod connections;
mod correct;
mod counters;
mod decide;
mod error;
mod fallback;
mod holds;
mod homes;
mod inspect;
mod lease;
mod leased_tokens;
mod ledger_totals;
mod load_queue;
mod loading;
mod merging;
mod msgpack;
mod outage;
mod posting;
mod queue;
mod raise;
mod recovery;
mod redis_keys;
mod region_counters;
mod reply;
mod results;
mod round_trip;
mod script_layout;
mod scripts;
mod spend_call;
mod start;
mod turns;
#[cfg(test)]
mod twin_tests;
mod unposted;

pub use check::{
    Check, CheckResult, Claim, ClaimResult, Enforcement, FirstCheck, HeldSpend, Hold,
    IdempotencyKey, Part, QuotaCounter, Verdict,
};
pub use claims::Claims;
pub use connections::{RedisError, RedisSettings, Unreachable};
pub use correct::Correction;
pub use counters::Counters;
pub use error::Error;
pub use homes::RegionId;
pub use inspect::{RedisServer, inspect};
pub use raise::{CounterState, POSTING_DELAY};
#[cfg(fuzzing)]
pub use recovery::read_copy;
pub use region_counters::RegionCounters;
pub use start::{RegionSettings, StartError, UnknownRegions};
