//! A JSON or CSV file of any length, written only as fast as its reader takes it.

use std::{
    io,
    time::{Duration, Instant},
};

use kontingent_store::{Error, Postgres, Result};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, SemaphorePermit, mpsc},
    time::timeout,
};
use utoipa::ToSchema;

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

/// A file's parts. After an error it is incomplete.
pub type Chunks = mpsc::Receiver<Result<Vec<u8>>>;

pub struct Out {
    buffer: Vec<u8>,
    chunks: mpsc::Sender<Result<Vec<u8>>>,
}

impl Out {
    pub fn start<F: Future<Output = Result<Self>> + Send>(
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

    pub fn raw(&mut self, text: &str) {
        self.buffer.extend(text.as_bytes());
    }

    pub fn json(&mut self, before: &str, value: &impl Serialize) {
        self.buffer.extend(before.as_bytes());
        serde_json::to_writer(&mut self.buffer, value).expect("a Vec takes anything");
    }

    /// The named fields of the value. A field that is in `TEXT` cannot become a formula.
    pub fn row(&mut self, columns: &[&str], value: &impl Serialize) {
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

    pub fn header(&mut self, columns: &[&str]) {
        self.buffer.extend(format!("{}\r\n", columns.join(",")).as_bytes());
    }

    pub async fn pass_on(&mut self) -> Result<()> {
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

/// Waits for the first chunk, so that a failure before it can still be answered as one.
pub async fn begun(
    mut chunks: Chunks,
) -> Result<impl futures_util::Stream<Item = Result<Vec<u8>>>> {
    use futures_util::{StreamExt, stream};
    let first = chunks.recv().await.transpose()?.unwrap_or_default();
    Ok(stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| chunks.poll_recv(context))))
}
