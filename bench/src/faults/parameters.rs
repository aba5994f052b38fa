//! The numbers that the clients, the catalog and the judge must agree on.

/// Each tenant gets this many pieces of work, which ask for somewhat more than its quota.
pub const WORK_PER_TENANT: u64 = 600;
pub const QUOTA: i64 = 1000;
pub const USER_QUOTA: i64 = 80;
/// How long a reservation lasts before it expires.
pub const RESERVE_MS: u64 = 2000;
