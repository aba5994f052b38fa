use std::{
    fs::File,
    io::{Read, Write, stdout},
    path::PathBuf,
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::Args;
use kontingent_catalog::{self as catalog, Actor, ApplyOptions, MAX_FILE_BYTES};
use kontingent_domain::Invalid;

use crate::settings::Settings;

#[derive(Args)]
pub struct Apply {
    /// YAML or JSON
    file: PathBuf,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Move tenants to the latest version of each plan that the file names or changes
    #[arg(long)]
    migrate: bool,
}

impl Apply {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let text = self.read().with_context(|| format!("cannot read {}", self.file.display()))?;
        let file = catalog::parse(&text).map_err(|(line, invalid)| self.fault(line, invalid))?;
        let options = ApplyOptions { dry_run: self.dry_run, migrate: self.migrate };
        let changes =
            match catalog::apply(&settings.catalog().await?, &Actor::command_line(), file, options)
                .await
            {
                Err(catalog::Error::Invalid(invalid)) => {
                    return Err(self.fault(catalog::locate(&text, &invalid.path), invalid));
                }
                result => result?,
            };
        changes.iter().try_for_each(|change| writeln!(stdout(), "{change}"))?;
        if changes.is_empty() {
            writeln!(stdout(), "Nothing to change.")?;
        } else if self.dry_run {
            eprintln!("This was a dry run: nothing has changed.");
        }
        Ok(())
    }

    fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(&self.file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_FILE_BYTES,
            "it is over {} MiB; split it",
            MAX_FILE_BYTES >> 20
        );
        Ok(bytes)
    }

    fn fault(&self, line: Option<u64>, invalid: Invalid) -> Error {
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        anyhow!("{}{line}: {invalid}", self.file.display())
    }
}
