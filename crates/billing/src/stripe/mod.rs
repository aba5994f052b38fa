//! The export to Stripe. Each invoice, invoice item or meter event is first a row of
//! `stripe_exports`. The `queue` files add the rows, `sending` delivers them, and `exports` shows them
//! to the operator.

mod attempt;
mod client;
mod dropped_events;
mod exports;
mod inspect;
mod invoices;
mod meters;
mod queue;
mod queue_statement;
mod queue_usage;
mod sending;

pub use client::{Stripe, StripeSettings};
pub use exports::{Export, ExportStatus, Filter, dismiss, list, retry};
pub use inspect::Finding;
pub(crate) use queue_statement::queue_statement;
pub use queue_usage::queue_recent_usage;
pub(crate) use queue_usage::queue_usage;
