//! The numbers that the clients, the catalog and the judge must agree on.

/// Each tenant gets this many pieces of work, which ask for somewhat more than its quota.
pub const WORK_PER_TENANT: u64 = 600;
pub const QUOTA: i64 = 1000;
pub const USER_QUOTA: i64 = 80;
/// How long a reservation lasts before it expires.
pub const RESERVE_MS: u64 = 2000;
/// Each tenant has this many users who share a quota among many pieces of work.
pub const REGULAR_USERS: u64 = 3;
/// In a prepaid tenant, each of those has a project of the same name, with this budget.
pub const PROJECT_BUDGET: i64 = 60;

/// What holds a tenant to `QUOTA`. A unit costs 1 JPY, so all three admit the same.
pub fn plan_of(tenant: u64) -> &'static str {
    match tenant % 10 {
        0..4 => "quota",
        4..7 => "budget",
        _ => "prepaid",
    }
}

/// Matches the names of the tenants whose plan is `prepaid`.
pub const PREPAID_TENANTS: &str = "[789]$";

pub fn project_of(tenant: u64, user: &str) -> Option<&str> {
    (plan_of(tenant) == "prepaid" && user.starts_with("regular")).then_some(user)
}
