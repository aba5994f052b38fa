mod commands;
mod dev;
mod schema;
mod serve;
mod settings;
mod table;
mod worker;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Quotas and usage plans for APIs: what it admits is what it bills.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything on private stores, with a demo catalog
    Dev(dev::Dev),
    /// Migrate the database, then serve
    Serve(serve::Serve),
    /// Bring the database's schema up to date
    Migrate(schema::Migrate),
    /// Set what a catalog file names, and print the difference
    Apply(commands::Apply),
    /// Print the catalog, as a file in which `apply` finds nothing to change
    Export(commands::Export),
    /// Turn another system's plans into a catalog
    #[command(subcommand)]
    Import(commands::Import),
    /// A tenant's API keys
    #[command(subcommand)]
    Keys(commands::Keys),
    /// Tokens for gateways, backends and other programs
    #[command(subcommand)]
    Tokens(commands::Tokens),
    /// The people who sign in to the console
    #[command(subcommand)]
    Members(commands::Members),
    /// The secrets that are stored encrypted
    #[command(subcommand)]
    Secrets(commands::Secrets),
    /// A tenant's usage, from the ledger
    Usage(commands::Usage),
    /// What limits have refused, and what shadow limits would have
    Refusals(commands::Refusals),
    /// Compare the quota counters and the final statements with the ledger
    Verify,
}

#[tokio::main(flavor = "multi_thread", worker_threads = 1)]
async fn main() -> ExitCode {
    let Cli { command, settings } = Cli::parse();
    settings.start_logging();
    let result = match command {
        Command::Dev(dev) => dev.run(settings).await,
        Command::Serve(serve) => serve.run(settings.or_dev()).await,
        Command::Migrate(migrate) => migrate.run(&settings.or_dev()).await,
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
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A reader such as `head` has had enough.
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        eprintln!("error: {}", describe(&error));
    }
    ExitCode::FAILURE
}

/// An error with its causes, each said once.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}
