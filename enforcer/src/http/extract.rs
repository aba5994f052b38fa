//! What the handlers share: authorizing a token, and validating parts of a body.

use std::sync::Arc;

use axum::http::request::Parts;
use kontingent_domain::{self as domain, MAX_RESERVE};
use kontingent_http::{Authorize, Code, Problem, bearer_token};
use kontingent_identity::{Permission, Role};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{Enforcer, quantity::Quantity, request::MAX_ITEMS, snapshot::Snapshot};

pub(super) type State = axum::extract::State<Arc<Enforcer>>;

pub(super) fn authorize(
    snapshot: &Snapshot,
    token: Option<&[u8]>,
    needs: Permission,
    now: domain::Time,
) -> Result<Role, Problem> {
    let role = token.and_then(|token| snapshot.token_role(token, now)).ok_or(Code::InvalidToken)?;
    if role.may(needs) { Ok(role) } else { Err(forbidden(role)) }
}

pub(super) fn forbidden(role: Role) -> Problem {
    Problem::new(Code::Forbidden, format_args!("this token has the role `{role}`"))
}

/// The role of the request's bearer token, by the catalog in memory.
pub(super) struct Token(pub Role);

impl Authorize<Arc<Enforcer>> for Token {
    type Rejection = Problem;

    async fn authorize(
        parts: &mut Parts,
        enforcer: &Arc<Enforcer>,
        needs: Permission,
    ) -> Result<Self, Problem> {
        let now = enforcer.store.clock.now();
        authorize(&enforcer.snapshot.read(), bearer_token(&parts.headers), needs, now).map(Self)
    }
}

/// One operation with its quantity.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Item)]
pub(super) struct ItemBody {
    operation: String,
    #[serde(default)]
    #[schema(value_type = i64, default = 1)]
    quantity: Quantity<0>,
}

pub(super) fn valid_items(items: &[ItemBody]) -> Result<Vec<(&str, i64)>, Problem> {
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Problem::invalid("items", format_args!("list 1 to {MAX_ITEMS} items")));
    }
    Ok(items.iter().map(|item| (&*item.operation, item.quantity.0)).collect())
}

pub(super) fn valid_reserve(duration: domain::Duration) -> Result<domain::Duration, Problem> {
    let fits = duration.0 > 0 && duration <= MAX_RESERVE;
    fits.then_some(duration).ok_or_else(|| {
        Problem::invalid("reserve", format_args!("must be from 1ms to {MAX_RESERVE}"))
    })
}
