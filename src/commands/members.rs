//! `kontingent members`: the people who sign in to the console.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use clap::Subcommand;
use kontingent_domain::Text;
use kontingent_identity::{
    Actor, Role,
    members::{self, Email, NewMember},
};

use crate::{settings::Settings, table};

#[derive(Subcommand)]
pub enum Members {
    /// Add a member, the first admin too, and print the invitation that sets a password
    Invite {
        email: Email,
        /// viewer, provisioner, billing or admin
        #[arg(long)]
        role: Role,
        #[arg(long)]
        name: Option<Text>,
    },
    /// The way back in: drop a member's password, TOTP and sessions, and print a new invitation
    Reset { email: Email },
    /// List the members
    List {
        #[arg(long)]
        json: bool,
    },
}

impl Members {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let (store, actor) = (settings.store().await?, Actor::command_line());
        let member = match self {
            Self::Invite { email, role, name } => {
                let invited =
                    members::invite(&store, &actor, NewMember { email, role, name }).await?;
                ensure!(
                    invited.is_new,
                    "this is a member already; `members reset` makes a new invitation"
                );
                invited.value
            }
            Self::Reset { email } => members::reset(&store, &actor, &email).await?,
            Self::List { json } => {
                let all = Default::default();
                let members = kontingent_store::Page::all(async |paging| {
                    members::list(&store, &actor, &all, &paging).await
                })
                .await?;
                let columns =
                    ["email", "name", "role", "has_password", "has_totp", "last_signed_in_at"];
                return Ok(table::show(json, &columns, &members)?);
            }
        };
        writeln!(stdout(), "{}", member.invitation.unwrap_or_default())?;
        eprintln!(
            "This invitation works once, within seven days: at /invitation on the control address, or with POST /v1/invitations/accept."
        );
        Ok(())
    }
}
