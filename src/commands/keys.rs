use std::io::{Write, stdout};

use anyhow::Result;
use clap::Subcommand;
use kontingent_catalog::{self as catalog, Actor, keys};
use kontingent_domain::Text;

use crate::{settings::Settings, table};

#[derive(Subcommand)]
pub enum Keys {
    /// Make a key, and print its secret: the only time that it is shown
    Create {
        tenant: String,
        #[arg(long)]
        name: Option<Text>,
        /// Limits on this key alone, beside the tenant's: '{"daily": {"type": "quota", "max": 10, "period": "day"}}'
        #[arg(long, value_name = "JSON")]
        limits: Option<String>,
    },
    /// List a tenant's keys
    List {
        tenant: String,
        #[arg(long)]
        json: bool,
    },
    /// Stop a key from working, at every enforcer within a second
    Revoke {
        tenant: String,
        /// Its id, or a name that only one key has
        key: String,
    },
}

impl Keys {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let catalog = settings.catalog().await?;
        let (Self::Create { tenant, .. } | Self::List { tenant, .. } | Self::Revoke { tenant, .. }) =
            &self;
        let tenant = Actor::command_line().tenant(&catalog, tenant).await?;
        match self {
            Self::Create { name, limits, .. } => {
                let limits = limits.map(|limits| catalog::parse(limits.as_bytes())).transpose();
                let limits =
                    limits.map_err(|(_, invalid)| invalid.within("limits"))?.unwrap_or_default();
                let (key, secret) = keys::create(&catalog, &tenant, name, limits).await?;
                writeln!(stdout(), "{}", secret.reveal())?;
                eprintln!("Created {}. Its secret is not shown again.", key.id);
            }
            Self::List { json: true, .. } => {
                table::print_json(&keys::list(&catalog, &tenant).await?)?
            }
            Self::List { .. } => {
                table::print(
                    &["id", "name", "hint", "created_at", "revoked_at", "limits"],
                    &keys::list(&catalog, &tenant).await?,
                )?;
            }
            Self::Revoke { key, .. } => {
                writeln!(stdout(), "Revoked {}.", keys::revoke(&catalog, &tenant, &key).await?.id)?
            }
        }
        Ok(())
    }
}
