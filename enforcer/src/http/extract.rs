//! A handler's arguments are its policy: who may call it, and what a body must be.

use std::{fmt, sync::Arc};

use axum::http::request::Parts;
use kontingent_domain::{self as domain, MAX_COUNT, MAX_RESERVE};
use kontingent_http::{Authorize, Code, Problem, bearer};
use kontingent_identity::{Permission, Role};
use serde::{Deserialize, Deserializer, de};
use utoipa::ToSchema;

use crate::{Enforcer, snapshot::Snapshot};

const MAX_ITEMS: usize = 100;

pub(super) fn authorize(
    snapshot: &Snapshot,
    token: Option<&[u8]>,
    needs: Permission,
    now: domain::Time,
) -> Result<Role, Problem> {
    let role = token.and_then(|token| snapshot.role(token, now)).ok_or(Code::InvalidToken)?;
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
        authorize(&enforcer.snapshot.read(), bearer(&parts.headers), needs, now).map(Self)
    }
}

/// A whole number from `LEAST` to just below 10¹⁵.
#[derive(Clone, Copy)]
pub(crate) struct Quantity<const LEAST: i64 = 1>(pub i64);

impl<const LEAST: i64> Default for Quantity<LEAST> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'de, const LEAST: i64> Deserialize<'de> for Quantity<LEAST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(0))
    }
}

impl<const LEAST: i64> de::Visitor<'_> for Quantity<LEAST> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a whole number from {LEAST} to {MAX_COUNT}")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        let within =
            i64::try_from(number).ok().filter(|number| (LEAST..=MAX_COUNT).contains(number));
        within.map(Self).ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(number), &self))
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

/// A check asks for at least 1 of each; a settlement may say 0.
pub(super) fn items(items: &[ItemBody], least: i64) -> Result<Vec<(&str, i64)>, Problem> {
    if !(1..=MAX_ITEMS).contains(&items.len()) {
        return Err(Problem::invalid("items", format_args!("list 1 to {MAX_ITEMS} items")));
    }
    if let Some(index) = items.iter().position(|item| item.quantity.0 < least) {
        return Err(Problem::invalid(
            format_args!("items[{index}].quantity"),
            format_args!("must be at least {least}"),
        ));
    }
    Ok(items.iter().map(|item| (&*item.operation, item.quantity.0)).collect())
}

pub(super) fn reserve(duration: domain::Duration) -> Result<domain::Duration, Problem> {
    let fits = duration.0 > 0 && duration <= MAX_RESERVE;
    fits.then_some(duration).ok_or_else(|| {
        Problem::invalid("reserve", format_args!("must be from 1ms to {MAX_RESERVE}"))
    })
}
