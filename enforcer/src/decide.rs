//! The decision: who asks for what, by the catalog in memory alone, and what the counters say to it.

use std::{sync::Arc, time::Instant};

use kontingent_counters::{Check, Claims, Hold, IdempotencyKey, Verdict};
use kontingent_domain::{Amount, MAX_COUNT, OnExpiry, OnOutage, Status, Time, Unrouted, digest};
use kontingent_http::{Code, Problem, RequestId};
use kontingent_ledger::{Account, Entry, Item, KeyedCheck, ReservationAttempt, Usage};

use crate::{
    Caller, CheckRequest, Decision, Enforcer, Requested, claims,
    jwt::Unverified,
    reservation::Reservation,
    snapshot::{Globals, Operation, Snapshot, Terms, View},
};

pub(crate) struct Prepared {
    /// As it stands if no limit objects.
    pub decision: Decision,
    /// `None` where no limit has a say.
    pub check: Option<Arc<Check>>,
}

/// Operations with their quantities.
type Wanted<'a> = Vec<(&'a Operation, i64)>;

impl Enforcer {
    /// A refusal is a decision. A problem is the caller's own mistake.
    pub async fn decide(
        &self,
        ask: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        let began = Instant::now();
        let decision = match ask.who {
            Caller::Jwt(jwt) => Box::pin(self.decide_by_jwt(jwt, ask, request_id)).await?,
            _ => self.decide_known(ask, request_id).await?,
        };
        self.metrics.count(&decision, began.elapsed());
        tracing::debug!(%request_id, code = decision.code.name(), tenant = decision.tenant.as_deref(), "decided");
        Ok(decision)
    }

    async fn decide_by_jwt(
        &self,
        jwt: &[u8],
        ask: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        match self.verifier.verify(jwt, self.counters.deadline()).await {
            Ok(caller) => {
                let user = ask.user.or_else(|| caller.user.clone());
                self.decide_known(
                    CheckRequest { who: Caller::Tenant(&caller.tenant), user, ..ask },
                    request_id,
                )
                .await
            }
            Err(unverified) => {
                let decision = self
                    .decide_known(CheckRequest { who: Caller::Anonymous, ..ask }, request_id)
                    .await?;
                let cannot_tell =
                    unverified == Unverified::NoKeys && decision.code == Code::InvalidKey;
                Ok(if cannot_tell {
                    Decision::new(Code::Unavailable, request_id)
                } else {
                    decision
                })
            }
        }
    }

    async fn decide_known(
        &self,
        ask: CheckRequest<'_>,
        request_id: RequestId,
    ) -> Result<Decision, Problem> {
        let now = self.store.clock.now();
        let (Prepared { mut decision, check }, is_watched) = {
            let snapshot = self.snapshot.read();
            (self.prepare(&snapshot, ask, now, request_id)?, snapshot.globals.has_quota_webhooks)
        };
        let Some(check) = check else {
            decision.degraded = self.counters.ledger_is_down();
            return Ok(decision);
        };
        let outcome = match check.idempotency_key {
            None => self.counters.decide(&check).await,
            Some(_) => Box::pin(self.decide_under_key(&check)).await,
        };
        if outcome.verdict == Verdict::Conflict {
            return Err(Problem::new(
                Code::IdempotencyConflict,
                "this idempotency key was admitted for a different check",
            ));
        }
        self.count_refusals(&check, &outcome, now);
        if is_watched && !check.dry_run {
            self.alerts.watch(&check, &outcome);
        }
        decision.conclude(&check, outcome);
        Ok(decision)
    }

