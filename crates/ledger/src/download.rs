//! Streams a JSON or CSV file of any length. The file is written only as fast as its reader takes
//! it.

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
/// A download holds a connection to Postgres, so only a few run at once.
static RUNNING: Semaphore = Semaphore::const_new(Postgres::MAX_DOWNLOADS as usize);
/// Each download that waits for its turn holds one permit.
static WAITING: Semaphore = Semaphore::const_new(MAX_WAITING);
const MAX_WAITING: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A download is ended if its reader takes nothing for this long.
const READER_TIMEOUT: Duration = Duration::from_secs(60);
/// The same, while another download waits for its turn.
const READER_TIMEOUT_WHEN_BUSY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

/// The parts of a file, in order. An error means that the file is incomplete.
pub type Chunks = mpsc::Receiver<Result<Vec<u8>>>;

pub struct DownloadWriter {
    buffer: Vec<u8>,
    chunks: mpsc::Sender<Result<Vec<u8>>>,
}

impl DownloadWriter {
    /// Runs `write` in a task of its own, once it is this download's turn.
    pub fn start<F: Future<Output = Result<Self>> + Send>(
        write: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Chunks {
        let (chunks, receiver) = mpsc::channel(2);
        tokio::spawn(async move {
            let written = match take_turn().await {
                Some(_turn) => write(Self { buffer: Vec::new(), chunks: chunks.clone() }).await,
                None => Err(Error::Busy("too many exports are running")),
            };
            chunks.send(written.map(|writer| writer.buffer)).await
        });
        receiver
    }

    pub(crate) fn raw(&mut self, text: &str) {
        self.buffer.extend(text.as_bytes());
    }

    pub fn json(&mut self, prefix: &str, value: &impl Serialize) {
        self.buffer.extend(prefix.as_bytes());
        serde_json::to_writer(&mut self.buffer, value).expect("a Vec takes anything");
    }

    /// Writes the fields of `value` that `columns` names. Free text that a spreadsheet would run as
    /// a formula gets a leading apostrophe.
    pub fn csv_row(&mut self, columns: &[&str], value: &impl Serialize) {
        const FREE_TEXT_COLUMNS: [&str; 5] =
            ["credit", "user", "key_name", "billing_reference", "description"];
        let json = serde_json::to_string(value).expect("a String takes anything");
        let fields: std::collections::HashMap<&str, &serde_json::value::RawValue> =
            serde_json::from_str(&json).unwrap_or_default();
        self.csv_record(columns.iter().map(|column| {
            let raw = fields.get(column).map_or("null", |raw| raw.get());
            let cell = serde_json::from_str::<Option<String>>(raw)
                .map_or_else(|_| raw.into(), Option::unwrap_or_default);
            let is_formula = FREE_TEXT_COLUMNS.contains(column)
                && cell.trim_start().starts_with(['=', '+', '-', '@']);
            if is_formula { format!("'{cell}") } else { cell }
        }));
    }

    fn csv_record(&mut self, cells: impl IntoIterator<Item: AsRef<[u8]>>) {
        let mut csv = csv::WriterBuilder::new();
        // Text is quoted, as a spreadsheet may take a semicolon for a separator too.
        csv.buffer_capacity(256)
            .terminator(csv::Terminator::CRLF)
            .quote_style(csv::QuoteStyle::NonNumeric);
        csv.from_writer(&mut self.buffer).write_record(cells).expect("a Vec takes anything");
    }

    pub fn csv_header(&mut self, columns: &[&str]) {
        self.buffer.extend(format!("{}\r\n", columns.join(",")).as_bytes());
    }

    /// Hands the buffer to the reader if it holds a whole chunk. Fails if the reader has gone, or
    /// is too slow.
    pub async fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() < CHUNK_BYTES {
            return Ok(());
        }
        let began = Instant::now();
        loop {
            match timeout(READER_TIMEOUT_WHEN_BUSY, self.chunks.reserve()).await {
                Ok(Ok(room)) => {
                    room.send(Ok(std::mem::take(&mut self.buffer)));
                    // Checks may be waiting for a counter on this thread.
                    tokio::task::yield_now().await;
                    return Ok(());
                }
                Err(_)
                    if WAITING.available_permits() == MAX_WAITING
                        && began.elapsed() < READER_TIMEOUT => {}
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

/// Returns the whole file as a stream, once its first chunk is ready. A failure before that can
/// still be answered with an error status.
pub async fn await_first_chunk(
    mut chunks: Chunks,
) -> Result<impl futures_util::Stream<Item = Result<Vec<u8>>>> {
    use futures_util::{StreamExt, stream};
    let first = chunks.recv().await.transpose()?.unwrap_or_default();
    Ok(stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| chunks.poll_recv(context))))
}
