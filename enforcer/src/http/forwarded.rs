//! Reading the request that a gateway asks about. Only headers that the gateway itself sets are
//! trusted.

use std::{borrow::Cow, net::IpAddr};

use axum::http::{
    HeaderMap, HeaderName,
    header::{ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, AsHeaderName},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use kontingent_domain::{Gateway, HeaderSource, KeySource, MAX_COUNT, Text};
use kontingent_http::{Problem, after_scheme, client_address};

use crate::{Caller, CheckRequest, Requested};

const METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const URI: HeaderName = HeaderName::from_static("x-forwarded-uri");
/// The only header under our name that comes from the client.
pub(crate) const PROOF: HeaderName = HeaderName::from_static("kontingent-proof");

pub(crate) struct Forwarded<'a> {
    method: Cow<'a, str>,
    host: Option<Cow<'a, str>>,
    target: Cow<'a, str>,
    is_preflight: bool,
    pub credential: Option<Cow<'a, [u8]>>,
    quantity: i64,
    user: Option<Text>,
    ip: Option<IpAddr>,
    idempotency_key: Option<Text>,
    proof: Option<&'a [u8]>,
}

impl<'a> Forwarded<'a> {
    /// `may_preflight` says that the request comes from a page of one of the catalog's origins.
    pub fn read(
        headers: &'a HeaderMap,
        gateway: &Gateway,
        may_preflight: bool,
    ) -> Result<Self, Problem> {
        let required = |name, display_name| {
            single_header(headers, name, display_name)?
                .ok_or_else(|| Problem::invalid(display_name, "the gateway must set this header"))
        };
        let (method, target) =
            (required(METHOD, "X-Forwarded-Method")?, required(URI, "X-Forwarded-Uri")?);
        let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let quantity = configured_header(headers, &gateway.quantity_from, |text| {
            let quantity = text
                .parse()
                .ok()
                .filter(|quantity| is_count(text) && (1..=MAX_COUNT).contains(quantity));
            quantity.ok_or_else(|| format!("must be a whole number from 1 to {MAX_COUNT}"))
        })?;
        let is_preflight = may_preflight
            && method == "OPTIONS"
            && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        Ok(Self {
            credential: credential(&gateway.key_from, headers, &target).filter(|_| !is_preflight),
            is_preflight,
            // A repeated header reads as a list, which matters only if some route has a host.
            host: single_header(headers, HOST, "").unwrap_or(Some(",".into())),
            method,
            target,
            quantity: quantity.unwrap_or(1),
            user: configured_header(headers, &gateway.user_from, str::parse)?,
            ip: client_address(headers, gateway.trusted_proxies),
            idempotency_key: configured_header(headers, &gateway.idempotency_from, str::parse)?,
            proof: headers.get(PROOF).map(|value| value.as_bytes()).filter(|own| !own.is_empty()),
        })
    }

    pub fn take_request(&mut self, is_jwt: bool) -> CheckRequest<'_> {
        CheckRequest {
            caller: self
                .credential
                .as_deref()
                .map_or(Caller::Anonymous, if is_jwt { Caller::Jwt } else { Caller::Key }),
            requested: match self.is_preflight {
                true => Requested::Preflight,
                false => Requested::Route {
                    method: &self.method,
                    host: self.host.as_deref(),
                    target: &self.target,
                    quantity: self.quantity,
                },
            },
            project: None,
            user: self.user.take(),
            ip: self.ip,
            resource: None,
            idempotency_key: self.idempotency_key.take(),
            reserve: None,
            dry_run: false,
            challenge_passed: false,
            proof: self.proof,
        }
    }
}

fn single_header<'a>(
    headers: &'a HeaderMap,
    name: impl AsHeaderName,
    display_name: &str,
) -> Result<Option<Cow<'a, str>>, Problem> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value
            .filter(|value| !value.is_empty())
            .map(|value| String::from_utf8_lossy(value.as_bytes()))),
        _ => Err(Problem::invalid(display_name, "this header must not be repeated")),
    }
}

fn configured_header<T>(
    headers: &HeaderMap,
    source: &Option<HeaderSource>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Problem> {
    let Some(HeaderSource(name)) = source else { return Ok(None) };
    single_header(headers, name, name)?
        .map(|text| parse(&text).map_err(|reason| Problem::invalid(name, reason)))
        .transpose()
}

/// The credential from the first source that has one. If that source has two, it is an empty one,
/// which is never valid, because the upstream might read the other one.
pub(super) fn credential<'a>(
    sources: &[KeySource],
    headers: &'a HeaderMap,
    target: &str,
) -> Option<Cow<'a, [u8]>> {
    let authorization = |scheme| {
        headers
            .get_all(AUTHORIZATION)
            .into_iter()
            .find_map(|value| after_scheme(value.as_bytes(), scheme))
    };
    let authorizations = || headers.get_all(AUTHORIZATION).into_iter().count();
    let found = sources.iter().find_map(|source| {
        let (value, occurrences): (Cow<[u8]>, _) = match source {
            KeySource::Header(HeaderSource(name)) => {
                let mut values = headers.get_all(name).into_iter();
                (values.next()?.as_bytes().into(), 1 + values.count())
            }
            KeySource::Authorization(scheme) => (authorization(scheme)?.into(), authorizations()),
            KeySource::Query(name) => {
                let query = target.split('#').next()?.split_once('?')?.1;
                let mut values =
                    form_urlencoded::parse(query.as_bytes()).filter(|(own, _)| own == name);
                (values.next()?.1.into_owned().into_bytes().into(), 1 + values.count())
            }
            KeySource::BasicUser | KeySource::BasicPassword => {
                let pair = STANDARD.decode(authorization("Basic")?).ok()?;
                let part = pair
                    .splitn(2, |byte| *byte == b':')
                    .nth(usize::from(*source == KeySource::BasicPassword))?;
                (part.to_vec().into(), authorizations())
            }
        };
        (occurrences > 1 || !value.is_empty()).then_some((value, occurrences))
    });
    found.map(|(value, occurrences)| if occurrences == 1 { value } else { Cow::default() })
}
