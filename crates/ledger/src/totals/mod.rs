//! Ledger totals: the usage that the ledger has for a quota counter. The counters in Redis are a
//! cache of these queries.

mod activity;
mod filter;
mod groups;
mod measure;
mod read;
mod scopes;
mod sum;
mod total;

pub use activity::{active_scopes, active_tenants};
pub use filter::{FilterIndex, UsageFilter};
pub use measure::Measure;
pub use read::{Unposted, read};
pub use scopes::{Scope, SplitQuota, by_scope};
pub(crate) use sum::sum_lines;
pub use total::{LedgerTotal, LedgerTotals};
