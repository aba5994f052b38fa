mod filter;
mod read;
mod sum;

pub use filter::{Filter, FilterIndex};
pub use read::{LedgerTotal, LedgerTotals, Unposted, active, read, users};
pub(crate) use sum::sum;
