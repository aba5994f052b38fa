//! The enforcer: it decides checks, from the catalog in memory and the counters in Redis.
//!
//! A check arrives by `http` or `grpc` and becomes a [`CheckRequest`]. `prepare` looks it up in the
//! `snapshot` of the catalog, and works out its `claims` on counters. `decide` sends those to the
//! counters, and turns their answer into a [`Decision`].
//!
//! The enforcer also takes usage that is reported later (`settling`, `events`, `outcomes`), which goes
//! through `report_queue` to `recording`. It says what a tenant has left (`quota`, `levels`, `explain`),
//! sends `alerts`, and has the worker's jobs that need the snapshot (`reconcile`).

mod alerts;
mod arrivals;
mod challenge;
mod claims;
pub mod datagrams;
mod decide;
mod decision;
mod enforcer;
mod events;
mod explain;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod grpc;
mod headers;
pub mod http;
mod jwt;
mod ledger_access;
mod levels;
mod metrics;
mod money;
mod near_limit;
mod outcomes;
mod prepare;
mod proof_of_work;
mod quantity;
mod quota;
mod read_only;
mod receipt;
mod reconcile;
mod recording;
mod refusals;
mod report_batches;
mod report_queue;
mod request;
mod reservation;
mod retries;
mod settling;
mod snapshot;
mod start;

pub use decision::{Decision, LimitState, Violation};
pub use enforcer::{Enforcer, Settings};
pub use explain::SoldOperation;
pub use jwt::{Identity, Unverified, looks_like_jwt};
pub use kontingent_counters::{Claim, ClaimResult, Part};
pub use levels::QuotaLevel;
pub use money::{BudgetState, CreditState};
pub use quota::{Quota, QuotaLimit};
pub use reconcile::{Mismatch, Reconciliation};
pub use request::{Caller, CheckRequest, Requested};
pub use snapshot::Offer;
