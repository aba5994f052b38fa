//! The log, on standard error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::{
    filter::{DynFilterFn, Targets},
    prelude::*,
};

static LOGGING: AtomicBool = AtomicBool::new(true);

/// Silences the log, for example before the stores are stopped on purpose.
pub fn stop() {
    LOGGING.store(false, Relaxed);
}

#[derive(Args)]
pub struct Logging {
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    /// error, warn, info, or debug for a line about each decision
    #[arg(
        long,
        global = true,
        env = "KONTINGENT_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: Level,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        // Only our own crates log, as a library could log a URL with its password.
        let ours = Targets::new().with_target("kontingent", self.log_level);
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry()
            .with(lines)
            .with(ours)
            .with(DynFilterFn::new(|_, _| LOGGING.load(Relaxed)))
            .init();
    }
}
