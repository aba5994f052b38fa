//! Extractors for the handlers' arguments: who calls and for which tenant, the path, the query and
//! `If-Match`.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, MatchedPath, RawPathParams, Request, State},
    http::{header::IF_MATCH, request::Parts},
    middleware::Next,
    response::Response,
};
use kontingent_catalog::{TenantScope, entries::Precondition};
use kontingent_domain::{Invalid, Text};
use kontingent_http::{Authorize, Code, Problem, bearer_token};
use kontingent_identity::{Actor, Permission};
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::IntoParams;

use crate::{Api, Result};

/// Takes a token, or a member's session.
impl Authorize<Api> for Actor {
    type Rejection = Problem;

    async fn authorize(parts: &mut Parts, api: &Api, needs: Permission) -> Result<Self> {
        let token = bearer_token(&parts.headers).ok_or(Code::InvalidToken)?;
        let actor = Actor::authenticate(&api.store, token).await?;
        actor.require(needs)?;
        Ok(actor)
    }
}

/// Authorizes the actor, and finds the tenant that the path's first parameter names.
impl Authorize<Api> for TenantScope {
    type Rejection = Problem;

    async fn authorize(parts: &mut Parts, api: &Api, needs: Permission) -> Result<Self> {
        let actor = Actor::authorize(parts, api, needs).await?;
        let Path::<Text>(name) = Path::from_request_parts(parts, &()).await?;
        Ok(TenantScope::find(&api.store, &actor, &name).await?)
    }
}

/// A member's session. A token will not do.
pub struct SignedIn(pub Actor);

impl Authorize<Api> for SignedIn {
    type Rejection = Problem;

    async fn authorize(parts: &mut Parts, api: &Api, needs: Permission) -> Result<Self> {
        let actor = Actor::authorize(parts, api, needs).await?;
        let wrong = || Problem::new(Code::Forbidden, "this takes a member's session, not a token");
        actor.member_id().ok_or_else(wrong)?;
        Ok(Self(actor))
    }
}

/// The path parameter at `INDEX`. A value that cannot be parsed names nothing, so it gets a 404.
pub struct Path<T = Text, const INDEX: usize = 0>(pub T);

/// The second path parameter, such as the key in `/v1/tenants/{tenant}/keys/{key}`.
pub type SecondPath = Path<Text, 1>;

impl<T: FromStr, S: Send + Sync, const INDEX: usize> FromRequestParts<S> for Path<T, INDEX> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let all = RawPathParams::from_request_parts(parts, state).await.ok();
        let value = all.and_then(|all| all.iter().nth(INDEX)?.1.parse().ok());
        Ok(Self(value.ok_or(Code::NotFound)?))
    }
}

/// The query parameters that `T` describes. It ignores the others, so a handler can take several.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned + IntoParams, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let described = T::into_params(|| None);
        let given = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let own = given.filter(|(name, _)| described.iter().any(|known| known.name == *name));
        let own = form_urlencoded::Serializer::new(String::new()).extend_pairs(own).finish();
        let reader = serde_urlencoded::Deserializer::new(form_urlencoded::parse(own.as_bytes()));
        serde_path_to_error::deserialize(reader).map(Self).map_err(parse_problem)
    }
}

pub fn parse_problem(error: serde_path_to_error::Error<impl std::fmt::Display>) -> Problem {
    match error.path().iter().len() {
        0 => Problem::new(Code::InvalidRequest, error.inner()),
        _ => Problem::invalid(error.path(), error.inner()),
    }
}

pub struct IfMatch(pub Precondition);

impl<S: Sync> FromRequestParts<S> for IfMatch {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let lines = parts.headers.get_all(IF_MATCH).iter();
        let tags = lines.flat_map(|line| line.to_str().unwrap_or_default().split(','));
        // A proxy that compresses makes our tags weak.
        let tags: Vec<_> =
            tags.map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"').into()).collect();
        Ok(Self(if tags.is_empty() {
            Precondition::Unconditional
        } else {
            Precondition::IfMatch(tags)
        }))
    }
}

/// The names of each route's query parameters, by its method and path.
pub struct KnownParameters(HashMap<(String, String), Vec<String>>);

impl KnownParameters {
    pub fn new(description: &Value) -> Self {
        let mut known = HashMap::new();
        for (path, methods) in description["paths"].as_object().into_iter().flatten() {
            for (method, operation) in methods.as_object().into_iter().flatten() {
                let all = operation["parameters"].as_array().into_iter().flatten();
                let names =
                    all.filter(|one| one["in"] == "query").filter_map(|one| one["name"].as_str());
                known
                    .insert((method.to_uppercase(), path.clone()), names.map(Into::into).collect());
            }
        }
        Self(known)
    }
}

/// Middleware that refuses unknown query parameters, so that a misspelt `dry_run` or filter is not
/// silently ignored.
pub async fn refuse_unknown_parameters(
    State(known): State<Arc<KnownParameters>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(known) = known.0.get(&(request.method().to_string(), path.as_str().into())) {
        let mut given =
            form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        if let Some((name, _)) = given.find(|(name, _)| !known.iter().any(|known| known == name)) {
            let reason = Invalid::unknown("parameter", &name, known).reason;
            return Err(Problem::new(Code::InvalidRequest, reason).with_field(name));
        }
    }
    Ok(next.run(request).await)
}
