//! The half of a decision that needs only the snapshot: who the caller is, which operations it asks
//! for, whether it may, and what to ask of the counters. Nothing here waits for a store.

use std::sync::Arc;

use kontingent_counters::{Check, Claims, Hold, IdempotencyKey};
use kontingent_domain::{Amount, MAX_COUNT, OnExpiry, OnOutage, Status, Time, Unrouted, digest};
use kontingent_http::{Code, Problem, RequestId};
use kontingent_ledger::{Account, Entry, Item, KeyedCheck, ReservationAttempt, Usage};

use crate::{
    Caller, CheckRequest, Decision, Enforcer, Requested, claims,
    decision::HeaderStyles,
    receipt::OutcomeRules,
    reservation::{Origin, Reservation},
    snapshot::{ActiveLimits, Globals, Operation, Snapshot, Terms},
};

pub(crate) struct Prepared {
    /// The decision, unless a limit refuses.
    pub decision: Decision,
    /// `None` if the counters need not be asked.
    pub check: Option<Arc<Check>>,
    pub outcome_rules: OutcomeRules,
}

/// The requested operations, each with its quantity.
type WantedOperations<'a> = Vec<(&'a Operation, i64)>;

impl Enforcer {
    pub(crate) fn prepare(
        &self,
        snapshot: &Snapshot,
        request: CheckRequest,
        now: Time,
        request_id: RequestId,
    ) -> Result<Prepared, Problem> {
        let mut decision = Decision::new(Code::Ok, request_id);
        decision.header_styles = HeaderStyles::new(&snapshot.globals.gateway, now);
        let wanted = find_operations(&snapshot.globals, request.requested);
        let public_count =
            wanted.iter().flatten().filter(|(operation, _)| operation.public).count();
        decision.operation =
            wanted.iter().flatten().next().map(|(operation, _)| operation.name.clone());
        let operations = || wanted.iter().flatten().map(|(operation, _)| *operation);
        decision.max_duration = operations().filter_map(|own| own.max_duration).min();
        decision.max_response_bytes = operations().filter_map(|own| own.max_response_bytes).min();
        let outcome_rules = OutcomeRules {
            bill_on: operations()
                .find_map(|own| own.bill_on.as_ref())
                .map(|all| all.iter().copied().collect()),
            ends_reservation: operations().any(|own| own.end_with_response),
        };
        let (tenant, key) = match request.caller {
            Caller::Key(secret) => snapshot.find_key(secret, now).unzip(),
            Caller::Tenant(name) => (snapshot.tenant_named(name), None),
            Caller::KeyById(name, key) => (
                snapshot.tenant_named(name).map(|tenant| snapshot.counted_as(tenant, Some(key))),
                Some(key),
            ),
            Caller::Anonymous | Caller::Jwt(_) => (None, None),
        };
        let is_keyless = matches!(request.caller, Caller::Anonymous)
            && operations().all(|own| own.anonymous || own.public);

        let check = match (tenant, wanted) {
            (_, Err(Code::AmbiguousPath)) => Err(Code::AmbiguousPath),
            (_, Ok(wanted)) if is_keyless || public_count == wanted.len() => {
                guards_check(&snapshot.globals, &request, &wanted, true)
            }
            (_, Ok(_)) if public_count > 0 => {
                return Err(Problem::invalid(
                    "items",
                    "a public operation has no tenant, so it cannot share a check with one that has",
                ));
            }
            (None, wanted) => {
                decision.code = Code::InvalidKey;
                guards_check(&snapshot.globals, &request, &wanted.unwrap_or_default(), false)
                    .or(Err(Code::InvalidKey))
            }
            (Some(tenant), wanted) => {
                (decision.tenant, decision.key_id) = (Some(tenant.name.clone()), key);
                decision.is_test = tenant.id.is_for_tests();
                let active = tenant.limits_at(now);
                decision.offer = active.terms.offer.clone();
                let project = match request.project {
                    Some(name) => snapshot.projects.find(tenant.id, name),
                    None => snapshot.key_project(key),
                };
                decision.project = snapshot.projects.name(project).cloned();
                let is_unknown = request.project.is_some() && project.is_none();
                let wanted = if is_unknown { Err(Code::UnknownProject) } else { wanted };
                let account =
                    Account { project, key, user: request.user.clone(), ..active.account() };
                let key_allows = |operation: &Operation| snapshot.key_allows(key, operation.id);
                entitled_items(tenant.status, &active.terms, wanted, key_allows).map(
                    |(wanted, items)| {
                        decision.units = items.iter().map(|item| item.amount.units).sum();
                        self.tenant_check(
                            snapshot,
                            &active,
                            &request,
                            &wanted,
                            Usage { account, at: now, items },
                        )
                    },
                )
            }
        };
        let check = check.inspect_err(|code| decision.code = *code).ok();
        Ok(Prepared {
            decision,
            outcome_rules,
            check: check
                .filter(|check| check.entry.is_some() || !check.claims.is_empty())
                .map(Arc::new),
        })
    }

