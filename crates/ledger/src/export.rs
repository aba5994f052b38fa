//! Usage and statements as files of any length, written as they are read.

use std::{
    io,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use kontingent_catalog::{Actor, Catalog, Error, Paging, Postgres, Result, TenantScope};
use kontingent_domain::Interval;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, SemaphorePermit, mpsc},
    time::timeout,
};
use utoipa::ToSchema;

use crate::{
    report::{self, Group, Sums},
    statements::{self, Filter, Statement},
};

const CHUNK_BYTES: usize = 64 * 1024;
/// An export holds a connection to Postgres, so only some run at once, and a reader must keep up.
static RUNNING: Semaphore = Semaphore::const_new(Postgres::DOWNLOADS as usize);
/// Each export that waits for its turn holds one of these.
static WAITING: Semaphore = Semaphore::const_new(MAX_WAITING);
const MAX_WAITING: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// For how long a reader may take nothing, and for how long if another export waits.
const PATIENCE: Duration = Duration::from_secs(60);
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

/// What a CSV of statements has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = StatementRows)]
pub enum Rows {
    #[default]
    Lines,
    Usage,
    Statements,
}

/// A file's parts. After an error it is incomplete.
pub type Chunks = mpsc::Receiver<Result<Vec<u8>>>;

/// What the JSON of usage holds.
#[derive(ToSchema)]
#[schema(as = Usage)]
pub struct Report {
    pub lines: Vec<report::Line>,
    pub total: Sums,
}

struct Out {
    buffer: Vec<u8>,
    chunks: mpsc::Sender<Result<Vec<u8>>>,
}

impl Out {
    fn start<F: Future<Output = Result<Self>> + Send>(
        write: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Chunks {
        let (chunks, receiver) = mpsc::channel(2);
        tokio::spawn(async move {
            let written = match take_turn().await {
                Some(_turn) => write(Self { buffer: Vec::new(), chunks: chunks.clone() }).await,
                None => Err(Error::Busy("too many exports are running")),
            };
            chunks.send(written.map(|out| out.buffer)).await
        });
        receiver
    }

    fn json(&mut self, before: &str, value: &impl Serialize) {
        self.buffer.extend(before.as_bytes());
        serde_json::to_writer(&mut self.buffer, value).expect("a Vec takes anything");
    }

    /// The named fields of the value. A field that is in `TEXT` cannot become a formula.
    fn row(&mut self, columns: &[&str], value: &impl Serialize) {
        const TEXT: [&str; 3] = ["user", "billing_reference", "description"];
        let json = serde_json::to_string(value).expect("a String takes anything");
        let fields: std::collections::HashMap<&str, &serde_json::value::RawValue> =
            serde_json::from_str(&json).unwrap_or_default();
        self.cells(columns.iter().map(|column| {
            let raw = fields.get(column).map_or("null", |raw| raw.get());
            let cell = serde_json::from_str::<Option<String>>(raw)
                .map_or_else(|_| raw.into(), Option::unwrap_or_default);
            let is_formula =
                TEXT.contains(column) && cell.trim_start().starts_with(['=', '+', '-', '@']);
            if is_formula { format!("'{cell}") } else { cell }
        }));
    }

    fn cells(&mut self, cells: impl IntoIterator<Item: AsRef<[u8]>>) {
        let mut csv = csv::WriterBuilder::new();
        // Text is quoted, as a spreadsheet may take a semicolon for a separator too.
        csv.buffer_capacity(256)
            .terminator(csv::Terminator::CRLF)
            .quote_style(csv::QuoteStyle::NonNumeric);
        csv.from_writer(&mut self.buffer).write_record(cells).expect("a Vec takes anything");
    }

    fn header(&mut self, columns: &[&str]) {
        self.buffer.extend(format!("{}\r\n", columns.join(",")).as_bytes());
    }

    async fn pass_on(&mut self) -> Result<()> {
        if self.buffer.len() < CHUNK_BYTES {
            return Ok(());
        }
        let began = Instant::now();
        loop {
            match timeout(LEAST_PATIENCE, self.chunks.reserve()).await {
                Ok(Ok(room)) => {
                    room.send(Ok(std::mem::take(&mut self.buffer)));
                    // Checks may be waiting for a counter on this thread.
                    tokio::task::yield_now().await;
                    return Ok(());
                }
                Err(_)
                    if WAITING.available_permits() == MAX_WAITING && began.elapsed() < PATIENCE => {
                }
                _ => {
                    return Err(sqlx::Error::Io(io::Error::other(
                        "the export's reader has stopped",
                    ))
                    .into());
                }
            }
        }
    }
}

async fn take_turn() -> Option<SemaphorePermit<'static>> {
    let _waiting = WAITING.try_acquire().ok()?;
    timeout(LONGEST_WAIT, RUNNING.acquire()).await.ok()?.ok()
}

