//! The end of a reservation: settled, cancelled or expired. The ledger comes first, and Redis then
//! follows it.

use std::io;

use kontingent_counters::{Error, QuotaCounter};
use kontingent_domain::{Amount, Duration, TenantId, Time};
use kontingent_http::{Code, Problem};
use kontingent_ledger::{
    self as ledger, DEDUPLICATION_WINDOW, Item, ReservationEnd, Usage,
    settlements::{self, EndOutcome},
    totals::LedgerTotals,
};
use tokio::time::timeout;

use crate::{
    Enforcer, claims,
    reservation::{self, Reservation},
};

/// However often it is extended. Less than `DEDUPLICATION_WINDOW`, so that its id never gets too old to settle.
const LONGEST_LIFE: Duration = Duration::days(30);
const LEDGER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);
const UNFREED_PER_ROUND: i64 = 2000;

impl Enforcer {
    pub(crate) fn reservation(&self, signed: &str) -> Result<Reservation, Problem> {
        self.signer.verify(signed).ok_or(Code::UnknownReservation.into())
    }

    /// Prices quantities as they were priced when the reservation was made.
    pub(crate) fn price(
        &self,
        reservation: &Reservation,
        items: &[(&str, i64)],
    ) -> Result<Vec<Item>, Problem> {
        let (snapshot, account) = (self.snapshot.read(), &reservation.estimate.account);
        let tenant = snapshot.tenants.get(&account.tenant).ok_or(Code::UnknownReservation)?;
        let terms = &tenant.subscription(account.subscription.billed()).terms;
        let price = |(index, &(name, quantity))| {
            terms
                .item(&snapshot.globals, name, quantity)
                .map_err(|problem| problem.about(format!("items[{index}]")))
        };
        items.iter().enumerate().map(price).collect()
    }

