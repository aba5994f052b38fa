//! Sends the browser to the identity provider, and signs it in when it comes back.

use axum::{
    extract::{RawQuery, State},
    http::HeaderMap,
    response::{IntoResponse, Redirect},
};
use kontingent_control::sso::{Begun, Sso};
use kontingent_domain::{Duration, Time};
use kontingent_http::{Code, Problem};
use kontingent_identity::members::{self, sessions::SESSION_LIFE};
use serde::{Deserialize, Serialize};

use crate::{
    PageResult, Result, Site,
    cookies::CookieKind,
    forms::Form,
    links, security,
    sign_in_page::{Step, page},
};

const LIFE: Duration = Duration::QUARTER_HOUR;
const SEALED_AS: &str = "single sign-on";
/// A longer one would not fit into the cookie.
const MAX_NEXT_BYTES: usize = 2000;

/// What the cookie holds while the browser is at the provider.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    begun: Begun,
    next: String,
    until: Time,
}

fn provider(site: &Site) -> Result<&Sso> {
    Ok(site.sso.as_ref().ok_or(Problem::new(Code::NotFound, "single sign-on is not set up"))?)
}

fn refuse(site: &Site, reason: impl ToString) -> PageResult {
    let reason = reason.to_string();
    tracing::warn!(reason, "a single sign-on has failed");
    let form = Form::default().with_error(Problem::new(Code::InvalidCredentials, reason))?;
    Ok(CookieKind::SigningIn.clear(page(site, &form, Step::Password)))
}

pub async fn begin(site: State<Site>, headers: HeaderMap, RawQuery(query): RawQuery) -> PageResult {
    let callback = format!("{}/sign-in/callback", security::origin(&headers));
    let (url, begun) = match provider(&site)?.begin(callback).await {
        Ok(begun) => begun,
        Err(error) => return refuse(&site, error),
    };
    let query = Form::parse(query.unwrap_or_default().as_bytes());
    let next = Some(query.get("next"))
        .filter(|next| links::is_local_path(next) && next.len() <= MAX_NEXT_BYTES);
    let pending = PendingSignIn {
        begun,
        next: next.unwrap_or("/").into(),
        until: site.store.clock.now() + LIFE,
    };
    let sealed =
        site.seal_text(SEALED_AS, &serde_json::to_string(&pending).map_err(Problem::internal)?);
    Ok(CookieKind::SigningIn.set(Redirect::to(&url).into_response(), &sealed, LIFE))
}

fn read_cookie(site: &Site, headers: &HeaderMap) -> Option<PendingSignIn> {
    let json = site.open_text(SEALED_AS, &CookieKind::SigningIn.read(headers)?)?;
    let pending: PendingSignIn = serde_json::from_str(&json).ok()?;
    (site.store.clock.now() < pending.until).then_some(pending)
}

pub async fn finish(
    site: State<Site>,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> PageResult {
    let (sso, query) = (provider(&site)?, Form::parse(query.unwrap_or_default().as_bytes()));
    let Some(PendingSignIn { begun, next, .. }) = read_cookie(&site, &headers) else {
        return refuse(
            &site,
            "this sign-in took too long, or was begun in another browser; please try again",
        );
    };
    if query.get("code").is_empty() {
        return refuse(
            &site,
            format!("the provider has not signed you in: {:.40}", query.get("error")),
        );
    }
    let token = match sso.finish(begun, query.get("state"), query.get("code")).await {
        Ok(person) => members::sign_in_vouched(&site.store, &person).await?,
        Err(error) => return refuse(&site, error),
    };
    let onward = CookieKind::SigningIn.clear(Redirect::to(&next).into_response());
    Ok(CookieKind::Session.set(onward, &token, SESSION_LIFE))
}
