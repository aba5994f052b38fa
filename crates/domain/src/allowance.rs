//! An allowance: the most that a period may use, where that depends on earlier usage. A balance of
//! credit is one, and so is a quota that lasts.
//!
//! Redis keeps it in a cell of its own, as a cache of a calculation on the ledger. Unlike a sum, it
//! can fall as well as rise, so a newer value replaces an older one.

use crate::{Currency, Lasting, Money, Time, spend::Scale};

#[derive(Debug)]
pub struct Allowance {
    pub of: AllowanceOf,
    /// Tells it from the other allowances on the same counter.
    pub id: i64,
    /// Usage from this time on does not change it.
    pub fixed_from: Time,
    /// Rises within the period whenever anything but usage changes it, which gives it a new cell.
    pub version: i64,
    /// Stands in while the ledger cannot be read.
    pub estimate: i64,
    /// How many credits or grants it has had. An alert that it is low is made again after each.
    pub top_ups: i64,
}

#[derive(Debug)]
pub enum AllowanceOf {
    Quota(Lasting),
    /// A month's spend, in ticks. `today` is the start of the day for which it is wanted.
    Credit {
        currency: Currency,
        scale: Scale,
        today: Time,
        alert_below: Option<Money>,
    },
}

impl Allowance {
    /// `changes` counts those to the catalog, and `midnights` those of the period that changed it.
    /// Enforcers learn of the two at different times, so each has its own place in the number.
    pub fn version(changes: i64, midnights: i64) -> i64 {
        changes * 64 + midnights
    }

    /// How far its current cell is from its first. That is less than any two periods' cells are apart.
    pub fn cell_offset(&self) -> i64 {
        1 + self.version % 800_000
    }
}
