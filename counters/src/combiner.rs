//! Checks that wait while a call is in flight travel together in the next.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use kontingent_domain::Time;
use kontingent_ledger::Entry;
use tokio::time::timeout_at;

use crate::{
    Counters, RedisError,
    call::{Call, Header, Reply, Ruling, Status},
    journal::{Page, Pen},
    link::Session,
    queue::{Answer, Waiting},
    scripts::DECIDE,
};

/// For a call that ran just within its deadline to come back.
const WAY_BACK: Duration = Duration::from_millis(50);
/// Before a call that a cluster has turned away is made again.
const PAUSE: Duration = Duration::from_millis(2);

impl Counters {
    pub(crate) async fn combine(self: Arc<Self>, lane: usize) {
        let mut batch = Vec::new();
        loop {
            self.queues[lane].take(&mut batch).await;
            if let Ok(session) = self.link.session(lane) {
                self.call(lane, &session, &mut batch).await;
            }
            batch.clear();
        }
    }

    async fn call(&self, lane: usize, session: &Session, batch: &mut Vec<Waiting>) {
        let (sent, now) = (Instant::now(), self.clock.now());
        let deadline = batch.iter().map(|waiting| waiting.deadline).max().unwrap_or(sent);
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
        for waiting in batch.iter() {
            call.add(&waiting.ticket.check, waiting.degraded, &self.leases, now);
        }
        let arguments: Vec<_> = [call.finish()].into_iter().chain(pen.rewrite.clone()).collect();
        let running = self.link.run::<Vec<u8>>(session, lane, &DECIDE, &call.keys, &arguments);
        let result = timeout_at((deadline + WAY_BACK).into(), running)
            .await
            .unwrap_or(Err(RedisError::Silent));
        call.tokens.iter().for_each(|(counter, tokens)| self.leases.add(*counter, *tokens));

        let reply = result.as_deref().ok().and_then(Reply::open);
        if let Some((time_us, ..)) = reply {
            session.clock.follow(time_us, sent);
        }
        match reply {
            Some((_, Status::Ran, reply)) => return self.deliver(pen, reply, batch, now),
            Some((_, status, _)) => {
                self.journal.end_call(pen, |page| page.closed |= status == Status::Sealed)
            }
            None if matches!(result, Err(RedisError::Elsewhere)) => {
                self.journal.end_call(pen, |_| {});
                tokio::time::sleep(PAUSE).await;
            }
            // It may have run, so it is never sent again.
            None => return self.journal.end_call(pen, |page| page.note_copy(lane, 0)),
        }
        batch.drain(..).for_each(|waiting| drop(waiting.answer.send(Answer::Again)));
    }

    /// Answers the checks and books their admissions, in one step as far as posting can tell.
    fn deliver(&self, pen: Pen, mut reply: Reply, batch: &mut Vec<Waiting>, now: Time) {
        let lane = pen.lane;
        self.journal.end_call(pen, |page: &mut Page| {
            for Waiting { ticket, answer, .. } in batch.drain(..) {
                let check = &ticket.check;
                let Some((ruling, readings)) = reply.next(check.claims.len()) else {
                    tracing::error!("the script's reply is cut short");
                    return page.note_copy(lane, 0);
                };
                let first: Option<Entry> = match &ruling {
                    Ruling::Replayed { entry, .. } if !check.dry_run => {
                        rmp_serde::from_slice(entry).ok()
                    }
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
        });
    }
}
