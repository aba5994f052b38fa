//! What a counter makes of the ledger's lines.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use kontingent_domain::{Allowance, AllowanceOf, Lasting, spend::Meter};

#[derive(Clone, Debug)]
pub enum Measure {
    /// The sum of one of their counts.
    Count,
    /// Their weighted sum.
    Meter(Arc<Meter>),
    /// What the usage so far has left for a period.
    Allowance(Arc<Allowance>),
}

impl Measure {
    pub fn allowance(&self) -> Option<&Allowance> {
        if let Self::Allowance(allowance) = self { Some(allowance) } else { None }
    }

    pub(super) fn lasting(&self) -> Option<&Lasting> {
        if let AllowanceOf::Quota(lasting) = &self.allowance()?.of { Some(lasting) } else { None }
    }

    pub(super) fn version(&self) -> Option<i64> {
        match self {
            Self::Count => None,
            Self::Meter(meter) => Some(meter.version),
            Self::Allowance(allowance) => Some(allowance.version),
        }
    }
}

impl PartialEq for Measure {
    fn eq(&self, other: &Self) -> bool {
        self.version() == other.version()
    }
}

impl Eq for Measure {}

impl Hash for Measure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.version().hash(state);
    }
}
