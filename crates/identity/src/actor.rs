//! Who may do what.

use std::{fmt, ops::Deref, str::FromStr};

use kontingent_domain::{Name, Versions, listing, quote};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use crate::{Catalog, Edit, Error, Result, SecretHash, plans, portal::Rights, tenants::Record};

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
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

/// Whoever acts, as the audit log names them.
#[derive(Clone, Debug)]
pub struct Actor {
    pub(crate) name: String,
    role: Role,
    member_id: Option<String>,
    pub(crate) session: Option<SecretHash>,
    /// For a tenant in its portal: in place of the role.
    visitor: Option<Rights>,
}

impl Actor {
    /// Whoever has the database's password can do everything anyway.
    pub fn command_line() -> Self {
        Self::new("command line".into(), Role::Admin)
    }

    fn new(name: String, role: Role) -> Self {
        Self { name, role, member_id: None, session: None, visitor: None }
    }

    pub(crate) fn member(id: &str, email: &str, role: Role) -> Self {
        Self { member_id: Some(id.into()), ..Self::new(format!("member {email}"), role) }
    }

    /// Whose token or session this is. It asks Postgres, so that a revocation holds at once.
    pub async fn authenticate(catalog: &Catalog, secret: &[u8]) -> Result<Self> {
        let hash = SecretHash::of(secret);
        let found = sqlx::query!(
            r#"select id as "id!", name, role as "role!", false as "is_member!" from tokens
               where secret_hash = $1 and revoked_at is null and (expires_at is null or expires_at > $2)
               union all
               select id, email, role, true from sessions join members on id = member_id
               where secret_hash = $1 and expires_at > $2"#,
            &hash.0,
            catalog.clock.now(),
        );
        let found =
            found.fetch_optional(&catalog.postgres.pool).await?.ok_or(Error::UnknownToken)?;
        Ok(match found.name {
            Some(email) if found.is_member => {
                Self { session: Some(hash), ..Self::member(&found.id, &email, found.role) }
            }
            name => {
                let name = format!(
                    "token {}{}",
                    found.id,
                    name.map(|name| format!(" ({name})")).unwrap_or_default()
                );
                Self::new(name, found.role)
            }
        })
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn member_id(&self) -> Option<&str> {
        self.member_id.as_deref()
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        match (self.visitor, permission) {
            (None, _) if self.role.may(permission) => Ok(()),
            (None, _) => Err(Error::Forbidden(self.role)),
            (Some(Rights { manage_keys: true, .. }), Permission::ManageKeys)
            | (Some(Rights { manage_caps: true, .. }), Permission::ManageCaps) => Ok(()),
            (Some(_), _) => Err(Error::NotByThisLink),
        }
    }

    /// The only way to a tenant's data. `name` may also be its id.
    pub async fn tenant(&self, catalog: &Catalog, name: &str) -> Result<TenantScope> {
        self.require(Permission::Read)?;
        let unknown = || Error::NotFound(format!("there is no tenant {}", quote(name)));
        let name: Name = name.parse().map_err(|_| unknown())?;
        let record = sqlx::query_scalar!(
            r#"select record as "record!: Json<Record>" from tenant_records where id = coalesce(
                   (select id from tenants where public_id = $1 and name is not null), (select id from tenants where name = $1)
               )"#,
            &*name
        );
        let record = record.fetch_optional(&catalog.postgres.pool).await?.ok_or_else(unknown)?.0;
        Ok(TenantScope { record, actor: self.clone() })
    }
}

/// Proof that an actor may see one tenant, and that tenant as it was then.
#[derive(Clone, Debug)]
pub struct TenantScope {
    record: Record,
    actor: Actor,
}

impl Deref for TenantScope {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl TenantScope {
    pub(crate) fn of_visitor(record: Record, rights: Rights) -> Self {
        Self {
            record,
            actor: Actor { visitor: Some(rights), ..Actor::new("portal".into(), Role::Viewer) },
        }
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// The plan versions that it was, is or will be on.
    pub async fn versions(&self, catalog: &Catalog) -> sqlx::Result<Versions> {
        plans::versions_of(&catalog.postgres.pool, [&self.record]).await
    }

    /// Begins a change, unless the tenant has been deleted meanwhile.
    pub async fn edit(&self, catalog: &Catalog, needs: Permission) -> Result<Edit> {
        let mut edit = Edit::begin(catalog, &self.actor, needs).await?;
        let name = sqlx::query_scalar!("select name from tenants where id = $1", self.id.0);
        name.fetch_one(&mut *edit.tx)
            .await?
            .ok_or_else(|| Error::NotFound("the tenant has been deleted".into()))?;
        Ok(edit)
    }
}
