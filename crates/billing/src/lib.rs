//! From usage to money: statements, credit, adjustments and the export to Stripe. The arithmetic
//! itself is in `kontingent_domain::bill`; this crate reads its inputs and stores its results.

pub mod adjustments;
pub mod credits;
mod daily_usage;
pub mod export;
pub mod grants;
pub mod impact;
pub mod overview;
pub mod repricing;
pub mod statements;
pub mod stripe;
