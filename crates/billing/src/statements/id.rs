//! A statement's id: `stm_<tenant>_<hash>`.

use kontingent_domain::{Interval, bill::Cutoff, digest};

/// The id of a period's statement depends only on the period's start. It therefore stays the same
/// from open to final, even if the period closes early. `tenant` is the tenant's public id, and
/// `index` tells apart the other statements of one cutoff.
pub(super) fn statement_id(tenant: &str, period: Interval, cutoff: Cutoff, index: usize) -> String {
    let name = match period.start < cutoff.at {
        true => format!("{tenant} {}", period.start),
        false => format!("{tenant} {} {:?} {index}", cutoff.at, cutoff.subscription.map(|id| id.0)),
    };
    format!("stm_{}_{:012x}", tenant.trim_start_matches("ten_"), digest([name.as_bytes()]) >> 80)
}

/// The public id of the tenant that a statement's id names. An open statement is not stored, so
/// this is the only way to find it.
pub(super) fn tenant_public_id(statement_id: &str) -> String {
    format!("ten_{}", statement_id.split('_').nth(1).unwrap_or_default())
}
