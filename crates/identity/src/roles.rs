//! The roles, and what each may do.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Ask about a caller who presents a credential.
    Check,
    /// Speak for a tenant: check by its name, end reservations, report usage.
    Vouch,
    Read,
    ManageTenants,
    ManageKeys,
    ManageCaps,
    /// Make grants and adjustments.
    Bill,
    Administer,
}

impl Role {
    const NAMES: [(Self, &str); 6] = [
        (Self::Gateway, "gateway"),
        (Self::Backend, "backend"),
        (Self::Viewer, "viewer"),
        (Self::Provisioner, "provisioner"),
        (Self::Billing, "billing"),
        (Self::Admin, "admin"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn may(self, permission: Permission) -> bool {
        match permission {
            Permission::Check => matches!(self, Self::Gateway | Self::Backend),
            Permission::Vouch => self == Self::Backend,
            Permission::Read => !matches!(self, Self::Gateway | Self::Backend),
            Permission::ManageTenants | Permission::ManageKeys | Permission::ManageCaps => {
                matches!(self, Self::Provisioner | Self::Admin)
            }
            Permission::Bill => matches!(self, Self::Billing | Self::Admin),
            Permission::Administer => self == Self::Admin,
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = Self::NAMES.into_iter().find(|(_, name)| *name == text).map(|(role, _)| role);
        role.ok_or_else(|| format!("the roles are {}", listing(Self::NAMES.map(|(_, name)| name))))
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
