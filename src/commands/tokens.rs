use std::io::{Write, stdout};

use anyhow::Result;
use clap::Subcommand;
use kontingent_catalog::{Actor, Role, tokens};
use kontingent_domain::Text;

use crate::settings::Settings;

#[derive(Subcommand)]
pub enum Tokens {
    /// Make a token, and print it: the only time that it is shown
    Create {
        /// gateway, backend, viewer, provisioner, billing or admin
        #[arg(long)]
        role: Role,
        #[arg(long)]
        name: Option<Text>,
    },
}

impl Tokens {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let Self::Create { role, name } = self;
        let token =
            tokens::create(&settings.catalog().await?, &Actor::command_line(), role, name).await?;
        Ok(writeln!(stdout(), "{}", token.reveal())?)
    }
}
