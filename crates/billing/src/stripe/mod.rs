//! The export to Stripe. Each invoice item or meter event is first a row of `stripe_exports`:
//! `queue` adds the rows, `sending` delivers them, and `exports` shows them to the operator.

mod exports;
mod queue;
mod sending;

pub use exports::{Export, ExportStatus, Filter, dismiss, list, retry};
pub use queue::queue_recent_usage;
pub(crate) use queue::{queue_statement, queue_usage};
pub use sending::StripeSender;
