//! The pages about one tenant that console and portal share.

pub mod caps;
pub mod keys;
pub mod quotas;
pub mod statements;
pub mod usage;
