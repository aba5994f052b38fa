//! The pages about one tenant that console and portal share.

pub mod caps;
pub mod keys;
mod outlook;
pub mod quotas;
pub mod statement;
pub mod statements;
pub mod usage;
mod workings;
