//! The record of all usage, in Postgres. Quota counters are a cache of it, and statements are made
//! from it.
//!
//! Usage arrives in two ways. Admitted checks are posted in [`segments`], about a second after they
//! were answered. Events, refunds and settlements are [`reports`], and are written before they
//! are answered. Both ways add to the lines of the table `usage`, which [`totals`] adds up for quota
//! counters, and [`report`] for people.

pub mod alerts;
pub mod arrivals;
pub mod download;
mod entry;
mod erasure;
pub mod export;
pub mod feed;
mod idempotency;
mod lines;
pub mod refusals;
pub mod report;
mod reported_totals;
pub mod reports;
mod reservations;
mod retention;
pub mod rollup;
mod segment_contents;
pub mod segments;
pub mod totals;
mod transaction;
mod usage_events;

pub use entry::{Account, Entry, Item, KeyedCheck, ReservationAttempt, ReservationEnd, Usage};
pub use erasure::{erase_late_arrivals, erase_tenant};
pub use lines::Source;
pub use reservations::{any_unfreed, is_void, mark_freed};
pub use retention::{DEDUPLICATION_WINDOW, USAGE_AFTER_DELETION, delete_expired_records};
pub use segment_contents::SegmentContents;
pub use transaction::begin;
