//! A check's way to the script and back, within its deadline. Checks that wait while a call is in
//! flight travel together in the next.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::future::join;
use kontingent_domain::{OnOutage, Time, rule::State};
use kontingent_ledger::Entry;
use tokio::{sync::oneshot, time::timeout_at};

use crate::{
    Check, CheckResult, Claim, Counters, RedisError, Verdict,
    call::{Call, Header},
    loading::Unseeded,
    merging::Shares,
    queue::{Answer, Waiting},
    reply::{self, Reply, Ruling, Status},
    scripts::DECIDE,
    unposted::{Page, Pen},
};

/// For a call that ran just within its deadline to come back.
const WAY_BACK: Duration = Duration::from_millis(50);
/// Before a call that a cluster has turned away is made again.
const PAUSE: Duration = Duration::from_millis(2);

/// A call that is over, and whose checks still wait for their answers.
struct Returned {
    batch: Vec<Waiting>,
    /// How many checks each pool has.
    pools: Vec<usize>,
    pen: Pen,
    now: Time,
    /// Of `service` guards, by counter.
    tokens: Vec<(i64, i64)>,
    result: Result<Vec<u8>, RedisError>,
}

/// Why the script gave no ruling.
pub(crate) enum Unruled {
    Outage,
    /// Too many checks are waiting. That is no reason to let one through unseen.
    Overload,
}

impl Counters {
    pub async fn decide(&self, check: &Arc<Check>) -> CheckResult {
        self.decide_by(check, Instant::now() + self.deadline).await
    }

    pub async fn decide_by(&self, check: &Arc<Check>, deadline: Instant) -> CheckResult {
        let room = if check.idempotency_key.is_some() || check.hold.is_some() {
            &self.room_for_named
        } else {
            &self.room_for_plain
        };
        if !room.load(Ordering::Relaxed) && check.entry.is_some() && !check.dry_run {
            return CheckResult {
                verdict: Verdict::Unavailable,
                claim_results: Vec::new(),
                degraded: true,
            };
        }
        // A check that is decided even without Redis keeps some time for that.
        let patience = if check.on_outage == OnOutage::Allow {
            deadline - self.deadline / 5
        } else {
            deadline
        };
        match self.decide_in_redis(check, patience).await {
            Ok(outcome) => outcome,
            Err(Unruled::Outage) => Box::pin(self.decide_without_redis(check, deadline)).await,
            Err(Unruled::Overload) => CheckResult {
                verdict: Verdict::Overloaded,
                claim_results: Vec::new(),
                degraded: false,
            },
        }
    }

    async fn decide_in_redis(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
    ) -> Result<CheckResult, Unruled> {
        // A ledger that takes no usage can still say what a missing counter had.
        let mut degraded = self.postgres.is_down();
        loop {
            let (ruling, readings, now) = self.ask(check, deadline, degraded).await?;
            let verdict = match ruling.into_verdict() {
                Ok(verdict) => verdict,
                Err(Ruling::Failed(error)) => {
                    tracing::error!(
                        error,
                        tenant_id = check.tenant().0,
                        "the script could not decide a check"
                    );
                    return Err(Unruled::Outage);
                }
                Err(lack) => {
                    let supplying = Box::pin(self.supply(check, &lack, &readings, deadline));
                    match timeout_at(deadline.into(), supplying).await {
                        Ok(Ok(())) => {}
                        Ok(Err(Unseeded::LedgerAway)) => degraded = true,
                        Ok(Err(Unseeded::Failed)) | Err(_) => return Err(Unruled::Outage),
                    }
                    continue;
                }
            };
            let charged = verdict == Verdict::Admitted && !check.dry_run;
            let finding = |(claim, state): (&Claim, State)| match claim.leased {
                true => self.leases.finding(claim, state[0] == 1, now),
                false => claim.finding(state, now, charged),
            };
            return Ok(CheckResult {
                verdict,
                claim_results: check.claims.iter().zip(readings).map(finding).collect(),
                degraded: degraded || self.ledger_is_down(),
            });
        }
    }

