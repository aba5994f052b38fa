//! Moves this process's segments from memory into the ledger.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use kontingent_ledger::{
    refusals::Refusal,
    segments::{self, SegmentName},
};
use tokio::time::{sleep, timeout};

use crate::{Counters, RedisError, redis_keys::segment_label, scripts::DISCARD};

const TICK: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(60);

impl Counters {
    pub(crate) async fn keep_posting(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            if !self.postgres.is_down() {
                let _ = self.post(false).await;
            }
            let (plain, named) = self.journal.room();
            self.room_for_plain.store(plain, Relaxed);
            self.room_for_named.store(named, Relaxed);
        }
    }

    /// It goes to Postgres with the usage, but Redis has no copy of it.
    pub fn count_refusal(&self, refusal: Refusal) {
        if self.room_for_plain.load(Relaxed) {
            self.journal.write(self.ledger_is_down(), |contents| contents.add_refusals(refusal, 1));
        }
    }

    /// Posts all that has been admitted so far.
    pub async fn flush(self: &Arc<Self>) -> sqlx::Result<()> {
        self.post(true).await
    }

    async fn post(self: &Arc<Self>, at_once: bool) -> sqlx::Result<()> {
        let _turn = self.posting.lock().await;
        let mut pages = self.journal.closed(at_once, self.ledger_is_down()).await;
        let Some(last) = pages.last().map(|page| page.name.serial) else { return Ok(()) };
        pages.retain(|page| page.matters());
        if !pages.is_empty() {
            let segments: Vec<_> =
                pages.iter().map(|page| (page.name, &page.contents[..])).collect();
            let posting = timeout(
                TIMEOUT,
                segments::post(&self.postgres.pool, self.journal.writer, &segments),
            );
            let posted =
                self.postgres.unless_down(async { posting.await.map_err(io::Error::from)? }).await;
            match (&posted, self.posting_fails.swap(posted.is_err(), Relaxed)) {
                (Err(error), false) => {
                    tracing::warn!(%error, "cannot post usage; it is kept, and tried again")
                }
                (Ok(()), true) => tracing::info!("usage is being posted again"),
                _ => {}
            }
            posted?;
        }
        self.journal.forget_up_to(last);

        // Nobody waits for this. A copy that stays is found by a worker, and known to be posted.
        let counters = self.clone();
        let mut discarding = self.discarding.lock();
        while discarding.try_join_next().is_some() {}
        discarding.spawn(async move {
            for page in pages {
                let lanes = page.copies.iter().enumerate().filter(|(_, copy)| copy.is_some());
                join_all(lanes.map(|(lane, _)| counters.discard_when_connected(lane, page.name)))
                    .await;
            }
        });
        Ok(())
    }

    /// For a process that is about to end: posts everything, and tidies Redis.
    pub async fn close(self: &Arc<Self>) -> sqlx::Result<()> {
        self.flush().await?;
        let discarding = std::mem::take(&mut *self.discarding.lock());
        let _ = timeout(Duration::from_secs(1), discarding.join_all()).await;
        Ok(())
    }

    /// The call that a broken connection lost is often the last one that its segment waited for.
    async fn discard_when_connected(&self, lane: usize, name: SegmentName) {
        let trying = async {
            while matches!(self.discard(lane, name).await, Err(RedisError::Away)) {
                sleep(TICK).await;
            }
        };
        let _ = timeout(self.link.patience, trying).await;
    }

    pub(crate) async fn discard(
        &self,
        partition: usize,
        name: SegmentName,
    ) -> Result<(), RedisError> {
        let label = segment_label(name);
        self.link
            .script(partition, &DISCARD, &self.names.segment(partition, &label)[..2], &label)
            .await
    }
}
