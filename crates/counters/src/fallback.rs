//! The script's twin: the same decision, on counts in this process's memory. It holds checks to
//! their limits while Redis is away, and is what the script is tested against.

use foldhash::HashMap;
use kontingent_domain::{
    Rule, TenantId, Time,
    rule::{Log, Slots, State},
};

use crate::{Check, Claim, ClaimResult, Enforcement, IdempotencyKey, Verdict};

/// Past this, a check that needs a new count is not admitted.
const MAX_CELLS: usize = 200_000;

type Place = (TenantId, u128, i64);

#[derive(Default)]
pub(crate) struct Local {
    cells: HashMap<Place, Cell>,
    /// With each first check's reservation.
    firsts: HashMap<(TenantId, u128), (IdempotencyKey, Option<String>)>,
    /// Where each open reservation has concurrency slots.
    slots: HashMap<u128, (Time, Vec<Place>)>,
}

#[derive(Default)]
struct Cell {
    state: State,
    log: Log,
    slots: Slots,
    /// When it will be as good as new.
    expires_at: i64,
}

impl Cell {
    fn read(&mut self, claim: &Claim, now: Time) -> State {
        match &claim.counter.limit.rule {
            Rule::Quota(_) => [self.state[0], claim.period.end.0, 0],
            Rule::SlidingLog(rule) => self.log.read(rule, now, claim.n),
            Rule::Concurrency(rule) => self.slots.read(rule, now),
            _ => self.state,
        }
    }
}

impl Local {
    pub fn decide(&mut self, check: &Check, now: Time) -> (Verdict, Vec<ClaimResult>) {
        let tenant = check.tenant();
        let place = |claim: &Claim| (tenant, claim.scope, claim.cell());
        // A `service` guard is one count for all tenants.
        let place = |claim: &Claim| {
            if claim.leased { (TenantId(0), 0, claim.cell()) } else { place(claim) }
        };
        let needs_room = check.idempotency_key.is_some()
            || check.claims.iter().any(|claim| !self.cells.contains_key(&place(claim)));
        if needs_room && self.cells.len() + self.firsts.len() >= MAX_CELLS {
            return (Verdict::Unavailable, Vec::new());
        }
        let readings: Vec<_> = check
            .claims
            .iter()
            .map(|claim| self.cells.entry(place(claim)).or_default().read(claim, now))
            .collect();
        let pairs = || check.claims.iter().zip(&readings);
        let fits = |claim: &Claim, state: &State| {
            claim.counter.limit.rule.fit(*state, now, claim.n).is_yes()
        };

        let first = check.idempotency_key.as_ref().and_then(|idempotency_key| {
            let first = self.firsts.get(&(tenant, idempotency_key.key_hash))?;
            (first.0.until > now
                && (idempotency_key.void.is_none() || idempotency_key.void != first.1))
                .then_some((idempotency_key, first))
        });
        let verdict = match first {
            Some((idempotency_key, (first, _)))
                if first.fingerprint != idempotency_key.fingerprint =>
            {
                Verdict::Conflict
            }
            Some((_, (_, reservation))) => Verdict::Replayed(reservation.clone()),
            None if pairs().all(|(claim, state)| {
                claim.enforcement != Enforcement::Enforced || fits(claim, state)
            }) =>
            {
                Verdict::Admitted
            }
            None => Verdict::Refused,
        };
        let charged = verdict == Verdict::Admitted && !check.dry_run;
        let claim_results: Vec<_> =
            pairs().map(|(claim, state)| claim.finding(*state, now, charged)).collect();
        if !charged {
            return (verdict, claim_results);
        }

        for ((claim, state), finding) in pairs().zip(&claim_results) {
            let (cell, rule) =
                (self.cells.entry(place(claim)).or_default(), &claim.counter.limit.rule);
            cell.state = rule.charge(*state, now, claim.n);
            let mut expires_at = finding.left.reset_ms.map_or(Time::END.0, |ms| now.0 + ms);
            match (rule, &check.hold) {
                _ if claim.n == 0 || !finding.fit.is_yes() => {}
                (Rule::SlidingLog(rule), _) => cell.log.record(rule, now, claim.n),
                (Rule::Concurrency(_), Some(hold)) => {
                    cell.slots.take(hold.id, hold.expires_at);
                    self.slots
                        .entry(hold.id)
                        .or_insert((hold.expires_at, Vec::new()))
                        .1
                        .push(place(claim));
                    expires_at = hold.expires_at.0;
                }
                _ => {}
            }
            cell.expires_at = cell.expires_at.max(expires_at);
        }
        if let Some(idempotency_key) = &check.idempotency_key {
            let reservation = check.hold.as_ref().map(|hold| hold.reservation.clone());
            self.firsts
                .insert((tenant, idempotency_key.key_hash), (idempotency_key.clone(), reservation));
        }
        (verdict, claim_results)
    }

    /// Lets a quota start from what the ledger says, if that is more.
    pub fn raise(&mut self, place: Place, used: i64, until: Time) {
        if used > 0 && (self.cells.len() < MAX_CELLS || self.cells.contains_key(&place)) {
            let cell = self.cells.entry(place).or_default();
            (cell.state[0], cell.expires_at) = (cell.state[0].max(used), until.0);
        }
    }

    pub fn free(&mut self, reservation: u128) {
        for place in self.slots.remove(&reservation).into_iter().flat_map(|(_, places)| places) {
            self.cells.entry(place).and_modify(|cell| cell.slots.free(reservation));
        }
    }

    pub fn clear(&mut self, tenant: TenantId, claims: &[Claim]) {
        for claim in claims {
            self.cells.remove(&(tenant, claim.scope, claim.cell()));
        }
    }

    pub fn forget_expired(&mut self, now: Time) {
        self.cells.retain(|_, cell| cell.expires_at > now.0);
        self.firsts.retain(|_, (idempotency_key, _)| idempotency_key.until > now);
        self.slots.retain(|_, (expires_at, _)| *expires_at > now);
    }
}
