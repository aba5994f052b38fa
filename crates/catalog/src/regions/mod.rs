//! Regions: the places that have a Redis of their own. Processes add those that they are given.

mod manage;
mod stored;

pub use manage::{Leaving, Left, Region, add, delete, leave, list};
pub use stored::Regions;
