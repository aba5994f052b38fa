//! Posts Redis's copies of the segments of enforcers that have died or are paused.
//!
//! Any number of workers may do this at once, because a segment's name makes a repeat harmless. If
//! the enforcer wakes up, its own posting replaces the recovered one.

use futures_util::future::try_join_all;
use kontingent_domain::{Duration, Time};
use kontingent_ledger::{Entry, SegmentContents, segments};

use crate::{Error, RegionCounters, redis_keys::parse_segment_label, scripts::SEAL};

/// Gives a healthy enforcer time to post its own segment. This only saves work.
const GRACE: Duration = Duration(2000);
const MAX_SEGMENTS_PER_ROUND: usize = 1000;

impl RegionCounters {
    /// Returns how many copies were new to the ledger. In a cluster, a segment has one in each
    /// partition.
    pub async fn recover(&self) -> Result<usize, Error> {
        let (mut recovered, mut failure) = (0, None);
        for lane in 0..self.connections.lane_count() {
            match self.recover_partition(lane).await {
                Ok(count) => recovered += count,
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(recovered), Err)
    }

    async fn recover_partition(&self, partition: usize) -> Result<usize, Error> {
        let now = self.clock.real();
        let mut recovered = 0;
        for (label, _) in
            self.segments_abandoned_by(partition, now - GRACE, MAX_SEGMENTS_PER_ROUND).await?
        {
            let Some(name) = parse_segment_label(&label) else { continue };
            let [segment, _, seal] = self.redis_keys.segment(partition, &label);
            let open_for = (name.end.0 - now.0).max(0) + 60_000;
            let copy: Option<Vec<u8>> = self
                .connections
                .run_with_timeout(partition, &SEAL, &[segment, seal], &open_for)
                .await?;
            let contents = match read_copy(&copy.unwrap_or_default()) {
                Ok(contents) => contents,
                Err(error) => {
                    tracing::error!(%error, segment = label, "cannot read a segment; it stays in Redis");
                    continue;
                }
            };
            let posting =
                segments::recover(&self.postgres.pool, name, partition as i16, contents, now);
            if self.postgres.unless_down(posting).await? {
                tracing::warn!(
                    segment = label,
                    partition,
                    "recovered usage that its enforcer had not posted"
                );
                recovered += 1;
            }
            self.discard(partition, name).await?;
        }
        Ok(recovered)
    }

    /// When the oldest segment in Redis could last be written to.
    pub async fn oldest_segment(&self) -> Result<Option<Time>, Error> {
        let lanes = 0..self.connections.lane_count();
        let all = try_join_all(lanes.map(|lane| self.segments_abandoned_by(lane, Time::END, 1)));
        Ok(all.await?.into_iter().flatten().map(|(_, time)| Time(time)).min())
    }

    async fn segments_abandoned_by(
        &self,
        partition: usize,
        until: Time,
        limit: usize,
    ) -> Result<Vec<(String, i64)>, Error> {
        let mut command = redis::cmd("ZRANGE");
        command.arg(self.redis_keys.key(partition, "segments")).arg(("-inf", until.0, "BYSCORE"));
        Ok(self
            .connections
            .query(partition, command.arg(("LIMIT", 0, limit, "WITHSCORES")))
            .await?)
    }
}

pub fn read_copy(mut copy: &[u8]) -> Result<SegmentContents, rmp_serde::decode::Error> {
    let mut contents = SegmentContents::default();
    while !copy.is_empty() {
        contents.add(&rmp_serde::from_read::<_, Entry>(&mut copy)?);
    }
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::msgpack::pack;

    /// One entry of each kind, as they are in Redis. Later releases must read these very bytes.
    const STORED: &[u8] = b"\
        \x81\xa7Checked\x93\x94\x01\x02\x03\xa1u\x00\x91\x92\x04\x93\x01\x05\x06\
        \x81\xa5Keyed\x93\xc4\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x07\xa310m\x93\x94\x01\x02\xc0\xc0\x08\x90\
        \x81\xa5Ended\x94\xc4\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x09\x93\x94\x01\x02\xc0\xc0\x08\x90\xc3\x0a";

    #[test]
    fn the_first_format_is_read_whole_and_an_unknown_kind_not_at_all() {
        let entries: Vec<_> = read_copy(STORED).unwrap().entries().collect();
        let usage = entries[0].usage();
        assert_eq!(
            (usage.account.tenant.0, usage.account.subscription.0, usage.items[0].amount.units),
            (1, 2, 6)
        );
        assert_eq!(entries.iter().flat_map(pack).collect::<Vec<_>>(), STORED);
        assert!(read_copy(&[STORED, b"\x81\xa5Later\x90"].concat()).is_err());
    }
}
