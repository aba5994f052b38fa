//! `POST /v1/check`: a check and its decision, as JSON.

use std::{collections::BTreeMap, net::IpAddr};

use axum::{
    http::{HeaderValue, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use kontingent_domain::{Duration, Feature, Features, Name, Statuses, Text};
use kontingent_http::{Allowed, Challenge, Code, JsonBody, Problem, RequestId, may};
use kontingent_identity::{Permission, Role};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{self, ItemBody, State, Token};
use crate::{
    BudgetState, Caller, CheckRequest, Decision, Requested, decision::LimitState,
    headers::DecisionHeaders, quantity::Quantity,
};

/// Who asks: `key`, `jwt` or `tenant`. For what: `operation`, `method` and `path`, or `items`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = CheckRequest, example = json!({"key": "ktg_…", "operation": "search"}))]
pub(super) struct CheckBody {
    key: Option<String>,
    jwt: Option<String>,
    /// Needs a `backend` token.
    tenant: Option<String>,
    /// With `tenant`: one of its projects.
    project: Option<String>,
    operation: Option<String>,
    method: Option<String>,
    path: Option<String>,
    /// With `path`: the `Host` header, for routes that start with a host.
    host: Option<String>,
    #[schema(value_type = Option<i64>, minimum = 1)]
    quantity: Option<Quantity>,
    /// Admitted together, or not at all.
    #[schema(max_items = 100)]
    items: Option<Vec<ItemBody>>,
    #[schema(value_type = Option<String>, max_length = 256)]
    user: Option<Text>,
    #[schema(value_type = Option<String>, example = "203.0.113.9")]
    ip: Option<IpAddr>,
    #[schema(value_type = Option<String>, max_length = 256)]
    resource: Option<Text>,
    /// The same check again is admitted, and not charged. Never take it from the API's client.
    #[schema(value_type = Option<String>, max_length = 256)]
    idempotency_key: Option<Text>,
    /// Makes a reservation that lasts this long.
    #[schema(value_type = Option<String>, example = "30s")]
    reserve: Option<Duration>,
    /// Answers without charging.
    dry_run: Option<bool>,
    challenge_passed: Option<bool>,
    /// The solution of a refusal's `challenge`: the payload of ALTCHA's widget.
    proof: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Decision)]
struct DecisionBody<'a> {
    allowed: bool,
    /// The status for the API to answer its client with.
    status: u16,
    code: Code,
    tenant: Option<&'a str>,
    plan: Option<&'a str>,
    /// Those of the plan, its add-ons and the tenant. Empty without a plan.
    features: &'a BTreeMap<Name, Feature>,
    project: Option<&'a str>,
    key_id: Option<String>,
    /// The key is a test key, so nothing is billed.
    test: bool,
    operation: Option<&'a str>,
    units: i64,
    /// The longest wait among the violated limits; null where waiting cannot help.
    retry_after_ms: Option<i64>,
    /// How long to hold the request back, for a leaky bucket.
    delay_ms: i64,
    violated: Vec<&'a str>,
    /// Only on a refusal by a limit with `proof_of_work`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    challenge: Option<&'a Challenge>,
    reservation: Option<&'a str>,
    /// For `POST /v1/outcomes`. Null if what becomes of the request changes nothing.
    receipt: Option<&'a str>,
    /// Unless the API names a quantity, an outcome with one of these statuses needs no report.
    report_unless: &'a [Statuses],
    /// How long the API may work on the request.
    max_duration_ms: Option<i64>,
    max_response_bytes: Option<i64>,
    replayed: bool,
    /// Decided without Redis, or without Postgres.
    degraded: bool,
    limits: &'a [LimitState],
    budgets: &'a [BudgetState],
    headers: DecisionHeaders,
    #[schema(value_type = String)]
    request_id: RequestId,
}

