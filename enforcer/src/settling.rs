//! The end of a reservation: settled, cancelled or expired. The end is written to the ledger first.
//! Then the counters in Redis are raised, and the reservation's hold is freed.

use kontingent_counters::{Error, RegionId};
use kontingent_domain::{Amount, Duration, TenantId, Time};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    self as ledger, DEDUPLICATION_WINDOW, Item, ReservationEnd,
    reports::{self, EndOutcome, Recorded, Report, Sharing},
    totals::LedgerTotals,
};

use crate::{
    Enforcer,
    report_queue::Pending,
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

    /// The enforcer that made the reservation may have heard of a new plan or operation before this one. Then
    /// this waits for the change, since it would otherwise go by the earlier costs and prices. It also
    /// waits if `served` names an operation that it does not know.
    pub(crate) async fn hear_of(
        &self,
        reservation: &Reservation,
        served: &[(&str, i64)],
    ) -> Result<(), Problem> {
        let is_known =
            |(name, _): &(&str, i64)| self.snapshot.read().globals.operation(name).is_some();
        if self.has_heard_of(reservation) && served.iter().all(is_known) || self.catch_up().await {
            return Ok(());
        }
        self.free_slots(reservation).await;
        Err(Problem::new(
            Code::Unavailable,
            "this enforcer has not yet heard of the reservation's plan or operation",
        ))
    }

    fn has_heard_of(&self, reservation: &Reservation) -> bool {
        self.snapshot.read().has_heard_of(&reservation.estimate)
    }

    /// For work that is over, but cannot be billed yet.
    async fn free_slots(&self, reservation: &Reservation) {
        let tenant = reservation.estimate.account.tenant;
        let _ = self.counters.at_home(tenant).free_slots(tenant, reservation.id).await;
    }

    /// Turns quantities into units, at the costs that applied when the reservation was made. Call
    /// `hear_of` first.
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

    /// The estimate's one item, with another quantity.
    pub(crate) fn measure_quantity(
        &self,
        reservation: &Reservation,
        quantity: i64,
    ) -> Result<Vec<Item>, Problem> {
        let [item] = reservation.estimate.items[..] else {
            return Err(Problem::invalid(
                "quantity",
                "this reservation has several items; give `items`",
            ));
        };
        let least = self.snapshot.read().globals.min_quantities.get(&item.operation).copied();
        let cost = item.amount.units / item.amount.quantity.max(1);
        let amount = Amount::of_item(item.amount.requests, quantity.max(least.unwrap_or(0)), cost);
        Ok(vec![Item { amount: amount.ok_or(Code::QuantityTooLarge)?, ..item }])
    }

    /// Bills the items in place of the estimate. Returns their sum, and whether this is a repeat.
    pub(crate) async fn settle(
        &self,
        reservation: &Reservation,
        items: Vec<Item>,
    ) -> Result<(Amount, bool), Problem> {
        let total = items.iter().map(|item| item.amount).sum();
        match self.end(reservation, reservation.settlement(items, &self.store.clock)).await? {
            EndOutcome::Conflict => Err(Problem::new(
                Code::ReservationEnded,
                "it was settled or cancelled with other content",
            )),
            ended => Ok((total, ended == EndOutcome::AlreadyEnded)),
        }
    }

    pub(crate) async fn end(
        &self,
        reservation: &Reservation,
        ending: ReservationEnd,
    ) -> Result<EndOutcome, Problem> {
        let now = self.store.clock.now();
        // By now the ledger may have forgotten how it ended, and would bill it a second time.
        if now > reservation.expires_at() + DEDUPLICATION_WINDOW {
            let kept_until = self
                .ledger
                .run(reports::kept_until(&self.store.postgres.pool, reservation.id))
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
        self.hear_of(reservation, &[]).await?;
        match self.record(pending(reservation.clone(), ending), Default::default()).await {
            Ok(Recorded::End(outcome)) => Ok(outcome),
            Ok(_) => Err(Code::Internal.into()),
            Err(problem) => {
                self.free_slots(reservation).await;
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

    /// Ends a region's reservations that have expired, and frees the holds of those that the ledger
    /// has already ended. Any number of workers may run this at once.
    pub async fn expire_holds(&self, region: RegionId) -> Result<(), Error> {
        let (pool, counters) = (&self.store.postgres.pool, self.counters.in_region(region));
        let is_at_home = |tenant: TenantId| self.counters.home(tenant) == region;
        loop {
            let reading = ledger::any_unfreed(pool, is_at_home, UNFREED_PER_ROUND);
            let mut unfreed = self.ledger.run(reading).await?;
            let mut holds = counters.due_holds(&mut unfreed).await;
            holds.sort();
            holds.dedup();
            let is_freed = |id: &u128| holds.binary_search_by_key(id, |(id, _)| *id).is_err();
            let already_freed: Vec<_> =
                unfreed.into_iter().map(|(_, id)| id).filter(is_freed).collect();
            if !already_freed.is_empty() {
                self.ledger.run(ledger::mark_freed(pool, &already_freed)).await?;
            }

            let mut reservations: Vec<_> =
                holds.iter().filter_map(|(_, signed)| reservation::read_trusted(signed)).collect();
            // As in `hear_of`. A later round takes those that are left out.
            if !reservations.iter().all(|own| self.has_heard_of(own)) && !self.catch_up().await {
                tracing::warn!(
                    "some reservations cannot expire until this process has caught up with the catalog"
                );
                reservations.retain(|own| self.has_heard_of(own));
            }
            let now = self.store.clock.now();
            let expiries: Vec<_> = reservations
                .iter()
                .map(|reservation| pending(reservation.clone(), reservation.expiry(now)))
                .collect();
            let mut any_new = false;
            for batch in expiries.chunks(200) {
                let batch = Vec::from_iter(batch);
                let written = self.write_reports(&batch, Sharing::Whole).await?;
                self.mark_freed(&self.follow_in_counters(&batch, &written).await).await;
                // Those of tenants who have moved away are not where `follow_in_counters` has looked.
                let all = batch.iter().filter_map(|pending| pending.hold());
                let left_behind = Vec::from_iter(all.filter(|(tenant, _)| !is_at_home(*tenant)));
                counters.raise(&[], &LedgerTotals::default(), &left_behind).await?;
                let new = written
                    .recorded
                    .iter()
                    .filter(|own| **own == Recorded::End(EndOutcome::New))
                    .count();
                self.metrics.expired_reservations.inc_by(new as u64);
                any_new |= new > 0;
            }
            if !any_new && already_freed.len() < UNFREED_PER_ROUND as usize {
                return Ok(());
            }
        }
    }
}

fn pending(reservation: Reservation, ending: ReservationEnd) -> Pending {
    Pending { report: Report::End(ending), reservation: Some(reservation) }
}