    pub(crate) fn prepare(
        &self,
        snapshot: &Snapshot,
        ask: CheckRequest,
        now: Time,
        request_id: RequestId,
    ) -> Result<Prepared, Problem> {
        let mut decision = Decision::new(Code::Ok, request_id);
        let wanted = resolve(&snapshot.globals, ask.what);
        let public = wanted.iter().flatten().filter(|(operation, _)| operation.public).count();
        decision.operation =
            wanted.iter().flatten().next().map(|(operation, _)| operation.name.clone());
        let (tenant, key) = match ask.who {
            Caller::Key(secret) => snapshot.key(secret, now).unzip(),
            Caller::Tenant(name) => (snapshot.tenant_named(name), None),
            Caller::KeyOf(name, key) => (snapshot.tenant_named(name), Some(key)),
            Caller::Anonymous | Caller::Jwt(_) => (None, None),
        };

        let check = match (tenant, wanted) {
            (_, Err(Code::AmbiguousPath)) => Err(Code::AmbiguousPath),
            (_, Ok(wanted)) if public == wanted.len() => {
                anonymous(&snapshot.globals, &ask, &wanted, true)
            }
            (_, Ok(_)) if public > 0 => {
                return Err(Problem::invalid(
                    "items",
                    "a public operation has no tenant, so it cannot share a check with one that has",
                ));
            }
            (None, wanted) => {
                decision.code = Code::InvalidKey;
                anonymous(&snapshot.globals, &ask, &wanted.unwrap_or_default(), false)
                    .or(Err(Code::InvalidKey))
            }
            (Some(tenant), wanted) => {
                (decision.tenant, decision.key_id) = (Some(tenant.name.clone()), key);
                let view = tenant.view(now);
                let account = Account { key, user: ask.user.clone(), ..view.account() };
                let key_allows = |operation: &Operation| snapshot.key_allows(key, operation.id);
                entitled(tenant.status, &view.terms, wanted, key_allows).map(|(wanted, items)| {
                    decision.units = items.iter().map(|item| item.amount.units).sum();
                    self.check_for(
                        snapshot,
                        &view,
                        &ask,
                        &wanted,
                        Usage { account, at: now, items },
                    )
                })
            }
        };
        let check = check.inspect_err(|code| decision.code = *code).ok();
        Ok(Prepared {
            decision,
            check: check
                .filter(|check| check.entry.is_some() || !check.claims.is_empty())
                .map(Arc::new),
        })
    }

    fn check_for(
        &self,
        snapshot: &Snapshot,
        view: &View,
        ask: &CheckRequest,
        wanted: &Wanted,
        usage: Usage,
    ) -> Check {
        let mut claims = Claims::new(
            &usage.items,
            ask.attributes(usage.account.key, false),
            ask.challenge_passed,
        );
        claims::add_tenant(&mut claims, snapshot, view);
        claims.add_guards(&snapshot.globals.service_guards);
        let mut check = Check {
            claims: claims.into_vec(),
            dry_run: ask.dry_run,
            on_outage: on_outage(wanted),
            ..Check::default()
        };

        let window = self.settings.idempotency_window;
        check.idempotency_key = ask.idempotency_key.as_ref().map(|key| IdempotencyKey {
            key_hash: digest([key.as_bytes()]),
            fingerprint: ask.fingerprint(&usage),
            until: usage.at + window,
            void: None,
        });
        let reserve = ask
            .reserve
            .or_else(|| wanted.iter().filter_map(|(operation, _)| operation.reserve).max());
        check.entry = Some(match (reserve.filter(|_| !ask.dry_run), &check.idempotency_key) {
            (Some(reserve), idempotency_key) => {
                let released =
                    wanted.iter().filter(|(operation, _)| operation.on_expiry == OnExpiry::Release);
                let released = released.map(|(operation, _)| operation.id).collect();
                let attempt = idempotency_key.as_ref().map(|idempotency_key| {
                    let (tenant, key) = (
                        usage.account.tenant.0.to_le_bytes(),
                        idempotency_key.key_hash.to_le_bytes(),
                    );
                    let work_hash =
                        digest([&tenant[..], &key, &idempotency_key.fingerprint.to_le_bytes()]);
                    ReservationAttempt { work_hash, window, asked_at: self.store.clock.real() }
                });
                let reservation = Reservation::new(usage, reserve, released, attempt);
                let signed = self.signer.sign(&reservation);
                check.hold = Some(Hold {
                    id: reservation.id,
                    expires_at: reservation.expires_at(),
                    reservation: signed,
                });
                Entry::Ended(reservation.expiry(reservation.expires_at()))
            }
            (None, Some(idempotency_key)) => {
                let fingerprint = Some(idempotency_key.fingerprint);
                Entry::Keyed(KeyedCheck {
                    key_hash: idempotency_key.key_hash,
                    window,
                    usage,
                    fingerprint,
                })
            }
            (None, None) => Entry::Checked(usage),
        });
        check
    }
}

