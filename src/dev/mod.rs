//! Everything in one command, on private stores.

mod registry;

use std::{
    fs::{self, File},
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use kontingent_catalog::{
    self as catalog, Actor, ApplyOptions, Catalog, Role, Secret,
    keys::{self, NewKey},
    tokens::{self, NewToken},
};
use kontingent_servers::{Keep, Postgres, Redis, private_directory};
pub use registry::{Stores, running};
use serde::{Deserialize, Serialize};

use crate::{
    serve::Serve,
    settings::{Settings, stop_logging},
};

#[derive(Args)]
pub struct Dev {
    /// Where the stores keep their data [default: ~/.local/share/kontingent/dev]
    #[arg(long, env = "KONTINGENT_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    serve: Serve,
}

/// Kept beside the data, so that each start can print the same ones.
#[derive(Serialize, Deserialize)]
struct Credentials {
    secret: String,
    admin: String,
    backend: String,
    gateway: String,
    key: String,
}

impl Dev {
    pub async fn run(self, settings: Settings) -> Result<()> {
        let data = std::path::absolute(
            self.data.map_or_else(|| registry::home().map(|home| home.join("dev")), Ok)?,
        )?;
        private_directory(&data)?;
        let lock = File::create(data.join("lock"))
            .with_context(|| format!("cannot write to {}", data.display()))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("another `kontingent dev` is using {}", data.display()))?;
        let postgres = Postgres::start(&data.join("postgres"), Keep::Durably)?;
        let redis = Redis::start(&data.join("redis"), Keep::Durably)?;

        let mut stores = Stores {
            database_url: postgres.url("postgres"),
            redis_url: redis.url(),
            secret: String::new(),
        };
        let settings = settings.with(stores.clone());
        self.serve.migrate.run(&settings).await?;
        let credentials =
            credentials(&data.join("credentials.json"), &settings.catalog().await?).await?;
        stores.secret.clone_from(&credentials.secret);
        let running = self.serve.start(&settings.with(stores.clone())).await?;
        let _entry = registry::enter(&stores)
            .inspect_err(|error| tracing::warn!(%error, "other commands will not find this `dev`"));

        let Credentials { admin, backend, gateway, key, .. } = credentials;
        let mut welcome = format!(
            "{}data      {}\n\nadmin token    {admin}\nbackend token  {backend}\ngateway token  {gateway}\nacme's key     {key}\n",
            running.addresses(),
            data.display(),
        );
        if let Some(address) = running.enforcer_addr {
            welcome += &format!(
                "\nThe demo tenant acme may make five requests a minute. Ask as a gateway would; the sixth gets a 429:\n\n\
                 curl -i http://{address}/v1/forward-auth -H 'Kontingent-Token: {gateway}' -H 'X-Api-Key: {key}' \
                 -H 'X-Forwarded-Method: GET' -H 'X-Forwarded-Uri: /v1/search'\n\n\
                 Then see what is billed: kontingent usage acme\n"
            );
        }
        write!(stdout(), "{welcome}")?;
        running.until_stopped().await.inspect(|()| stop_logging())
    }
}

/// The first start also applies the demo catalog. Later ones leave the catalog as it has become.
async fn credentials(file: &Path, catalog: &Catalog) -> Result<Credentials> {
    if file.exists() {
        return serde_json::from_slice(&fs::read(file)?)
            .with_context(|| format!("cannot read {}", file.display()));
    }
    let actor = Actor::command_line();
    let demo = catalog::parse(include_bytes!("demo.yaml")).map_err(|(_, invalid)| invalid)?;
    catalog::apply(catalog, &actor, demo, ApplyOptions::default()).await?;
    let name = || "demo".parse().ok();
    let token = async |role| {
        let token = tokens::add(catalog, &actor, NewToken { role, name: name(), expires_at: None });
        anyhow::Ok(token.await?.secret.unwrap_or_default())
    };
    let key = NewKey { name: name(), ..NewKey::default() };
    let key = keys::add(catalog, &actor.tenant(catalog, "acme").await?, key).await?;
    let credentials = Credentials {
        secret: Secret::generate("").reveal().into(),
        admin: token(Role::Admin).await?,
        backend: token(Role::Backend).await?,
        gateway: token(Role::Gateway).await?,
        key: key.secret.unwrap_or_default(),
    };
    registry::write_private(file, &credentials)?;
    Ok(credentials)
}
