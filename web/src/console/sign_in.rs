//! Signing in and out, and accepting an invitation.

use askama::Template;
use axum::{
    extract::{RawQuery, State},
    http::HeaderMap,
    response::{Html, IntoResponse, Redirect},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_control::ClientAddress;
use kontingent_domain::Duration;
use kontingent_http::Code;
use kontingent_identity::members::{
    self, Acceptance, Password,
    sessions::{self, SESSION_LIFE, SignIn},
};

use crate::{
    PageResult, Result, Site,
    cookies::CookieKind,
    failure::Failure,
    forms::{AnonymousForm, FieldType, Form},
    links,
    visitor::Visitor,
};

const DEVICE_LIFE: Duration = Duration::days(365);
const TICKET_INTERVAL_MS: i64 = 300_000;

#[derive(PartialEq)]
enum Step {
    Password,
    /// The password was right, and a second factor is needed. The form carries the password on,
    /// encrypted, in its hidden field `ticket`.
    Code,
    Invitation,
}

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct SignInPage<'a> {
    form: &'a Form,
    step: Step,
}

fn page(form: &Form, step: Step) -> PageResult {
    Ok((form.status(), Html(SignInPage { form, step }.to_string())).into_response())
}

/// What a ticket's encryption is bound to. It names a five-minute interval, so that a ticket works
/// in the interval in which it was made and in the next.
fn ticket_context(site: &Site, intervals_ago: i64) -> String {
    format!("sign-in {}", site.store.clock.now().0 / TICKET_INTERVAL_MS - intervals_ago)
}

fn password_in_ticket(site: &Site, form: &Form) -> Option<String> {
    let ticket = URL_SAFE_NO_PAD.decode(form.get("ticket")).ok()?;
    String::from_utf8(
        (0..2).find_map(|ago| site.keyring.open(&ticket_context(site, ago), &ticket).ok())?,
    )
    .ok()
}

pub async fn show(RawQuery(query): RawQuery) -> PageResult {
    page(&Form::parse(query.unwrap_or_default().as_bytes()), Step::Password)
}

pub async fn sign_in(
    site: State<Site>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    AnonymousForm(mut form): AnonymousForm,
) -> PageResult {
    let password =
        password_in_ticket(&site, &form).unwrap_or_else(|| form.untrimmed("password").into());
    let session: Result<_> = async {
        let (email, code) =
            (form.required("email", FieldType::Text)?, form.optional("code", FieldType::Text)?);
        let device = CookieKind::Device.read(&headers).and_then(|device| device.parse().ok());
        Ok(site
            .sign_in(&SignIn { email, password: Password(password.clone()), code, device }, address)
            .await?)
    }
    .await;
    let session = match session {
        Ok(session) => session,
        Err(Failure::Problem(problem)) if problem.code == Code::SecondFactorRequired => {
            form.set(
                "ticket",
                URL_SAFE_NO_PAD
                    .encode(site.keyring.seal(&ticket_context(&site, 0), password.as_bytes())),
            );
            return page(&form, Step::Code);
        }
        Err(failure) => {
            let step = if password_in_ticket(&site, &form).is_some() {
                Step::Code
            } else {
                Step::Password
            };
            return page(&form.with_error(failure)?, step);
        }
    };
    let is_local_path = |next: &&str| {
        next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    let onward =
        Redirect::to(Some(form.get("next")).filter(is_local_path).unwrap_or("/")).into_response();
    Ok(CookieKind::Device.set(
        CookieKind::Session.set(onward, &session.token, SESSION_LIFE),
        &session.device,
        DEVICE_LIFE,
    ))
}

pub async fn sign_out(v: Visitor, _: Form) -> PageResult {
    sessions::sign_out(v.store(), &v.actor).await?;
    Ok(CookieKind::Session.clear(Redirect::to("/sign-in").into_response()))
}

pub async fn invitation() -> PageResult {
    page(&Form::default(), Step::Invitation)
}

pub async fn accept(site: State<Site>, AnonymousForm(form): AnonymousForm) -> PageResult {
    let given = Acceptance {
        invitation: form.get("invitation").into(),
        password: Password(form.untrimmed("password").into()),
    };
    match members::accept_invitation(&site.store, given).await {
        Ok(member) => Ok(Redirect::to(&links::with_query(
            "/sign-in",
            &[("email", &member.email), ("accepted", "true")],
        ))
        .into_response()),
        Err(error) => page(&form.with_error(error)?, Step::Invitation),
    }
}
