//! The record of all usage, in Postgres. Quota counters are a cache of it, and statements are made
//! from it.

pub mod alerts;
mod contents;
pub mod download;
mod entry;
mod erasure;
pub mod export;
mod keyed;
mod lines;
pub mod refusals;
pub mod report;
pub mod reported;
mod reported_totals;
mod reservations;
mod retention;
pub mod rollup;
pub mod segments;
pub mod totals;
mod transaction;

pub use contents::SegmentContents;
pub use entry::{Account, Attempt, Entry, Item, KeyedCheck, ReservationEnd, Usage};
pub use erasure::{erase_late_arrivals, erase_tenant};
pub use lines::Source;
pub use reservations::{any_unfreed, is_void, mark_freed};
pub use retention::{DEDUPLICATION_WINDOW, USAGE_AFTER_DELETION};
pub use transaction::{LOCKS, begin};
