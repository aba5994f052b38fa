//! Posts this process's segments from memory to the ledger, and then deletes their copies in Redis.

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

use crate::{RedisError, RegionCounters, redis_keys::segment_label, scripts::DISCARD};

const TICK: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(60);

impl RegionCounters {
    pub(crate) async fn keep_posting(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            if !self.postgres.is_down() {
                let _ = self.post(false).await;
            }
            let (has_room, has_room_for_ids) = self.unposted.room();
            self.has_room.store(has_room, Relaxed);
            self.has_room_for_ids.store(has_room_for_ids, Relaxed);
        }
    }

    pub(crate) fn count_refusal(&self, refusal: Refusal) {
        if self.has_room.load(Relaxed) {
            self.unposted.record_in_memory(self.ledger_is_down(), |contents| {
                contents.add_refusals(refusal, 1)
            });
        }
    }

    pub(crate) async fn flush(self: &Arc<Self>) -> sqlx::Result<()> {
        self.post(true).await
    }

    async fn post(self: &Arc<Self>, at_once: bool) -> sqlx::Result<()> {
        let _turn = self.posting_lock.lock().await;
        let mut closed = self.unposted.closed(at_once, self.ledger_is_down()).await;
        let Some(last) = closed.last().map(|segment| segment.name.serial) else { return Ok(()) };
        closed.retain(|segment| segment.needs_posting());
        if !closed.is_empty() {
            let segments: Vec<_> =
                closed.iter().map(|segment| (segment.name, &segment.contents[..])).collect();
            let posting = timeout(
                TIMEOUT,
                segments::post(&self.postgres.pool, self.unposted.writer, &segments),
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
        self.unposted.forget_up_to(last);

        // Nobody waits for this. If a copy stays, a worker finds it and sees that it has been
        // posted.
        let counters = self.clone();
        let mut discarding = self.discarding.lock();
        while discarding.try_join_next().is_some() {}
        discarding.spawn(async move {
            for segment in closed {
                let lanes = segment.copies.iter().enumerate().filter(|(_, copy)| copy.is_some());
                join_all(
                    lanes.map(|(lane, _)| counters.discard_when_connected(lane, segment.name)),
                )
                .await;
            }
        });
        Ok(())
    }

    pub(crate) async fn close(self: &Arc<Self>) -> sqlx::Result<()> {
        self.flush().await?;
        let discarding = std::mem::take(&mut *self.discarding.lock());
        let _ = timeout(Duration::from_secs(1), discarding.join_all()).await;
        Ok(())
    }

    /// Retries while Redis is disconnected. A segment often becomes ready to post just because a
    /// broken connection has ended its last call.
    async fn discard_when_connected(&self, lane: usize, name: SegmentName) {
        let trying = async {
            while matches!(self.discard(lane, name).await, Err(RedisError::Disconnected)) {
                sleep(TICK).await;
            }
        };
        let _ = timeout(self.connections.timeout, trying).await;
    }

    pub(crate) async fn discard(
        &self,
        partition: usize,
        name: SegmentName,
    ) -> Result<(), RedisError> {
        let label = segment_label(name);
        self.connections
            .run_with_timeout(
                partition,
                &DISCARD,
                &self.redis_keys.segment(partition, &label)[..2],
                &label,
            )
            .await
    }
}