pub fn usage(
    catalog: Catalog,
    tenant: TenantScope,
    during: Interval,
    groups: Vec<Group>,
    format: Format,
) -> Chunks {
    Out::start(move |mut out| async move {
        let mut lines =
            report::usage(&catalog.postgres.downloads, &tenant, during, &groups).await?;
        let (columns, mut total, mut separator) = (Group::columns(&groups), Sums::default(), "\n");
        match format {
            Format::Json => out.buffer.extend(br#"{"lines":["#),
            Format::Csv => out.header(&columns),
        }
        while let Some(line) = lines.try_next().await? {
            total += line.sums;
            match format {
                Format::Json => out.json(std::mem::replace(&mut separator, ",\n"), &line),
                Format::Csv => out.row(&columns, &line),
            }
            out.pass_on().await?;
        }
        if format == Format::Json {
            out.json("],\n\"total\":", &total);
            out.buffer.extend(b"}\n");
        }
        Ok(out)
    })
}

/// As CSV: all that match, not a page.
pub fn statements(
    catalog: Catalog,
    actor: Actor,
    tenant: Option<TenantScope>,
    filter: Filter,
    rows: Rows,
) -> Chunks {
    const STATEMENT: &str = "statement_id number status tenant tenant_id billing_reference statement_start statement_end currency total";
    let own = match rows {
        Rows::Lines => {
            "kind description period_start period_end plan plan_version charge counts count amount"
        }
        Rows::Usage => "day operation late requests quantity units",
        Rows::Statements => "",
    };
    Out::start(move |mut out| async move {
        let columns: Vec<_> =
            [STATEMENT, own].iter().flat_map(|names| names.split_whitespace()).collect();
        out.header(&columns);
        let mut next = Some(Paging::default());
        while let Some(paging) = next {
            let page =
                statements::list(&catalog, &actor, tenant.as_ref(), &filter, &paging).await?;
            for statement in &page.items {
                match rows {
                    Rows::Lines => statement
                        .lines
                        .iter()
                        .for_each(|line| out.row(&columns, &Row::new(statement, line))),
                    Rows::Usage => statement
                        .usage
                        .iter()
                        .for_each(|line| out.row(&columns, &Row::new(statement, line))),
                    Rows::Statements => out.row(&columns, &Row::new(statement, ())),
                }
                out.pass_on().await?;
            }
            next = paging.following(&page);
        }
        Ok(out)
    })
}

#[derive(Serialize)]
struct Row<T> {
    #[serde(flatten)]
    statement: serde_json::Value,
    #[serde(flatten)]
    own: T,
}

impl<T> Row<T> {
    fn new(of: &Statement, own: T) -> Self {
        let statement = serde_json::json!({
            "statement_id": of.id, "number": of.number, "status": of.status, "tenant": of.tenant, "tenant_id": of.tenant_id,
            "billing_reference": of.billing_reference, "statement_start": of.period_start, "statement_end": of.period_end,
            "currency": of.currency, "total": of.total,
        });
        Self { statement, own }
    }
}

/// Waits for the first chunk, so that a failure before it can still be answered as one.
pub async fn begun(
    mut chunks: Chunks,
) -> Result<impl futures_util::Stream<Item = Result<Vec<u8>>>> {
    use futures_util::{StreamExt, stream};
    let first = chunks.recv().await.transpose()?.unwrap_or_default();
    Ok(stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| chunks.poll_recv(context))))
}
