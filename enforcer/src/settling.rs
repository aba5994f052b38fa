//! The end of a reservation: settled, cancelled or expired. The end is written to the ledger first.
//! Then the counters in Redis are raised, and the reservation's hold is freed.

use kontingent_counters::Error;
use kontingent_domain::{Amount, Duration, Time};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    self as ledger, DEDUPLICATION_WINDOW, Item, ReservationEnd,
    settlements::{self, EndOutcome},
};

use crate::{
    Enforcer,
    raising::predates_restart,
    reservation::{self, Reservation},
};

/// A reservation's longest life, however often it is extended. It is less than
/// `DEDUPLICATION_WINDOW`, so that its id never gets too old to settle.
const MAX_LIFETIME: Duration = Duration::days(30);
const UNFREED_PER_ROUND: i64 = 2000;

impl Enforcer {
    pub(crate) fn verify_reservation(&self, signed: &str) -> Result<Reservation, Problem> {
        self.reservation_signer.verify(signed).ok_or(Code::UnknownReservation.into())
    }

    /// Turns quantities into units, at the costs that applied when the reservation was made.
    pub(crate) fn measure_settlement(
        &self,
        reservation: &Reservation,
        items: &[(&str, i64)],
    ) -> Result<Vec<Item>, Problem> {
        let (snapshot, account) = (self.snapshot.read(), &reservation.estimate.account);
        let tenant = snapshot.tenants.get(&account.tenant).ok_or(Code::UnknownReservation)?;
        let terms = &tenant.subscription(account.subscription.billed()).terms;
        let measure = |(index, &(name, quantity))| {
            terms
                .reported_item(&snapshot.globals, name, quantity)
                .map_err(|problem| problem.with_field(format!("items[{index}]")))
        };
        items.iter().enumerate().map(measure).collect()
    }

    /// Bills the items in place of the estimate. Returns their sum, and whether this is a repeat.
    pub(crate) async fn settle(
        &self,
        reservation: &Reservation,
        items: Vec<Item>,
    ) -> Result<(Amount, bool), Problem> {
        let now = self.store.clock.now();
        let total = items.iter().map(|item| item.amount).sum();
        // By now the ledger may have forgotten how it ended, and would bill it a second time.
        if now > reservation.expires_at() + DEDUPLICATION_WINDOW {
            let kept_until = self
                .ledger
                .run(settlements::kept_until(&self.store.postgres.pool, reservation.id))
                .await;
            if kept_until
                .map_err(|error| Problem::unavailable("Postgres", error))?
                .is_none_or(|until| until < now)
            {
                return Err(Problem::new(
                    Code::ReservationEnded,
                    "it expired more than 35 days ago",
                ));
            }
        }
        match self
            .end_reservations(&[(
                reservation.clone(),
                reservation.settlement(items, &self.store.clock),
            )])
            .await
            .as_deref()
        {
            Ok([EndOutcome::Conflict]) => Err(Problem::new(
                Code::ReservationEnded,
                "it was settled or cancelled with other content",
            )),
            Ok(ended) => Ok((total, ended == [EndOutcome::AlreadyEnded])),
            Err(error) => {
                let problem = Problem::unavailable("Postgres", error);
                // The work is over, so free its concurrency slots even though it cannot be billed
                // yet.
                let _ = self
                    .counters
                    .free_slots(reservation.estimate.account.tenant, reservation.id)
                    .await;
                Err(problem)
            }
        }
    }

    /// Makes an open reservation expire `by` from now. Returns the new expiry.
    pub(crate) async fn extend(
        &self,
        reservation: &Reservation,
        by: Duration,
    ) -> Result<Time, Problem> {
        let expires_at = self.store.clock.now() + by;
        let ended = || {
            Problem::new(
                Code::ReservationEnded,
                "it has ended or expired; an expired one can still be settled",
            )
        };
        if expires_at > reservation.estimate.at + MAX_LIFETIME {
            return Err(Problem::invalid(
                "reserve",
                format_args!("a reservation lasts at most {MAX_LIFETIME} in all"),
            ));
        }
        let was_open = self
            .counters
            .extend(reservation.estimate.account.tenant, reservation.id, expires_at)
            .await;
        was_open
            .map_err(|error| Problem::unavailable("Redis", error))?
            .then_some(expires_at)
            .ok_or_else(ended)
    }

    /// Ends the reservations that have expired, and frees the holds of those that the ledger has
    /// already ended. Any number of workers may run this at once.
    pub async fn expire_holds(&self) -> Result<(), Error> {
        let pool = &self.store.postgres.pool;
        loop {
            let mut unfreed = self.ledger.run(ledger::any_unfreed(pool, UNFREED_PER_ROUND)).await?;
            let mut holds = self.counters.due_holds(&mut unfreed).await;
            holds.sort();
            holds.dedup();
            let is_freed = |id: &u128| holds.binary_search_by_key(id, |(id, _)| *id).is_err();
            let already_freed: Vec<_> =
                unfreed.into_iter().map(|(_, id)| id).filter(is_freed).collect();
            if !already_freed.is_empty() {
                self.ledger.run(ledger::mark_freed(pool, &already_freed)).await?;
            }

            let now = self.store.clock.now();
            let reservations =
                holds.iter().filter_map(|(_, signed)| reservation::read_trusted(signed));
            let expiries: Vec<_> = reservations
                .map(|reservation| (reservation.clone(), reservation.expiry(now)))
                .collect();
            let mut any_new = false;
            for batch in expiries.chunks(200) {
                any_new |= self.end_reservations(batch).await?.contains(&EndOutcome::New);
            }
            if !any_new && already_freed.len() < UNFREED_PER_ROUND as usize {
                return Ok(());
            }
        }
    }

    async fn end_reservations(
        &self,
        endings: &[(Reservation, ReservationEnd)],
    ) -> sqlx::Result<Vec<EndOutcome>> {
        let usages = endings
            .iter()
            .flat_map(|(reservation, ending)| [&reservation.estimate, &ending.billed]);
        let quotas = self.quota_counters_of(usages);
        let filters: Vec<_> = quotas.iter().map(|quota| quota.filter.clone()).collect();
        let ended_holds: Vec<_> = endings
            .iter()
            .map(|(reservation, _)| (reservation.estimate.account.tenant, reservation.id))
            .collect();
        let endings: Vec<_> = endings.iter().map(|(_, ending)| ending.clone()).collect();

        let pool = &self.store.postgres.pool;
        let (outcomes, totals) = self
            .ledger
            .run_for_tenant(
                ended_holds.first().map(|(tenant, _)| *tenant),
                settlements::record(pool, &endings, &filters),
            )
            .await?;
        let other_parts_changed = outcomes.contains(&EndOutcome::Corrected)
            || predates_restart(&quotas, endings.iter().map(|ending| &ending.billed));
        // If the raise fails, the holds are not marked as freed, and `expire_holds` finds them.
        if self.raise_counters(&quotas, totals, other_parts_changed, &ended_holds).await {
            let _ = self
                .ledger
                .run(ledger::mark_freed(
                    pool,
                    &ended_holds.iter().map(|(_, id)| *id).collect::<Vec<_>>(),
                ))
                .await;
        }
        self.watch_reported_usage(endings.iter().map(|ending| &ending.billed));
        Ok(outcomes)
    }
}
