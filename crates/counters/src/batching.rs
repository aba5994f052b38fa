//! Sends queued checks to the script in batches, and hands each its answer.
//!
//! Each lane has one task. The checks that arrive during a call make up the next batch. If they are
//! many, that is sent before the first call has returned. A call to another region takes so long
//! that no check waits for it: the next leaves a millisecond later.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{Either, ready},
    stream::FuturesOrdered,
};
use kontingent_domain::{Time, rule::State};
use tokio::{
    sync::oneshot,
    time::{sleep_until, timeout_at},
};

use crate::{
    Check, RedisError, RegionCounters,
    call::{Call, Header},
    merging::{MergedResult, often_needs_retry},
    queue::{Answer, QueuedCheck},
    reply::{self, Reply, ScriptResult, Status, had_tokens},
    scripts::DECIDE,
    unposted::{Segment, SegmentWriter},
};

/// With fewer, a call's fixed cost outweighs what Redis gains by not waiting for us.
const CHECKS_FOR_FURTHER_CALL: usize = 16;
const MAX_CALLS: usize = 3;
/// Between calls to another region, so that a flood still forms batches.
const REMOTE_PAUSE: Duration = Duration::from_millis(1);
const MAX_REMOTE_CALLS: usize = 512;
/// Extra time for the reply of a call that ran just within its deadline.
const REPLY_GRACE: Duration = Duration::from_millis(50);
/// The wait before retrying a call that a cluster has redirected.
const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// A call that has returned, and whose checks still wait for their answers.
struct FinishedCall {
    batch: Vec<QueuedCheck>,
    /// The batch is split into groups of merged checks. This is the size of each.
    group_sizes: Vec<usize>,
    writer: SegmentWriter,
    now: Time,
    /// The leased tokens that travelled with the call: the counter id, and how many.
    tokens: Vec<(i64, i64)>,
    reply: Result<Vec<u8>, RedisError>,
}

/// Why the script gave no result.
pub(crate) enum Undecided {
    Outage,
    /// Too many checks are waiting. Unlike an outage, this never lets a check pass without Redis.
    Overload,
}

impl RegionCounters {
    /// Queues the check, and waits for the script's result. Also returns each claim's state before
    /// the check, and the time at which it was decided.
    pub(crate) async fn ask_script(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
        degraded: bool,
    ) -> Result<(ScriptResult, Vec<State>, Time), Undecided> {
        let queue = &self.queues[self.redis_keys.partition(check.tenant()) % self.queues.len()];
        // A second trip to another region costs more than merging saves.
        let mut unmerged = self.is_remote && often_needs_retry(check);
        loop {
            let (answer, mut answered) = oneshot::channel();
            if !queue.push(QueuedCheck {
                check: check.clone(),
                deadline,
                degraded,
                unmerged,
                answer,
            }) {
                return Err(Undecided::Overload);
            }
            let answer = timeout_at(deadline.into(), &mut answered)
                .await
                .map(Result::ok)
                .unwrap_or_else(|_| {
                    // Either the answer has arrived by now, or `deliver_one` will see that we have
                    // given up.
                    check.given_up.store(true, Ordering::SeqCst);
                    answered.close();
                    answered.try_recv().ok()
                });
            match answer {
                Some(Answer::Ran { result, states, now }) => {
                    return Ok((result, states, now));
                }
                Some(Answer::RetryUnmerged) => unmerged = true,
                Some(Answer::Retry) if Instant::now() < deadline => {}
                _ => return Err(Undecided::Outage),
            }
        }
    }

    /// Not inlined, so that the task is compiled in this crate, fully optimised, even if the
    /// caller's crate is not.
    #[inline(never)]
    pub(crate) fn spawn_batching(self: &Arc<Self>, lane: usize, runtime: &tokio::runtime::Handle) {
        runtime.spawn(self.clone().keep_batching(lane));
    }

    /// Sends the next call before answering the previous one's checks, so that Redis and the enforcer
    /// work at the same time. Calls are answered in the order in which they were sent.
    async fn keep_batching(self: Arc<Self>, lane: usize) {
        let (queue, mut calls) = (&self.queues[lane], FuturesOrdered::new());
        let mut paused_until = None::<Instant>;
        loop {
            let wanted = self.checks_for_next_call(lane, calls.len());
            let enough_waiting = async {
                if let Some(time) = paused_until {
                    sleep_until(time.into()).await;
                }
                queue.until_length(wanted).await
            };
            let mut finished: Option<FinishedCall> = tokio::select! {
                biased;
                Some(call) = calls.next() => call,
                () = enough_waiting => None,
            };
            if let Some(call) = finished.take_if(|_| self.needs_earlier_answers(lane)) {
                self.answer_batch(call);
            }
            paused_until.take_if(|time| *time <= Instant::now());
            if paused_until.is_none() && queue.len() >= self.checks_for_next_call(lane, calls.len())
            {
                let mut call = Box::pin(self.send_batch(lane, queue.take()));
                // The first poll sends it.
                calls.push_back(match call.as_mut().now_or_never() {
                    Some(ended) => Either::Left(ready(ended)),
                    None => Either::Right(call),
                });
                paused_until = self.is_remote.then(|| Instant::now() + REMOTE_PAUSE);
            }
            finished.into_iter().for_each(|call| self.answer_batch(call));
        }
    }

    /// How many checks must be waiting before a call is sent.
    fn checks_for_next_call(&self, lane: usize, calls_in_flight: usize) -> usize {
        match calls_in_flight {
            0 => 1,
            _ if self.needs_earlier_answers(lane) => usize::MAX,
            count if self.is_remote && count < MAX_REMOTE_CALLS => 1,
            count if count < MAX_CALLS => CHECKS_FOR_FURTHER_CALL,
            _ => usize::MAX,
        }
    }

