//! The roles, and what each may do.
//!
//! To add a role:
//!
//! 1. Here, add it to `Role`, `Role::ALL` and `Role::name`, and list its permissions in `Role::may`.
//!    No handler changes, since each asks for a `Permission`.
//! 2. Add its name to the Postgres enum in a new migration (`alter type role add value '…'`), and
//!    run `scripts/queries`.
//! 3. Add it where roles are listed for people: the console's `members.html` and `tokens.html`, the
//!    help of the `members` and `tokens` commands, the messages in `members/manage.rs` and
//!    `crates/control/src/sso/person.rs`, `TAGS` in `api/src/description/mod.rs`, and
//!    `docs/reference/access.md`.
//! 4. Add it to the role grids in `tests/kontingent/admin/roles.rs` and `pages/access.rs`. Renew the
//!    snapshots and the API description, as CONTRIBUTING.md says.
//! 5. The first release described the roles as a closed list, so a client that was generated from
//!    it cannot read a member or a token with a new one. `tests/kontingent/releases/description.rs`
//!    reports that. Allow it there, and warn of it in the upgrade steps of
//!    `docs/guides/production.md`.
//!
//! A new permission also needs its type in `kontingent_http::may`.

use std::{fmt, str::FromStr};

use kontingent_domain::listing;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "role", rename_all = "snake_case")]
pub enum Role {
    Gateway,
    Backend,
    Viewer,
    Provisioner,
    Billing,
    Admin,
}

/// What a handler or a function requires. Code asks for a permission, and not for a role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Send a check for a caller who presents a credential.
    Check,
    /// Without a tenant's credential: check by its name, end reservations, report usage.
    ActForTenant,
    /// Read through the admin API and the console. A member's role must have this.
    Read,
    ManageTenants,
    ManageKeys,
    ManageCaps,
    /// Give grants, adjustments, credit and discounts, and resolve stuck exports to Stripe.
    Bill,
    /// Change the rest, such as plans, members, tokens and webhooks.
    Administer,
}

impl Role {
    const ALL: [Self; 6] =
        [Self::Gateway, Self::Backend, Self::Viewer, Self::Provisioner, Self::Billing, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Backend => "backend",
            Self::Viewer => "viewer",
            Self::Provisioner => "provisioner",
            Self::Billing => "billing",
            Self::Admin => "admin",
        }
    }

    pub fn may(self, permission: Permission) -> bool {
        use Permission::*;
        match self {
            Self::Gateway => matches!(permission, Check),
            Self::Backend => matches!(permission, Check | ActForTenant),
            Self::Viewer => matches!(permission, Read),
            Self::Provisioner => {
                matches!(permission, Read | ManageTenants | ManageKeys | ManageCaps)
            }
            Self::Billing => matches!(permission, Read | Bill),
            Self::Admin => matches!(
                permission,
                Read | ManageTenants | ManageKeys | ManageCaps | Bill | Administer
            ),
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = Self::ALL.into_iter().find(|role| role.name() == text);
        role.ok_or_else(|| format!("the roles are {}", listing(Self::ALL.map(Self::name))))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What its visitor may do, besides reading.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = NewPortalSession, example = json!({"manage_keys": true}))]
pub struct PortalRights {
    /// Create, rotate and revoke keys.
    pub manage_keys: bool,
    pub manage_caps: bool,
}

impl Default for PortalRights {
    fn default() -> Self {
        Self { manage_keys: false, manage_caps: true }
    }
}
