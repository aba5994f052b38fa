//! Checks that wait while a call is in flight travel together in the next.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::future::join;
use kontingent_domain::{Time, rule::State};
use kontingent_ledger::Entry;
use tokio::time::timeout_at;

use crate::{
    Counters, RedisError,
    call::{Call, Header, Reply, Ruling, Status},
    journal::{Page, Pen},
    pooling::Shares,
    queue::{Answer, Waiting},
    scripts::DECIDE,
};

/// For a call that ran just within its deadline to come back.
const WAY_BACK: Duration = Duration::from_millis(50);
/// Before a call that a cluster has turned away is made again.
const PAUSE: Duration = Duration::from_millis(2);

/// A call that is over, and whose checks still wait for their answers.
struct Returned {
    batch: Vec<Waiting>,
    pen: Pen,
    now: Time,
    /// Of `service` guards, by counter.
    tokens: Vec<(i64, i64)>,
    result: Result<Vec<u8>, RedisError>,
}

impl Counters {
    /// Not inlined, so that the combiner is compiled here and at full speed, however its caller is.
    #[inline(never)]
    pub(crate) fn spawn_combiner(self: &Arc<Self>, lane: usize, on: &tokio::runtime::Handle) {
        on.spawn(self.clone().combine(lane));
    }

    /// The next call leaves before the last one's checks are answered, so that Redis works meanwhile.
    async fn combine(self: Arc<Self>, lane: usize) {
        let (queue, mut last) = (&self.queues[lane], None::<Returned>);
        loop {
            let mut batch = Vec::new();
            queue.take_ready(&mut batch);
            let is_needed_first = |last: &mut Returned| {
                batch.is_empty() || !last.tokens.is_empty() || self.journal.is_long()
            };
            last.take_if(is_needed_first).into_iter().for_each(|last| self.answer(last));
            if batch.is_empty() {
                queue.take(&mut batch).await;
            }
            let answering = async { last.take().into_iter().for_each(|last| self.answer(last)) };
            (last, ()) = join(self.call(lane, batch), answering).await;
        }
    }

    async fn call(&self, lane: usize, mut batch: Vec<Waiting>) -> Option<Returned> {
        let session = self.link.session(lane).ok()?;
        let (sent, now) = (Instant::now(), self.clock.now());
        let deadline = batch.iter().map(|waiting| waiting.deadline).max()?;
        let pen = self.journal.begin_call(
            lane,
            self.clock.real_at(deadline),
            self.ledger_is_away(),
            &self.names,
        );
        let header = Header {
            deadline: session.clock.real_at(deadline),
            now,
            least_ttl_ms: self.least_ttl().0,
            trusted_since_us: session.began_us,
            abandoned_at: pen.abandoned_at,
            partition: lane,
            segment: &pen.label,
        };
        let mut call = Call::new(&self.names, &header, batch.len());
        batch.sort_by_cached_key(|waiting| waiting.check().tenant());
        for pool in batch.chunk_by(Waiting::pools_with) {
            call.add(pool.iter().map(Waiting::check), pool[0].degraded, &self.leases, now);
        }
        let arguments: Vec<_> = [call.finish()].into_iter().chain(pen.rewrite.clone()).collect();
        let running = self.link.run::<Vec<u8>>(&session, lane, &DECIDE, &call.keys, &arguments);
        let result = timeout_at((deadline + WAY_BACK).into(), running)
            .await
            .unwrap_or(Err(RedisError::Silent));
        if let Some((time_us, ..)) = result.as_deref().ok().and_then(Reply::open) {
            session.clock.follow(time_us, sent);
        } else if matches!(result, Err(RedisError::Elsewhere)) {
            tokio::time::sleep(PAUSE).await;
        }
        Some(Returned { batch, pen, now, tokens: call.tokens, result })
    }

    /// Answers the checks and books their admissions, in one step as far as posting can tell.
    fn answer(&self, Returned { batch, pen, now, tokens, result }: Returned) {
        tokens.iter().for_each(|(counter, tokens)| self.leases.add(*counter, *tokens));
        let lane = pen.lane;
        self.journal.end_call(pen, |page| {
            match result.as_deref().ok().and_then(Reply::open) {
                Some((_, Status::Ran, reply)) => {
                    return self.deliver(page, lane, reply, batch, now);
                }
                Some((_, status, _)) => page.closed |= status == Status::Sealed,
                None if matches!(result, Err(RedisError::Elsewhere)) => {}
                // It may have run, so it is never sent again.
                None => return page.note_copy(lane, 0),
            }
            batch.into_iter().for_each(|waiting| drop(waiting.answer.send(Answer::Again)));
        });
    }

    fn deliver(
        &self,
        page: &mut Page,
        lane: usize,
        mut reply: Reply,
        batch: Vec<Waiting>,
        now: Time,
    ) {
        let pools: Vec<_> = batch
            .chunk_by(Waiting::pools_with)
            .map(|pool| (pool.len(), pool[0].check().claims.len()))
            .collect();
        let mut batch = batch.into_iter();
        for (checks, claims) in pools {
            let Some((ruling, readings)) = reply.next(claims) else {
                tracing::error!("the script's reply is cut short");
                return page.note_copy(lane, 0);
            };
            let mut shares = Shares { ruling, readings, checks, now };
            for waiting in batch.by_ref().take(checks) {
                match shares.next(waiting.check()) {
                    Some((ruling, readings)) => {
                        self.deliver_one(page, lane, waiting, ruling, readings, now)
                    }
                    None => drop(waiting.answer.send(Answer::AgainAlone)),
                }
            }
        }
    }

    fn deliver_one(
        &self,
        page: &mut Page,
        lane: usize,
        Waiting { ticket, answer, .. }: Waiting,
        ruling: Ruling,
        readings: Vec<State>,
        now: Time,
    ) {
        let check = &ticket.check;
        let first: Option<Entry> = match &ruling {
            Ruling::Replayed { entry, .. } if !check.dry_run => rmp_serde::from_slice(entry).ok(),
            _ => None,
        };
        let admitted = ruling == Ruling::Admitted;
        if admitted && !check.dry_run {
            let paid = check
                .claims
                .iter()
                .zip(&readings)
                .filter(|(claim, had)| claim.leased && had[0] == 1);
            paid.for_each(|(claim, _)| self.leases.add(claim.counter.id, -claim.n));
        }
        let unheard = answer.send(Answer::Ruled { ruling, readings, now }).is_err();
        if let Some(entry) = check.booking().filter(|_| admitted).or(first.as_ref()) {
            page.note_copy(lane, 1);
            // A caller who hung up has used its quota all the same.
            if !(unheard && ticket.given_up.load(Ordering::SeqCst)) {
                page.copied().add(entry);
            }
        }
    }
}