    /// A call may compact the segment from memory, or need the tokens that an earlier one gives back.
    /// For another region, it is quicker to lease more.
    fn needs_earlier_answers(&self, lane: usize) -> bool {
        self.unposted.is_due_for_compaction(lane)
            || !self.is_remote && self.leased_tokens.are_in_use()
    }

    async fn send_batch(&self, lane: usize, mut batch: Vec<QueuedCheck>) -> Option<FinishedCall> {
        let connection = self.connections.for_partition(lane).ok()?;
        let (sent, now) = (Instant::now(), self.clock.now());
        let deadline = batch.iter().map(|queued| queued.deadline).max()?;
        let mut writer = self.unposted.begin_call(
            lane,
            self.clock.real_at(deadline),
            self.ledger_is_down(),
            &self.redis_keys,
        );
        let header = Header {
            deadline: connection.clock.real_at(deadline),
            now,
            min_ttl_ms: self.min_ttl().0,
            trusted_since_us: connection.connected_at_us,
            abandoned_at: writer.abandoned_at,
            is_long: writer.is_long,
            partition: lane,
            segment: &writer.label,
        };
        let mut call = Call::new(&self.redis_keys, &header, batch.len());
        batch.sort_by_cached_key(|queued| queued.check.tenant());
        let mut group_sizes = Vec::with_capacity(batch.len());
        for group in batch.chunk_by(QueuedCheck::merges_with) {
            group_sizes.push(group.len());
            call.add(
                group.iter().map(|queued| &*queued.check),
                group[0].degraded,
                &self.leased_tokens,
                now,
            );
        }
        let (keys, arguments) = call.finish();
        let arguments: Vec<_> = arguments.into_iter().chain(writer.compacted.take()).collect();
        let running =
            self.connections.run::<Vec<u8>>(&connection, lane, &DECIDE, &keys, &arguments);
        let reply = timeout_at((deadline + REPLY_GRACE).into(), running)
            .await
            .unwrap_or(Err(RedisError::TimedOut));
        if let Some((time_us, _)) = reply.as_deref().ok().and_then(reply::head) {
            connection.clock.follow(time_us, sent);
        } else if matches!(reply, Err(RedisError::PartitionMoving)) {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Some(FinishedCall { batch, group_sizes, writer, now, tokens: call.tokens, reply })
    }

    /// Answers the checks and records their admissions under one lock, so that posting never sees
    /// one without the other.
    fn answer_batch(
        &self,
        FinishedCall { batch, group_sizes, writer, now, tokens, reply }: FinishedCall,
    ) {
        tokens.iter().for_each(|(counter, tokens)| self.leased_tokens.add(*counter, *tokens));
        let lane = writer.lane;
        self.unposted.end_call(writer, |segment| {
            let bytes = reply.as_deref().unwrap_or_default();
            match reply::head(bytes) {
                Some((_, Status::Ran)) => {
                    if self.deliver(segment, lane, bytes, batch, &group_sizes, now).is_none() {
                        tracing::error!("the script's reply is cut short");
                        segment.note_copy(lane, 0);
                    }
                    return;
                }
                Some((_, status)) => segment.closed |= status == Status::Sealed,
                None if matches!(reply, Err(RedisError::PartitionMoving)) => {}
                // The call may have run, so it is never sent again. Dropping the batch tells its
                // checks.
                None => return segment.note_copy(lane, 0),
            }
            batch.into_iter().for_each(|queued| drop(queued.answer.send(Answer::Retry)));
        });
    }

    fn deliver(
        &self,
        segment: &mut Segment,
        lane: usize,
        reply: &[u8],
        batch: Vec<QueuedCheck>,
        group_sizes: &[usize],
        now: Time,
    ) -> Option<()> {
        let (mut reply, mut batch) = (Reply::open(reply, group_sizes.len())?, batch.into_iter());
        for &check_count in group_sizes {
            let (result, states) = reply.next(&batch.as_slice().first()?.check.claims)?;
            let mut merged = MergedResult { result, states, check_count, now };
            for queued in batch.by_ref().take(check_count) {
                match merged.next(&queued.check) {
                    Some((result, states)) => {
                        self.deliver_one(segment, lane, queued, result, states, now)
                    }
                    None => drop(queued.answer.send(Answer::RetryUnmerged)),
                }
            }
        }
        Some(())
    }

    fn deliver_one(
        &self,
        segment: &mut Segment,
        lane: usize,
        QueuedCheck { check, answer, .. }: QueuedCheck,
        result: ScriptResult,
        states: Vec<State>,
        now: Time,
    ) {
        let replayed = match &result {
            ScriptResult::Replayed(first) if !check.dry_run => first.entry.clone(),
            _ => None,
        };
        let admitted = result == ScriptResult::Admitted;
        if admitted && !check.dry_run {
            let paid = check
                .claims
                .iter()
                .zip(&states)
                .filter(|(claim, state)| claim.leased && had_tokens(state));
            paid.for_each(|(claim, _)| self.leased_tokens.add(claim.counter.id, -claim.n));
        }
        let nobody_waits = answer.send(Answer::Ran { result, states, now }).is_err();
        if let Some(entry) = check.segment_entry().filter(|_| admitted).or(replayed.as_ref()) {
            segment.note_copy(lane, 1);
            // A check whose caller hung up is billed, as it has used its quota. One that the
            // enforcer gave up on is not.
            if !(nobody_waits && check.given_up.load(Ordering::SeqCst)) {
                segment.copied_contents().add(entry);
            }
        }
    }
}
