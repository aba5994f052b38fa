use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Interval, Time};

/// Statements as invoice items, where prices live here; or usage as meter events, where they live
/// in Stripe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StripeMode)]
pub enum StripeExport {
    InvoiceItems,
    MeterEvents,
}

/// The way that a tenant is exported, from each time on. A monthly period has only one, so that
/// nothing is sent both ways.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StripeExports(Vec<(Time, Option<StripeExport>)>);

impl StripeExports {
    pub fn latest(&self) -> Option<StripeExport> {
        self.at(Time::END)
    }

    pub fn at(&self, at: Time) -> Option<StripeExport> {
        self.0.iter().rfind(|(from, _)| *from <= at)?.1
    }

    /// Takes in the current period only if that has no way yet.
    pub fn change(&mut self, way: Option<StripeExport>, current: Interval) {
        let from = if self.at(current.start).is_some() { current.end } else { current.start };
        self.0.retain(|(since, _)| *since < from);
        if self.latest() != way {
            self.0.push((from, way));
        }
    }
}
