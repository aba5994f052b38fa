use kontingent_domain::Duration;

/// How long a repeat is recognised, and an expired reservation can be corrected.
pub const DEDUPLICATION_WINDOW: Duration = Duration::days(35);
/// For how long usage can still arrive for a deleted tenant: a reservation's life, and then `DEDUPLICATION_WINDOW`.
pub const USAGE_AFTER_DELETION: Duration = Duration::days(70);
