//! `POST /v1/clear`: ending a backoff.

use std::net::IpAddr;

use axum::Json;
use kontingent_counters::{Claim, Claims};
use kontingent_domain::{Attributes, Invalid, Rule, TenantId, Text};
use kontingent_http::{Allowed, JsonBody, Problem, may};
use kontingent_ledger::Item;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{State, Token};
use crate::{Enforcer, claims};

/// The same values as in the checks whose backoff is to end.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ClearRequest)]
pub(super) struct Clear {
    operation: String,
    #[schema(value_type = Option<String>)]
    user: Option<Text>,
    #[schema(value_type = Option<String>)]
    ip: Option<IpAddr>,
    /// For a backoff among a tenant's limits, in place of the guards'.
    tenant: Option<String>,
    /// Default: the key's.
    project: Option<String>,
    key_id: Option<String>,
    #[schema(value_type = Option<String>)]
    resource: Option<Text>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ClearResult)]
pub(super) struct Cleared {
    /// The backoffs that start over.
    cleared: Vec<String>,
}

/// End a backoff, after a successful login
#[utoipa::path(post, path = "/v1/clear", operation_id = "clear_backoff", tag = "Reporting", security(("token" = [])), request_body = Clear,
    responses((status = 200, body = Cleared), (status = "default", body = Problem, content_type = "application/problem+json")))]
pub(super) async fn clear(
    enforcer: State,
    _: Allowed<Token, may::ActForTenant>,
    JsonBody(body): JsonBody<Clear>,
) -> Result<Json<Cleared>, Problem> {
    let (tenant, mut claims) = find_claims(&enforcer, &body)?;
    claims.retain(|claim| matches!(claim.counter.limit.rule, Rule::Backoff(_)));
    enforcer
        .counters
        .clear(tenant, &claims)
        .await
        .map_err(|error| Problem::unavailable("Redis", error))?;
    Ok(Json(Cleared {
        cleared: claims.iter().map(|claim| claim.counter.name.to_string()).collect(),
    }))
}

/// The claims that a check with these values would make, and its tenant if it has one.
fn find_claims(
    enforcer: &Enforcer,
    body: &Clear,
) -> Result<(Option<TenantId>, Vec<Claim>), Problem> {
    let snapshot = enforcer.snapshot.read();
    let known = snapshot.globals.operations.iter().map(|operation| &operation.name);
    let operation = snapshot.globals.id_of(&body.operation);
    let operation = operation.ok_or_else(|| {
        Problem::invalid("operation", Invalid::unknown("operation", &body.operation, known))
    })?;
    let tenant = body.tenant.as_ref().map(|name| {
        snapshot
            .tenant_named(name)
            .ok_or_else(|| Problem::invalid("tenant", "there is no tenant of this name"))
    });
    let tenant = tenant.transpose()?;
    let key = body
        .key_id
        .as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|reason| Problem::invalid("key_id", reason))?;
    let tenant = tenant.map(|tenant| snapshot.counted_as(tenant, key));
    let named = tenant.map(|tenant| snapshot.projects.named(tenant.id, body.project.as_deref()));
    let named = named.transpose().map_err(|code| Problem::from(code).with_field("project"))?;
    let project = named.flatten().or(snapshot.key_project(key));
    let attributes = Attributes {
        project,
        key,
        user: body.user.as_deref(),
        ip: body.ip,
        resource: body.resource.as_deref(),
        anonymous: tenant.is_none(),
    };
    let items = [Item { operation, amount: Default::default() }];
    let mut claims = Claims::new(&items, attributes, false);
    match tenant {
        Some(tenant) => claims::add_tenant(
            &mut claims,
            &snapshot,
            &tenant.limits_at(enforcer.store.clock.now()),
        ),
        None => claims.add_guards(&snapshot.globals.guards),
    }
    Ok((tenant.map(|tenant| tenant.id), claims.into_vec()))
}
