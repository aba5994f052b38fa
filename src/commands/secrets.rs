//! `kontingent secrets rotate`: encrypts the stored secrets under a new key.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Subcommand;
use kontingent_identity::Actor;

use crate::settings::Settings;

#[derive(Subcommand)]
pub enum Secrets {
    /// Encrypt TOTP and webhook secrets anew, from --previous-secret to --secret
    Rotate,
}

impl Secrets {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let (keyring, actor) = (settings.keyring()?, Actor::command_line());
        let count =
            kontingent_control::rotate_secrets(&settings.store().await?, &actor, &keyring).await?;
        Ok(writeln!(stdout(), "Secrets encrypted anew: {count}.")?)
    }
}
