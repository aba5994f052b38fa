//! The record of all usage, in Postgres. Quota counters are a cache of it, and statements are made
//! from it.

pub mod alerts;
pub mod download;
mod entry;
mod erasure;
pub mod export;
mod idempotency;
mod lines;
pub mod refusals;
pub mod report;
mod reported_totals;
mod reservations;
mod retention;
pub mod rollup;
mod segment_contents;
pub mod segments;
pub mod totals;
mod transaction;
pub mod usage_events;

pub use entry::{Account, Attempt, Entry, Item, KeyedCheck, ReservationEnd, Usage};
pub use erasure::{erase_late_arrivals, erase_tenant};
pub use lines::Source;
pub use reservations::{any_unfreed, is_void, mark_freed};
pub use retention::{DEDUPLICATION_WINDOW, USAGE_AFTER_DELETION};
pub use segment_contents::SegmentContents;
pub use transaction::{LOCKS, begin};
