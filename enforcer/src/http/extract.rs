//! A handler's arguments are its policy: who may call it, and what a body must be.

use std::{fmt, sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, header::AUTHORIZATION, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kontingent_catalog::{Permission, Role};
use kontingent_domain::{self as domain, MAX_COUNT, MAX_RESERVE};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned},
};
use utoipa::ToSchema;

use crate::{Enforcer, Problem, code::Code, snapshot::Snapshot};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ITEMS: usize = 100;

pub(super) fn authorise(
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

/// What follows a scheme in an `Authorization` value.
pub(super) fn after_scheme<'a>(value: &'a [u8], scheme: &str) -> Option<&'a [u8]> {
    let (own, rest) = value.split_at_checked(scheme.len())?;
    (own.eq_ignore_ascii_case(scheme.as_bytes()) && rest.starts_with(b" "))
        .then(|| rest.trim_ascii())
}

pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    after_scheme(headers.get(AUTHORIZATION)?.as_bytes(), "Bearer")
}

macro_rules! bearer_who_may {
    ($(#[$doc:meta])* $name:ident, $permission:ident) => {
        $(#[$doc])*
        pub(super) struct $name(#[allow(dead_code)] pub Role);

        impl FromRequestParts<Arc<Enforcer>> for $name {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, enforcer: &Arc<Enforcer>) -> Result<Self, Problem> {
                authorise(&enforcer.snapshot.read(), bearer(&parts.headers), Permission::$permission, enforcer.catalog.clock.now()).map(Self)
            }
        }
    };
}

bearer_who_may!(
    /// A `gateway` or `backend` token.
    Checker, Check
);
bearer_who_may!(Backend, Vouch);
bearer_who_may!(Admin, Administer);

pub async fn read_body(request: Request, most_bytes: usize) -> Result<Bytes, Problem> {
    // A large one gets a second more for each MiB.
    let patience = BODY_TIMEOUT + Duration::from_secs((most_bytes >> 20).saturating_sub(1) as u64);
    let reading =
        tokio::time::timeout(patience, Limited::new(request.into_body(), most_bytes).collect());
    match reading.await.map_err(|_| Code::RequestTimeout)? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Problem::new(
            Code::BodyTooLarge,
            format_args!("a body has at most {} MiB", most_bytes >> 20),
        )),
        Err(error) => Err(Problem::new(Code::InvalidRequest, error)),
    }
}

/// A JSON body, whatever its `Content-Type`. An empty one reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = read_body(request, MAX_BODY_BYTES).await?;
        let json = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        // Serde would fill a struct from an array, field by field.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::new(Code::InvalidRequest, "the body must be a JSON object"));
        }
        serde_json::from_slice(json).map(Self).map_err(|error| {
            // Tracking the field is slower, so it is only done for a body that has failed.
            match serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(json),
            ) {
                Err(tracked) if error.is_data() && tracked.path().iter().len() > 0 => {
                    Problem::invalid(tracked.path(), error)
                }
                _ => Problem::new(Code::InvalidRequest, error),
            }
        })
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
