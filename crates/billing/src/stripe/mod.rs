mod exports;
mod queue;
mod sending;

pub use exports::{Export, ExportStatus, Filter, dismiss, list, retry};
pub use queue::queue_recent_usage;
pub(crate) use queue::{queue_statement, queue_usage};
pub use sending::Stripe;
