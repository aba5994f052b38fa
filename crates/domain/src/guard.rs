//! Guards, and which kinds of limit can be one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Limit, Operations, Per, Rule};

/// A limit outside any plan: on checks without a valid credential, or on the whole service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
#[schema(as = GuardDefinition)]
pub struct Guard(pub Limit);

impl Guard {
    /// Whether it counts all checks together, and not those of each caller.
    pub fn is_for_service(&self) -> bool {
        self.0.per.contains(&Per::Service)
    }

    pub fn check(&self, operations: &Operations) -> Result<(), Invalid> {
        let Limit { per, rule, .. } = &self.0;
        let by_caller = per.iter().all(|per| matches!(per, Per::Ip | Per::User));
        if per.is_empty() || !(by_caller || self.is_for_service() && per.len() == 1) {
            return Err(Invalid::at(
                "per",
                "a guard is per `ip`, `user`, `[user, ip]` or `service`",
            )
            .in_a_form(
                "tick the address, the login name or both; or else only the whole service",
            ));
        }
        if self.0.settles {
            return Err(Invalid::at("settles", "a guard has no tenant, and so no reservations"));
        }
        let reason = match rule {
            Rule::Quota(_) => "a guard has no tenant, and so no calendar; use a fixed_window",
            Rule::Budget(_) => "a guard has no tenant, and so no prices",
            Rule::Concurrency(_) => "a guard has no tenant, and so no reservations to count",
            Rule::Backoff(_) | Rule::LeakyBucket(_) if self.is_for_service() => {
                let reason = "a `service` guard is leased in batches, which takes a token_bucket or a window";
                return Err(Invalid::at("type", reason)
                    .in_a_form("a guard on the whole service must be a token bucket or a window"));
            }
            _ => return self.0.check_operations(operations),
        };
        Err(Invalid::at("type", reason))
    }
}
