//! Who may do what.

use std::{fmt, str::FromStr};

use kontingent_domain::{Calendars, TenantId, listing};
use sqlx::types::Json;

use crate::{Catalog, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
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

    pub fn may(self, permission: Permission) -> bool {
        match permission {
            Permission::Check => matches!(self, Self::Gateway | Self::Backend),
            Permission::Vouch => self == Self::Backend,
            Permission::Read => !matches!(self, Self::Gateway | Self::Backend),
            Permission::ManageTenants => matches!(self, Self::Provisioner | Self::Admin),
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
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

/// Whoever acts, as the audit log names them.
#[derive(Clone, Debug)]
pub struct Actor {
    pub(crate) name: String,
    role: Role,
}

impl Actor {
    /// Whoever has the database's password can do everything anyway.
    pub fn command_line() -> Self {
        Self { name: "command line".into(), role: Role::Admin }
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.role.may(permission) { Ok(()) } else { Err(Error::Forbidden(self.role)) }
    }

    /// The only way to a tenant's data.
    pub async fn tenant(&self, catalog: &Catalog, name: &str) -> Result<TenantScope> {
        self.require(Permission::Read)?;
        let tenant = sqlx::query!(
            r#"select id as "id: TenantId", calendars as "calendars: Json<Calendars>"
               from tenants where name = $1"#,
            name
        )
        .fetch_optional(&catalog.postgres.pool)
        .await?
        .ok_or_else(|| Error::NotFound(format!("there is no tenant `{}`", name.escape_debug())))?;
        Ok(TenantScope { id: tenant.id, calendars: tenant.calendars.0, actor: self.clone() })
    }
}

/// Proof that an actor may see one tenant.
#[derive(Clone, Debug)]
pub struct TenantScope {
    id: TenantId,
    calendars: Calendars,
    pub(crate) actor: Actor,
}

impl TenantScope {
    pub fn id(&self) -> TenantId {
        self.id
    }

    pub fn calendars(&self) -> &Calendars {
        &self.calendars
    }
}
