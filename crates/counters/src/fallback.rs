//! The script's twin: the same decision, on counters in this process's memory. It enforces limits
//! while Redis is down, and `twin_tests/` tests the script against it.

use foldhash::HashMap;
use kontingent_domain::{
    Rule, TenantId, Time,
    rule::{Log, Slots, State},
};

use crate::{
    Check, Claim, ClaimResult, FirstCheck, IdempotencyKey, Part, Verdict,
    redis_keys::GUARDS,
    results::{all_fit, results},
};

/// Beyond this, a check that needs a new counter is not admitted.
const MAX_CELLS: usize = 200_000;

/// The tenant, the scope and the cell's id.
type CellKey = (TenantId, u128, i64);

#[derive(Default)]
pub(crate) struct FallbackCounters {
    cells: HashMap<CellKey, Cell>,
    /// The first check that was admitted under each idempotency key.
    first_checks: HashMap<(TenantId, u128), (IdempotencyKey, Box<FirstCheck>)>,
    /// For each open reservation: its expiry, and the cells in which it has a concurrency slot.
    slots: HashMap<u128, (Time, Vec<CellKey>)>,
}

#[derive(Default)]
struct Cell {
    state: State,
    log: Log,
    slots: Slots,
    /// As the ledger last gave it.
    allowance: Option<i64>,
    /// When its state will be the same as if it had never been used.
    expires_at: i64,
}

impl Cell {
    fn read(&mut self, claim: &Claim, now: Time) -> State {
        match &claim.counter.limit.rule {
            _ if let Part::Allowance(own) = &claim.part => {
                [self.allowance.unwrap_or(own.estimate), 0, 0]
            }
            Rule::Quota(_) | Rule::Budget(_) => [self.state[0], claim.period.end.0, 0],
            Rule::SlidingLog(rule) => self.log.read(rule, now, claim.n),
            Rule::Concurrency(rule) => self.slots.read(rule, now),
            _ => self.state,
        }
    }
}

impl FallbackCounters {
    pub fn decide(&mut self, check: &Check, now: Time) -> (Verdict, Vec<ClaimResult>) {
        let tenant = check.tenant();
        // A `service` guard has one counter for all tenants.
        let cell_key = |claim: &Claim| {
            if claim.leased {
                (GUARDS, 0, claim.cell())
            } else {
                (tenant, claim.scope, claim.cell())
            }
        };
        let needs_room = check.idempotency_key.is_some()
            || check.claims.iter().any(|claim| !self.cells.contains_key(&cell_key(claim)));
        if needs_room && self.cells.len() + self.first_checks.len() >= MAX_CELLS {
            return (Verdict::Unavailable, Vec::new());
        }
        let states: Vec<_> = check
            .claims
            .iter()
            .map(|claim| self.cells.entry(cell_key(claim)).or_default().read(claim, now))
            .collect();
        let pairs = || check.claims.iter().zip(&states);
        let first = check.idempotency_key.as_ref().and_then(|idempotency_key| {
            let first = self.first_checks.get(&(tenant, idempotency_key.key_hash))?;
            (first.0.until > now
                && (idempotency_key.void.is_none() || idempotency_key.void != first.1.reservation))
                .then_some((idempotency_key, first))
        });
        let verdict = match first {
            Some((idempotency_key, (first, _)))
                if first.fingerprint != idempotency_key.fingerprint =>
            {
                Verdict::Conflict
            }
            Some((_, (_, first))) => Verdict::Replayed(first.clone()),
            None if all_fit(&check.claims, &states, now) => Verdict::Admitted,
            None => Verdict::Refused,
        };
        let charged = verdict == Verdict::Admitted && !check.dry_run;
        let claim_results = results(&check.claims, &states, now, charged);
        if !charged {
            return (verdict, claim_results);
        }

        for ((claim, state), claim_result) in pairs().zip(&claim_results) {
            let Some(rule) = &claim.counting_rule() else { continue };
            let cell = self.cells.entry(cell_key(claim)).or_default();
            cell.state = rule.charge(*state, now, claim.n);
            let mut expires_at =
                rule.left(cell.state, now).reset_ms.map_or(Time::END.0, |ms| now.0 + ms);
            match (rule, &check.hold) {
                _ if claim.n == 0 || !claim_result.fit.is_yes() => {}
                (Rule::SlidingLog(rule), _) => cell.log.record(rule, now, claim.n),
                (Rule::Concurrency(_), Some(hold)) => {
                    cell.slots.take(hold.id, hold.expires_at);
                    self.slots
                        .entry(hold.id)
                        .or_insert((hold.expires_at, Vec::new()))
                        .1
                        .push(cell_key(claim));
                    expires_at = hold.expires_at.0;
                }
                _ => {}
            }
            cell.expires_at = cell.expires_at.max(expires_at);
        }
        if let Some(idempotency_key) = &check.idempotency_key {
            let reservation = check.hold.as_ref().map(|hold| hold.reservation.clone());
            let first = Box::new(FirstCheck { entry: check.segment_entry().cloned(), reservation });
            self.first_checks
                .insert((tenant, idempotency_key.key_hash), (idempotency_key.clone(), first));
        }
        (verdict, claim_results)
    }

    /// Raises a quota to its ledger total, if that is more.
    pub fn raise(&mut self, cell_key: CellKey, used: i64, until: Time) {
        if used > 0 && (self.cells.len() < MAX_CELLS || self.cells.contains_key(&cell_key)) {
            let cell = self.cells.entry(cell_key).or_default();
            (cell.state[0], cell.expires_at) = (cell.state[0].max(used), until.0);
        }
    }

    pub fn set_allowance(&mut self, cell_key: CellKey, allowance: i64, until: Time) {
        if self.cells.len() < MAX_CELLS || self.cells.contains_key(&cell_key) {
            let cell = self.cells.entry(cell_key).or_default();
            (cell.allowance, cell.expires_at) = (Some(allowance), until.0);
        }
    }

    /// Frees the reservation's concurrency slots.
    pub fn free(&mut self, reservation: u128) {
        for cell_key in
            self.slots.remove(&reservation).into_iter().flat_map(|(_, cell_keys)| cell_keys)
        {
            self.cells.entry(cell_key).and_modify(|cell| cell.slots.free(reservation));
        }
    }

    pub fn clear(&mut self, tenant: TenantId, claims: &[Claim]) {
        for claim in claims {
            self.cells.remove(&(tenant, claim.scope, claim.cell()));
        }
    }

    pub fn forget_expired(&mut self, now: Time) {
        self.cells.retain(|_, cell| cell.expires_at > now.0);
        self.first_checks.retain(|_, (idempotency_key, _)| idempotency_key.until > now);
        self.slots.retain(|_, (expires_at, _)| *expires_at > now);
    }
}
