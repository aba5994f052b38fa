//! The `kontingent` binary: parses the command line, and runs a command. `serve/` and `dev/` start
//! the long-running processes, and `commands/` has the rest.

mod arguments;
mod commands;
mod dev;
mod dev_registry;
mod errors;
mod logging;
mod redis_flags;
mod schema;
mod serve;
mod settings;
mod stripe_flags;
mod table;
mod worker;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};

use crate::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  kontingent dev                             try it, with a demo
  kontingent apply catalog.yaml --dry-run    see what a catalog would change
  kontingent keys create acme --name ci      make a key for the tenant acme
  kontingent gateway nginx                   print a gateway's configuration
  kontingent usage acme --group-by key       read the ledger";

/// Quotas and usage plans for APIs: what it admits is what it bills.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything on private stores, with a demo
    Dev(dev::Dev),
    /// Migrate the database, then serve
    #[command(
        after_help = "Example:\n  kontingent serve --roles enforcer --enforcer-addr 0.0.0.0:7400"
    )]
    Serve(serve::Serve),
    /// Bring the database's schema up to date
    Migrate(commands::Migrate),
    /// Set what a catalog file names, and print the difference
    #[command(after_help = "Example:\n  kontingent apply catalog.yaml --dry-run")]
    Apply(commands::Apply),
    /// Print the catalog, as a file in which `apply` finds nothing to change
    Export(commands::Export),
    /// Turn an API's description, or another system's plans, into a catalog
    #[command(subcommand)]
    Import(commands::Import),
    /// A tenant's API keys
    #[command(subcommand)]
    #[command(after_help = "Example:\n  kontingent keys create acme --name production")]
    Keys(commands::Keys),
    /// Tokens for gateways, backends and other programs
    #[command(subcommand)]
    #[command(after_help = "Example:\n  kontingent tokens create --role gateway --name edge")]
    Tokens(commands::Tokens),
    /// The people who sign in to the console
    #[command(subcommand)]
    #[command(after_help = "Example:\n  kontingent members invite admin@example.com --role admin")]
    Members(commands::Members),
    /// The secrets that are stored encrypted
    #[command(subcommand)]
    Secrets(commands::Secrets),
    /// A tenant's usage, from the ledger
    #[command(
        after_help = "Example:\n  kontingent usage acme --from 2027-01-01 --group-by day,key"
    )]
    Usage(commands::Usage),
    /// What limits have refused, and what shadow limits would have
    Refusals(commands::Refusals),
    /// Compare the quota counters and the final statements with the ledger
    Verify,
    /// Check the stores, the clocks, a trial check and Stripe, and say what to do
    Doctor(stripe_flags::StripeFlags),
    /// Print a gateway's configuration
    #[command(
        after_help = "Example:\n  kontingent gateway caddy --upstream 10.0.0.5:3000 --token ktt_… > Caddyfile"
    )]
    Gateway(commands::Gateway),
    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  kontingent completions bash > ~/.local/share/bash-completion/completions/kontingent"
    )]
    Completions { shell: clap_complete::Shell },
}

#[tokio::main(flavor = "multi_thread", worker_threads = 1)]
async fn main() -> ExitCode {
    let Cli { command, settings } = Cli::parse();
    settings.logging.start();
    let result = match command {
        Command::Dev(dev) => dev.run(settings).await,
        Command::Serve(serve) => serve.run(settings.or_dev()).await,
        Command::Migrate(migrate) => migrate.run_with_regions(&settings.or_dev()).await,
        Command::Apply(apply) => apply.run(&settings.or_dev()).await,
        Command::Export(export) => export.run(&settings.or_dev()).await,
        Command::Import(import) => import.run(),
        Command::Members(members) => members.run(&settings.or_dev()).await,
        Command::Secrets(secrets) => secrets.run(&settings.or_dev()).await,
        Command::Keys(keys) => keys.run(&settings.or_dev()).await,
        Command::Tokens(tokens) => tokens.run(&settings.or_dev()).await,
        Command::Usage(usage) => usage.run(&settings.or_dev()).await,
        Command::Refusals(refusals) => refusals.run(&settings.or_dev()).await,
        Command::Verify => commands::verify(&settings.or_dev()).await,
        Command::Doctor(stripe) => commands::doctor(&settings.or_dev(), stripe).await,
        Command::Gateway(gateway) => gateway.run(&settings.or_dev()).await,
        Command::Completions { shell } => completions(shell),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A broken pipe only means that a reader such as `head` has stopped reading.
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        eprintln!("error: {}", errors::describe(&error));
    }
    ExitCode::FAILURE
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kontingent", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
