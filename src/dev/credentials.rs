//! The secret, admin and tokens that `dev` creates at its first start, and prints at every start.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use kontingent_catalog::{
    TenantScope,
    keys::{self, NewKey},
};
use kontingent_identity::{
    Actor, Role,
    members::{self, Acceptance, NewMember, Password},
    tokens::{self, NewToken},
};
use kontingent_store::{Secret, Store};
use serde::{Deserialize, Serialize};

const EMAIL: &str = "admin@example.com";

#[derive(Serialize, Deserialize)]
pub struct Credentials {
    pub secret: String,
    password: String,
    admin: String,
    backend: String,
    gateway: String,
    /// The key of the demo's tenant `acme`. `None` without the demo.
    pub key: Option<String>,
}

impl Credentials {
    /// Only the first start creates the credentials and the demo. Later ones leave the catalog
    /// alone.
    pub async fn load_or_create(file: &Path, store: &Store, with_demo: bool) -> Result<Self> {
        if file.exists() {
            return serde_json::from_slice(&fs::read(file)?)
                .with_context(|| format!("cannot read {}", file.display()));
        }
        let (actor, name, mut key) = (Actor::command_line(), || "dev".parse().ok(), None);
        if with_demo {
            eprintln!("Generating the demo's tenants and their history");
            let start_again = || {
                format!(
                    "cannot make the demo; remove {} to start again",
                    file.with_file_name("").display()
                )
            };
            super::demo::fill(store).await.with_context(start_again)?;
            let new = NewKey { name: name(), ..NewKey::default() };
            key = keys::create_always(store, &TenantScope::find(store, &actor, "acme").await?, new)
                .await?
                .secret;
        }
        let token = async |role| {
            let token = tokens::create_always(
                store,
                &actor,
                NewToken { role, name: name(), expires_at: None },
            );
            anyhow::Ok(token.await?.secret.unwrap_or_default())
        };
        let admin = NewMember {
            email: EMAIL.parse().map_err(anyhow::Error::msg)?,
            role: Role::Admin,
            name: None,
        };
        let invitation =
            members::invite(store, &actor, admin).await?.value.invitation.unwrap_or_default();
        let password = Secret::generate("").reveal()[..16].to_owned();
        members::accept_invitation(
            store,
            Acceptance { invitation, password: Password(password.clone()) },
        )
        .await?;
        let credentials = Self {
            secret: Secret::generate("").reveal().into(),
            password,
            admin: token(Role::Admin).await?,
            backend: token(Role::Backend).await?,
            gateway: token(Role::Gateway).await?,
            key,
        };
        crate::dev_registry::write_private(file, &credentials)?;
        Ok(credentials)
    }

    pub fn welcome(&self, enforcer: Option<&str>) -> String {
        let Self { password, admin, backend, gateway, key, .. } = self;
        let welcome = format!(
            "The console is at the control address.\n\nemail          {EMAIL}\npassword       {password}\n\
             admin token    {admin}\nbackend token  {backend}\ngateway token  {gateway}\n"
        );
        let Some((enforcer, key)) = enforcer.zip(key.as_ref()) else { return welcome };
        format!(
            "{welcome}acme's key     {key}\n\n\
             The demo tenant acme may make five requests a minute. Ask as a gateway would; the sixth gets a 429:\n\n\
             curl -i {enforcer}/v1/forward-auth -H 'Kontingent-Token: {gateway}' -H 'X-Api-Key: {key}' \
             -H 'X-Forwarded-Method: GET' -H 'X-Forwarded-Uri: /v1/search'\n\n\
             Then see what is billed: kontingent usage acme\n"
        )
    }
}
