//! Who is making a request: a token, a member, a tenant in its portal, or the command line.

use kontingent_store::{Edit, Error, Result, SecretHash, Store};

use crate::{Permission, PortalRights, Role};

#[derive(Clone, Debug)]
pub struct Actor {
    /// As the audit log shows it.
    name: String,
    role: Role,
    member_id: Option<String>,
    pub(crate) session: Option<SecretHash>,
    /// Set for a tenant in its portal. These rights then decide, and not the role.
    portal_rights: Option<PortalRights>,
}

impl Actor {
    /// An admin, since whoever has the database's password can do everything anyway.
    pub fn command_line() -> Self {
        Self::new("command line".into(), Role::Admin)
    }

    /// A tenant in its portal. It may read, and do what its link allows.
    pub fn portal_visitor(rights: PortalRights) -> Self {
        Self { portal_rights: Some(rights), ..Self::new("portal".into(), Role::Viewer) }
    }

    fn new(name: String, role: Role) -> Self {
        Self { name, role, member_id: None, session: None, portal_rights: None }
    }

    pub(crate) fn member(id: &str, email: &str, role: Role) -> Self {
        Self { member_id: Some(id.into()), ..Self::new(Self::name_of_member(email), role) }
    }

    /// As the audit log, and a token's or a portal link's `created_by`, have it.
    pub fn name_of_member(email: &str) -> String {
        format!("member {email}")
    }

    pub fn name_of_token(id: &str, name: Option<&str>) -> String {
        format!("token {id}{}", name.map(|name| format!(" ({name})")).unwrap_or_default())
    }

    /// Finds the token or session that has this secret. Nothing is cached, so that a revocation
    /// takes effect at once.
    pub async fn authenticate(store: &Store, secret: &[u8]) -> Result<Self> {
        let hash = SecretHash::of(secret);
        let found = sqlx::query!(
            r#"select id as "id!", name, role as "role!", false as "is_member!" from tokens
               where secret_hash = $1 and revoked_at is null and (expires_at is null or expires_at > $2)
               union all
               select id, email, role, true from sessions join members on id = member_id
               where secret_hash = $1 and expires_at > $2"#,
            &hash.0,
            store.clock.now(),
        );
        let found = found.fetch_optional(&store.postgres.pool).await?.ok_or(Error::UnknownToken)?;
        Ok(match found.name {
            Some(email) if found.is_member => {
                Self { session: Some(hash), ..Self::member(&found.id, &email, found.role) }
            }
            name => Self::new(Self::name_of_token(&found.id, name.as_deref()), found.role),
        })
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn member_id(&self) -> Option<&str> {
        self.member_id.as_deref()
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        match (self.portal_rights, permission) {
            (None, _) if self.role.may(permission) => Ok(()),
            (None, _) => Err(self.forbidden()),
            (Some(PortalRights { manage_keys: true, .. }), Permission::ManageKeys)
            | (Some(PortalRights { manage_caps: true, .. }), Permission::ManageCaps) => Ok(()),
            (Some(_), _) => Err(Error::ForbiddenInPortal),
        }
    }

    /// Begins a change that the audit log attributes to this actor.
    pub async fn edit(&self, store: &Store, needs: Permission) -> Result<Edit> {
        self.require(needs)?;
        Edit::begin(store, &self.name).await
    }

    /// The error for something that the actor's role does not allow.
    pub fn forbidden(&self) -> Error {
        Error::Forbidden { role: self.role.name() }
    }
}