    /// A tenant's check: its claims, its idempotency key, and what an admission records.
    fn tenant_check(
        &self,
        snapshot: &Snapshot,
        active: &ActiveLimits,
        request: &CheckRequest,
        wanted: &WantedOperations,
        usage: Usage,
    ) -> Check {
        let mut claims = Claims::new(
            &usage.items,
            request.attributes(Some(&usage.account)),
            request.challenge_passed,
        );
        claims::add_tenant(&mut claims, snapshot, active);
        claims.add_guards(&snapshot.globals.service_guards);
        let mut check = Check {
            claims: claims.into_vec(),
            dry_run: request.dry_run,
            on_outage: on_outage(wanted),
            ..Check::default()
        };

        let window = self.settings.idempotency_window;
        check.idempotency_key = request.idempotency_key.as_ref().map(|key| IdempotencyKey {
            key_hash: digest([key.as_bytes()]),
            fingerprint: request.fingerprint(&usage),
            until: usage.at + window,
            void: None,
        });
        let reserve = request
            .reserve
            .or_else(|| wanted.iter().filter_map(|(operation, _)| operation.reserve).max());
        check.entry = Some(match (reserve.filter(|_| !request.dry_run), &check.idempotency_key) {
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
                let mut reservation = Reservation::new(usage, reserve, released, attempt);
                let settles_rates = check.claims.iter().any(|claim| claim.counter.limit.settles);
                reservation.origin = settles_rates
                    .then(|| Origin { ip: request.ip, resource: request.resource.clone() });
                let signed = self.reservation_signer.sign(&reservation);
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

pub(crate) fn find_operations<'a>(
    globals: &'a Globals,
    requested: Requested,
) -> Result<WantedOperations<'a>, Code> {
    match requested {
        Requested::Preflight => Ok(Vec::new()),
        Requested::Route { method, host, target, quantity } => {
            match globals.route(method, host, target) {
                Ok(operation) => Ok(vec![(operation, quantity)]),
                Err(Unrouted::Ambiguous) => Err(Code::AmbiguousPath),
                Err(Unrouted::Unknown) => Err(Code::UnknownOperation),
            }
        }
        Requested::Items(items) => {
            let find = |(name, quantity): &(&str, i64)| Some((globals.operation(name)?, *quantity));
            items.iter().map(find).collect::<Option<_>>().ok_or(Code::UnknownOperation)
        }
    }
}

/// Refuses what the tenant or its key may not ask for, whatever its limits say. Otherwise, works
/// out the units of each item.
fn entitled_items<'a>(
    status: Status,
    terms: &Terms,
    wanted: Result<WantedOperations<'a>, Code>,
    key_allows: impl Fn(&Operation) -> bool,
) -> Result<(WantedOperations<'a>, Vec<Item>), Code> {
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

fn measure(wanted: &WantedOperations, cost: impl Fn(&Operation) -> i64) -> Result<Vec<Item>, Code> {
    let item = |&(operation, quantity): &(&Operation, i64)| {
        let quantity = operation.counted_quantity(quantity);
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
fn guards_check(
    globals: &Globals,
    request: &CheckRequest,
    wanted: &WantedOperations,
    is_public: bool,
) -> Result<Check, Code> {
    let items = match measure(wanted, |operation| operation.cost) {
        Err(code) if is_public => return Err(code),
        Ok(items) if !items.is_empty() => items,
        // A preflight, or a request for an unknown operation or for too much, still counts.
        _ => vec![Item {
            operation: Claims::NO_OPERATION,
            amount: Amount { requests: 1, quantity: 1, units: 1 },
        }],
    };
    let mut claims = Claims::new(&items, request.attributes(None), request.challenge_passed);
    claims.add_guards(&globals.guards);
    if is_public {
        claims.add_guards(&globals.service_guards);
    }
    Ok(Check {
        claims: claims.into_vec(),
        dry_run: request.dry_run,
        on_outage: match request.requested {
            // The request that follows it may be one that is admitted in an outage.
            Requested::Preflight => OnOutage::Allow,
            _ => on_outage(wanted),
        },
        ..Check::default()
    })
}

/// A check may be admitted without Redis only if all of its operations allow that.
fn on_outage(wanted: &WantedOperations) -> OnOutage {
    let all_allow = !wanted.is_empty()
        && wanted.iter().all(|(operation, _)| operation.on_outage == OnOutage::Allow);
    if all_allow { OnOutage::Allow } else { OnOutage::Deny }
}
