//! What the tenant owes for one fee, charge or minimum, before earlier statements are subtracted.

use super::{Line, LineKey};
use crate::Currency;

#[derive(Clone, Debug)]
pub(super) struct Due {
    /// The same at every cutoff, so that it can be matched with what was billed before.
    pub key: LineKey,
    pub currency: Currency,
    pub line: Line,
}
