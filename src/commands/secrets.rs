use std::io::{Write, stdout};

use anyhow::Result;
use clap::Subcommand;
use kontingent_catalog::Actor;

use crate::settings::Settings;

#[derive(Subcommand)]
pub enum Secrets {
    /// Encrypt TOTP and webhook secrets anew, from --previous-secret to --secret
    Rotate,
}

impl Secrets {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let (keyring, actor) = (settings.keyring()?, Actor::command_line());
        let count = keyring.rotate(&settings.catalog().await?, &actor).await?;
        Ok(writeln!(stdout(), "Secrets encrypted anew: {count}.")?)
    }
}