    /// Bills the items in place of the estimate. Returns their sum, and whether this is a repeat.
    pub(crate) async fn settle(
        &self,
        reservation: &Reservation,
        items: Vec<Item>,
    ) -> Result<(Amount, bool), Problem> {
        let now = self.store.clock.now();
        let total = items.iter().map(|item| item.amount).sum();
        if now > reservation.expires_at() + DEDUPLICATION_WINDOW {
            let kept = self
                .write_ledger(settlements::kept_until(&self.store.postgres.pool, reservation.id))
                .await;
            if kept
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
            .end(&[(reservation.clone(), reservation.settlement(items, &self.store.clock))])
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
                // The work is over, even if it cannot be billed yet.
                let _ = self
                    .counters
                    .free_slots(reservation.estimate.account.tenant, reservation.id)
                    .await;
                Err(problem)
            }
        }
    }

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
        if expires_at > reservation.estimate.at + LONGEST_LIFE {
            return Err(Problem::invalid(
                "reserve",
                format_args!("a reservation lasts at most {LONGEST_LIFE} in all"),
            ));
        }
        let open = self
            .counters
            .extend(reservation.estimate.account.tenant, reservation.id, expires_at)
            .await;
        open.map_err(|error| Problem::unavailable("Redis", error))?
            .then_some(expires_at)
            .ok_or_else(ended)
    }

    /// Bills the holds that have expired, and frees those that the ledger has already. Any number of
    /// workers may.
    pub async fn expire_holds(&self) -> Result<(), Error> {
        let pool = &self.store.postgres.pool;
        loop {
            let mut unfreed =
                self.write_ledger(ledger::any_unfreed(pool, UNFREED_PER_ROUND)).await?;
            let mut holds = self.counters.due_holds(&mut unfreed).await;
            holds.sort();
            holds.dedup();
            let is_gone = |id: &u128| holds.binary_search_by_key(id, |(id, _)| *id).is_err();
            let gone: Vec<_> = unfreed.into_iter().map(|(_, id)| id).filter(is_gone).collect();
            if !gone.is_empty() {
                self.write_ledger(ledger::mark_freed(pool, &gone)).await?;
            }

            let now = self.store.clock.now();
            let reservations =
                holds.iter().filter_map(|(_, signed)| reservation::read_trusted(signed));
            let expiries: Vec<_> =
                reservations.map(|held| (held.clone(), held.expiry(now))).collect();
            let mut any_new = false;
            for some in expiries.chunks(200) {
                any_new |= self.end(some).await?.contains(&EndOutcome::New);
            }
            if !any_new && gone.len() < UNFREED_PER_ROUND as usize {
                return Ok(());
            }
        }
    }

    async fn end(
        &self,
        endings: &[(Reservation, ReservationEnd)],
    ) -> sqlx::Result<Vec<EndOutcome>> {
        let usages = endings.iter().flat_map(|(held, ending)| [&held.estimate, &ending.billed]);
        let quotas = self.quotas_of(usages);
        let filters: Vec<_> = quotas.iter().map(|quota| quota.filter.clone()).collect();
        let over: Vec<_> =
            endings.iter().map(|(held, _)| (held.estimate.account.tenant, held.id)).collect();
        let endings: Vec<_> = endings.iter().map(|(_, ending)| ending.clone()).collect();

        let pool = &self.store.postgres.pool;
        let (outcomes, totals) = self
            .write_usage_of(
                over.first().map(|(tenant, _)| *tenant),
                settlements::record(pool, &endings, &filters),
            )
            .await?;
        // If this fails, a worker finds the holds among those that are not marked.
        let is_partial = outcomes.contains(&EndOutcome::Corrected)
            || is_carried(&quotas, endings.iter().map(|ending| &ending.billed));
        if self.follow_ledger(&quotas, totals, is_partial, &over).await {
            let _ = self
                .write_ledger(ledger::mark_freed(
                    pool,
                    &over.iter().map(|(_, id)| *id).collect::<Vec<_>>(),
                ))
                .await;
        }
        self.watch_usage(endings.iter().map(|ending| &ending.billed));
        Ok(outcomes)
    }

    pub(crate) fn quotas_of<'a>(
        &self,
        usages: impl IntoIterator<Item = &'a Usage>,
    ) -> Vec<QuotaCounter> {
        claims::quotas(&self.snapshot.read(), usages, self.store.clock.now())
    }

    /// Raises counters after usage was reported, now or else later. Returns whether it was now.
    /// The figures have only their `reported` part, and are `is_partial` if another has changed too.
    pub(crate) async fn follow_ledger(
        &self,
        quotas: &[QuotaCounter],
        mut totals: LedgerTotals,
        is_partial: bool,
        over: &[(TenantId, u128)],
    ) -> bool {
        if is_partial {
            // A refund counts only as far as there is usage, of which other enforcers may hold some.
            self.counters.raise_later(quotas);
            totals = self.write_ledger(self.counters.ledger_totals(quotas)).await.unwrap_or(totals);
        }
        let raising = timeout(
            self.counters.deadline().max(LEDGER_TIMEOUT / 5),
            self.counters.raise(quotas, &totals, over),
        );
        let raised = matches!(raising.await, Ok(Ok(_)));
        if !raised {
            self.counters.raise_later(quotas);
        }
        raised
    }

    /// The ledger takes a tenant's reports one after another. They wait for that here, so that a flood
    /// of them does not take all the writers' places.
    pub(crate) async fn write_usage_of<T>(
        &self,
        tenant: Option<TenantId>,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        let turns =
            &self.tenant_turns[tenant.map_or(0, |tenant| tenant.0 as usize) % ledger::TENANT_LOCKS];
        let _turn = timeout(LEDGER_TIMEOUT, turns.lock()).await.map_err(io::Error::from)?;
        self.write_ledger(work).await
    }

    /// Gives work with the ledger its turn, and a limit on its time.
    pub(crate) fn write_ledger<T>(
        &self,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> impl Future<Output = sqlx::Result<T>> {
        let work = Box::pin(work);
        let in_turn = timeout(LEDGER_TIMEOUT, async {
            let _turn = self.ledger_writers.acquire().await;
            work.await
        });
        self.store.postgres.unless_down(async { in_turn.await.map_err(io::Error::from)? })
    }
}

/// Whether a counter has some of this usage from before it last started again.
pub(crate) fn is_carried<'a>(
    quotas: &[QuotaCounter],
    usages: impl Iterator<Item = &'a Usage>,
) -> bool {
    let restarted: Vec<_> = quotas
        .iter()
        .map(|quota| &quota.filter)
        .filter(|filter| filter.restart.is_some())
        .collect();
    usages.map(|usage| &usage.account).any(|account| {
        restarted.iter().any(|filter| {
            filter.tenant_id == account.tenant
                && filter.is_from_before_restart(account.subscription)
        })
    })
}