impl<'a> From<&'a Decision> for DecisionBody<'a> {
    fn from(decision: &'a Decision) -> Self {
        static NONE: Features = Features::new();
        Self {
            allowed: decision.is_allowed(),
            status: decision.code.status(),
            code: decision.code,
            tenant: decision.tenant.as_deref(),
            plan: decision.plan(),
            features: decision.offer.as_ref().map_or(&NONE, |offer| &offer.features),
            project: decision.project.as_deref(),
            key_id: decision.key_id.map(|id| id.to_string()),
            test: decision.is_test,
            operation: decision.operation.as_deref(),
            units: decision.units,
            retry_after_ms: decision.retry_after_ms,
            delay_ms: decision.delay_ms,
            violated: decision.violations().map(|(name, _)| &**name).collect(),
            challenge: decision.challenge.as_deref(),
            reservation: decision.reservation.as_deref(),
            receipt: decision.receipt.as_deref(),
            report_unless: &decision.report_unless,
            max_duration_ms: decision.max_duration.map(|time| time.0),
            max_response_bytes: decision.max_response_bytes,
            replayed: decision.replayed,
            degraded: decision.degraded,
            limits: &decision.limits,
            budgets: &decision.budgets,
            headers: DecisionHeaders::of(decision),
            request_id: decision.request_id,
        }
    }
}

fn caller<'a>(
    role: Role,
    key: &'a Option<String>,
    jwt: &'a Option<String>,
    tenant: &'a Option<String>,
) -> Result<Caller<'a>, Problem> {
    match (key, jwt, tenant) {
        (None, None, None) => Ok(Caller::Anonymous),
        (Some(key), None, None) => Ok(Caller::Key(key.as_bytes())),
        (None, Some(jwt), None) => Ok(Caller::Jwt(jwt.as_bytes())),
        (None, None, Some(tenant)) if role.may(Permission::ActForTenant) => {
            Ok(Caller::Tenant(tenant))
        }
        (None, None, Some(_)) => Err(extract::forbidden(role).with_field("tenant")),
        _ => Err(Problem::new(Code::InvalidRequest, "give only one of `key`, `jwt` and `tenant`")),
    }
}

/// Decide one request
///
/// Every decision is HTTP 200, a refusal too. Any other status is the caller's own mistake.
#[utoipa::path(post, path = "/v1/check", tag = "Deciding", request_body = CheckBody, security(("token" = [])),
    responses((status = 200, body = DecisionBody), (status = "4XX", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn check(
    enforcer: State,
    Allowed(Token(role), _): Allowed<Token, may::Check>,
    JsonBody(body): JsonBody<CheckBody>,
) -> Result<Response, Problem> {
    let (one, many);
    let quantity = body.quantity.unwrap_or_default().0;
    let requested = match (&body.operation, &body.method, &body.path, &body.items) {
        (Some(operation), None, None, None) => {
            one = [(&**operation, quantity)];
            Requested::Items(&one)
        }
        (None, Some(method), Some(target), None) => {
            Requested::Route { method, host: body.host.as_deref(), target, quantity }
        }
        (None, None, None, Some(items)) if body.quantity.is_none() => {
            many = extract::valid_items(items)?;
            if many.iter().all(|(_, quantity)| *quantity == 0) {
                return Err(Problem::invalid(
                    "items[0].quantity",
                    "must be at least 1, unless another item's is",
                ));
            }
            Requested::Items(&many)
        }
        _ => {
            let detail = "give one of: `operation`; `method` and `path`; or `items`, each with its own `quantity`";
            return Err(Problem::new(Code::InvalidRequest, detail));
        }
    };
    if body.project.is_some() && body.tenant.is_none() {
        return Err(Problem::invalid(
            "project",
            "goes with `tenant`; a key or a JWT has its own project",
        ));
    }
    let request = CheckRequest {
        project: body.project.as_deref(),
        caller: caller(role, &body.key, &body.jwt, &body.tenant)?,
        requested,
        user: body.user,
        ip: body.ip,
        resource: body.resource,
        idempotency_key: body.idempotency_key,
        reserve: body.reserve.map(extract::valid_reserve).transpose()?,
        dry_run: body.dry_run == Some(true),
        challenge_passed: body.challenge_passed == Some(true),
        proof: body.proof.as_ref().map(String::as_bytes),
    };
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(
        &mut json,
        &DecisionBody::from(&enforcer.decide(request, RequestId::random()).await?),
    )
    .map_err(Problem::internal)?;
    Ok((
        [(CONTENT_TYPE, HeaderValue::from_static("application/json"))],
        axum::body::Body::from(json),
    )
        .into_response())
}
