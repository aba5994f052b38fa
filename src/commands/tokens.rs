//! `kontingent tokens`: credentials for the operator's own programs.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::Subcommand;
use kontingent_domain::{Text, Time};
use kontingent_identity::{
    Actor, Role,
    tokens::{self, NewToken},
};

use crate::{settings::Settings, table};

#[derive(Subcommand)]
pub enum Tokens {
    /// Make a token, and print it: the only time that it is shown
    Create {
        /// gateway, backend, viewer, provisioner, billing or admin
        #[arg(long)]
        role: Role,
        #[arg(long)]
        name: Option<Text>,
        #[arg(long, value_name = "TIME")]
        expires_at: Option<Time>,
    },
    /// List the tokens, without their secrets
    List {
        #[arg(long)]
        json: bool,
    },
    /// Stop a token from working
    Revoke {
        /// Its id, or a name that only one token has
        token: Text,
    },
}

impl Tokens {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let (store, actor) = (settings.store().await?, Actor::command_line());
        Ok(match self {
            Self::Create { role, name, expires_at } => {
                let token =
                    tokens::create_always(&store, &actor, NewToken { role, name, expires_at })
                        .await?;
                writeln!(stdout(), "{}", token.secret.unwrap_or_default())
            }
            Self::List { json } => {
                let all = Default::default();
                let tokens = kontingent_store::Page::all(async |paging| {
                    tokens::list(&store, &actor, &all, &paging).await
                })
                .await?;
                table::show(
                    json,
                    &["id", "name", "role", "hint", "created_at", "expires_at", "revoked_at"],
                    &tokens,
                )
            }
            Self::Revoke { token } => {
                writeln!(stdout(), "Revoked {}.", tokens::revoke(&store, &actor, &token).await?.id)
            }
        }?)
    }
}
