//! The mark by which a Redis says whose it is, so that a wrong URL never counts in the wrong place.
//!
//! It is the region's name, or empty for the installation's first region, which may have no name. Each
//! heartbeat reads it, and writes it again if Redis has lost it.

use kontingent_domain::Name;

use crate::homes::describe;

#[derive(Default)]
pub(super) struct Mark {
    pub expected: Option<String>,
    pub may_write: bool,
    /// The last one that Redis had. So another region's Redis does not become ours by losing its data.
    pub found: Option<String>,
}

pub(super) fn of_region(region: &Option<Name>) -> String {
    region.as_deref().unwrap_or_default().into()
}

impl Mark {
    pub fn to_write(&self) -> Option<String> {
        self.expected.clone().filter(|own| self.may_write && self.agrees_with(own).is_ok())
    }

    /// Takes in what a heartbeat has read.
    pub fn see(&mut self, found: Option<String>) -> Result<(), String> {
        self.found = found.or(self.found.take());
        self.expected.as_ref().map_or(Ok(()), |own| self.agrees_with(own))
    }

    pub fn agrees_with(&self, expected: &str) -> Result<(), String> {
        let Some(found) = self.found.as_deref().filter(|found| *found != expected) else {
            return Ok(());
        };
        let [found, expected] = [found, expected].map(|mark| describe(mark.parse().ok().as_ref()));
        Err(format!(
            "it belongs to {found}, and not to {expected}; correct --region, --redis-url or --remote-redis"
        ))
    }
}
