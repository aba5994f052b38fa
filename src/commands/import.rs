//! `kontingent import` and `kontingent keys import`: plans and keys from another system.

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use kontingent_catalog::{
    self as catalog, TenantScope,
    imports::{self, DefaultTenant, Imported, KeyFile, aws},
};
use kontingent_domain::Name;
use kontingent_identity::Actor;
use kontingent_store::Store;

use super::input_file::InputFile;

#[derive(Subcommand)]
pub enum Import {
    /// Print a catalog to review, and say what changes in meaning; nothing is applied
    AwsUsagePlans {
        /// What `aws apigateway get-usage-plans` prints
        file: PathBuf,
        /// A CSV of API keys with `UsagePlanIds`: each key gets a tenant on its plan
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
    },
}

impl Import {
    pub fn run(self) -> Result<()> {
        let Self::AwsUsagePlans { file, keys } = self;
        let input = InputFile::read(&file)?;
        let mut converted =
            aws::convert(input.parse()?).map_err(|invalid| input.locate_error(invalid))?;
        if let Some(keys) = keys {
            converted.add_tenants(read_keys(&keys)?).with_context(|| keys.display().to_string())?;
        }
        eprintln!("What changes in meaning:");
        converted.notes.iter().for_each(|note| eprintln!("- {note}"));
        Ok(write!(stdout(), "{}", catalog::to_yaml(&converted.catalog))?)
    }
}

#[derive(Args)]
pub struct ImportKeys {
    /// A CSV with the columns name and key, and any of tenant, description and enabled
    file: PathBuf,
    /// Whose the keys are whose row names no tenant
    #[arg(long)]
    tenant: Option<Name>,
    /// Such keys go to the tenants that `import aws-usage-plans --keys` has named after them
    #[arg(long, conflicts_with = "tenant")]
    tenant_per_key: bool,
}

impl ImportKeys {
    pub async fn run(self, store: &Store) -> Result<()> {
        let (file, actor) = (read_keys(&self.file)?, Actor::command_line());
        let default_tenant = match self.tenant {
            Some(name) => TenantScope::find(store, &actor, &name)
                .await?
                .name
                .clone()
                .map_or(DefaultTenant::None, DefaultTenant::Named),
            None if self.tenant_per_key => DefaultTenant::PerKey,
            None => DefaultTenant::None,
        };
        let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} keys")?;
        let bar = ProgressBar::new(file.len() as u64).with_style(style);
        let progress = |rows| {
            bar.inc(rows as u64);
            if bar.is_hidden() && rows > 0 && Some(bar.position()) < bar.length() {
                eprintln!("{} of {} keys", bar.position(), bar.length().unwrap_or_default());
            }
        };
        let imported = imports::import_keys(store, &actor, file, &default_tenant, progress).await;
        bar.finish_and_clear();
        let Imported { added, revoked, existing } =
            imported?.with_context(|| self.file.display().to_string())?;
        Ok(writeln!(
            stdout(),
            "Keys imported: {added}, of them revoked: {revoked}. There already: {existing}."
        )?)
    }
}

fn read_keys(path: &Path) -> Result<KeyFile> {
    KeyFile::read(&InputFile::read(path)?.bytes).with_context(|| path.display().to_string())
}