fn resolve<'a>(globals: &'a Globals, what: Requested) -> Result<Wanted<'a>, Code> {
    match what {
        Requested::Route { method, target, quantity } => match globals.route(method, target) {
            Ok(operation) => Ok(vec![(operation, quantity)]),
            Err(Unrouted::Ambiguous) => Err(Code::AmbiguousPath),
            Err(Unrouted::Unknown) => Err(Code::UnknownOperation),
        },
        Requested::Items(items) => {
            let find = |(name, quantity): &(&str, i64)| Some((globals.operation(name)?, *quantity));
            items.iter().map(find).collect::<Option<_>>().ok_or(Code::UnknownOperation)
        }
    }
}

/// Whether the tenant may ask for this at all, and what it then amounts to.
fn entitled<'a>(
    status: Status,
    terms: &Terms,
    wanted: Result<Wanted<'a>, Code>,
    key_allows: impl Fn(&Operation) -> bool,
) -> Result<(Wanted<'a>, Vec<Item>), Code> {
    if status == Status::Suspended {
        return Err(Code::TenantSuspended);
    } else if terms.version.is_none() {
        return Err(Code::NoPlan);
    }
    let wanted = wanted?;
    if !wanted.iter().all(|(operation, _)| terms.allows(operation) && key_allows(operation)) {
        return Err(Code::OperationNotAllowed);
    }
    let items = measure(&wanted, |operation| terms.cost(operation))?;
    Ok((wanted, items))
}

fn measure(wanted: &Wanted, cost: impl Fn(&Operation) -> i64) -> Result<Vec<Item>, Code> {
    let item = |&(operation, quantity): &(&Operation, i64)| {
        let amount = Amount::of_item(operation.requests, quantity, cost(operation))?;
        operation
            .max_quantity
            .is_none_or(|max| quantity <= max)
            .then_some(Item { operation: operation.id, amount })
    };
    let items: Vec<_> =
        wanted.iter().map(item).collect::<Option<_>>().ok_or(Code::QuantityTooLarge)?;
    let total: Amount = items.iter().map(|item| item.amount).sum();
    if total.quantity.max(total.units) <= MAX_COUNT {
        Ok(items)
    } else {
        Err(Code::QuantityTooLarge)
    }
}

/// A check that only guards apply to: for a public operation, or without a valid credential.
fn anonymous(
    globals: &Globals,
    ask: &CheckRequest,
    wanted: &Wanted,
    is_public: bool,
) -> Result<Check, Code> {
    let items = match measure(wanted, |operation| operation.cost) {
        Err(code) if is_public => return Err(code),
        Ok(items) if !items.is_empty() => items,
        // Asking for something that cannot be had is an attempt too.
        _ => vec![Item {
            operation: Claims::NO_OPERATION,
            amount: Amount { requests: 1, quantity: 1, units: 1 },
        }],
    };
    let mut claims = Claims::new(&items, ask.attributes(None, true), ask.challenge_passed);
    claims.add_guards(&globals.guards);
    if is_public {
        claims.add_guards(&globals.service_guards);
    }
    Ok(Check {
        claims: claims.into_vec(),
        dry_run: ask.dry_run,
        on_outage: on_outage(wanted),
        ..Check::default()
    })
}

fn on_outage(wanted: &Wanted) -> OnOutage {
    let all_allow = !wanted.is_empty()
        && wanted.iter().all(|(operation, _)| operation.on_outage == OnOutage::Allow);
    if all_allow { OnOutage::Allow } else { OnOutage::Deny }
}