    /// Has the script rule on the check once.
    pub(crate) async fn ask(
        &self,
        check: &Arc<Check>,
        deadline: Instant,
        degraded: bool,
    ) -> Result<(Ruling, Vec<State>, Time), Unruled> {
        let queue = &self.queues[self.names.partition(check.tenant()) % self.queues.len()];
        let mut alone = false;
        loop {
            let (answer, mut answered) = oneshot::channel();
            if !queue.push(Waiting { check: check.clone(), deadline, degraded, alone, answer }) {
                return Err(Unruled::Overload);
            }
            let answer = timeout_at(deadline.into(), &mut answered)
                .await
                .map(Result::ok)
                .unwrap_or_else(|_| {
                    // Either the combiner's answer is in by now, or it will see that we have given up.
                    check.given_up.store(true, Ordering::SeqCst);
                    answered.close();
                    answered.try_recv().ok()
                });
            match answer {
                Some(Answer::Ruled { ruling, readings, now }) => {
                    return Ok((ruling, readings, now));
                }
                Some(Answer::AgainAlone) => alone = true,
                Some(Answer::Again) if Instant::now() < deadline => {}
                _ => return Err(Unruled::Outage),
            }
        }
    }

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
        let mut pen = self.journal.begin_call(
            lane,
            self.clock.real_at(deadline),
            self.ledger_is_down(),
            &self.names,
        );
        let header = Header {
            deadline: session.clock.real_at(deadline),
            now,
            least_ttl_ms: self.least_ttl().0,
            trusted_since_us: session.began_us,
            abandoned_at: pen.abandoned_at,
            is_long: pen.is_long,
            partition: lane,
            segment: &pen.label,
        };
        let mut call = Call::new(&self.names, &header, batch.len());
        batch.sort_by_cached_key(|waiting| waiting.check.tenant());
        let mut pools = Vec::with_capacity(batch.len());
        for pool in batch.chunk_by(Waiting::pools_with) {
            pools.push(pool.len());
            call.add(
                pool.iter().map(|waiting| &*waiting.check),
                pool[0].degraded,
                &self.leases,
                now,
            );
        }
        let arguments: Vec<_> = call.arguments().into_iter().chain(pen.rewrite.take()).collect();
        let running = self.link.run::<Vec<u8>>(&session, lane, &DECIDE, &call.keys, &arguments);
        let result = timeout_at((deadline + WAY_BACK).into(), running)
            .await
            .unwrap_or(Err(RedisError::Silent));
        if let Some((time_us, _)) = result.as_deref().ok().and_then(reply::head) {
            session.clock.follow(time_us, sent);
        } else if matches!(result, Err(RedisError::Elsewhere)) {
            tokio::time::sleep(PAUSE).await;
        }
        Some(Returned { batch, pools, pen, now, tokens: call.tokens, result })
    }

    /// Answers the checks and books their admissions, in one step as far as posting can tell.
    fn answer(&self, Returned { batch, pools, pen, now, tokens, result }: Returned) {
        tokens.iter().for_each(|(counter, tokens)| self.leases.add(*counter, *tokens));
        let lane = pen.lane;
        self.journal.end_call(pen, |page| {
            let bytes = result.as_deref().unwrap_or_default();
            match reply::head(bytes) {
                Some((_, Status::Ran)) => {
                    if self.deliver(page, lane, bytes, batch, &pools, now).is_none() {
                        tracing::error!("the script's reply is cut short");
                        page.note_copy(lane, 0);
                    }
                    return;
                }
                Some((_, status)) => page.closed |= status == Status::Sealed,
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
        reply: &[u8],
        batch: Vec<Waiting>,
        pools: &[usize],
        now: Time,
    ) -> Option<()> {
        let (mut reply, mut batch) = (Reply::open(reply, pools.len())?, batch.into_iter());
        for &checks in pools {
            let (ruling, readings) = reply.next(&batch.as_slice().first()?.check.claims)?;
            let mut shares = Shares { ruling, readings, checks, now };
            for waiting in batch.by_ref().take(checks) {
                match shares.next(&waiting.check) {
                    Some((ruling, readings)) => {
                        self.deliver_one(page, lane, waiting, ruling, readings, now)
                    }
                    None => drop(waiting.answer.send(Answer::AgainAlone)),
                }
            }
        }
        Some(())
    }

    fn deliver_one(
        &self,
        page: &mut Page,
        lane: usize,
        Waiting { check, answer, .. }: Waiting,
        ruling: Ruling,
        readings: Vec<State>,
        now: Time,
    ) {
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
            if !(unheard && check.given_up.load(Ordering::SeqCst)) {
                page.copied().add(entry);
            }
        }
    }
}
