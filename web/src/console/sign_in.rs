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
    Result, Shown, Site,
    failure::Failure,
    forms::{Anonymous, Form, Kind},
    security::CookieKind,
    visitor::Visitor,
};

const DEVICE_LIFE: Duration = Duration::days(365);

#[derive(PartialEq)]
enum Step {
    Password,
    /// The password was right, and travels on in the form, sealed.
    Code,
    Invitation,
}

#[derive(Template)]
#[template(path = "console/sign_in.html")]
struct Door<'a> {
    form: &'a Form,
    step: Step,
}

fn page(form: &Form, step: Step) -> Shown {
    Ok((form.status(), Html(Door { form, step }.to_string())).into_response())
}

/// A ticket opens in the five minutes in which it was made, and in the next five.
fn owner(site: &Site, age: i64) -> String {
    format!("sign-in {}", site.store.clock.now().0 / 300_000 - age)
}

fn unseal(site: &Site, form: &Form) -> Option<String> {
    let ticket = URL_SAFE_NO_PAD.decode(form.get("ticket")).ok()?;
    String::from_utf8((0..2).find_map(|age| site.keyring.open(&owner(site, age), &ticket).ok())?)
        .ok()
}

pub async fn show(RawQuery(query): RawQuery) -> Shown {
    page(&Form::parse(query.unwrap_or_default().as_bytes()), Step::Password)
}

pub async fn sign_in(
    site: State<Site>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    Anonymous(mut form): Anonymous,
) -> Shown {
    let password = unseal(&site, &form).unwrap_or_else(|| form.exactly("password").into());
    let session: Result<_> = async {
        let (email, code) =
            (form.required("email", Kind::Text)?, form.optional("code", Kind::Text)?);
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
                URL_SAFE_NO_PAD.encode(site.keyring.seal(&owner(&site, 0), password.as_bytes())),
            );
            return page(&form, Step::Code);
        }
        Err(failure) => {
            let step = if unseal(&site, &form).is_some() { Step::Code } else { Step::Password };
            return page(&form.failed(failure)?, step);
        }
    };
    let is_ours = |next: &&str| {
        next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    let onward =
        Redirect::to(Some(form.get("next")).filter(is_ours).unwrap_or("/")).into_response();
    Ok(CookieKind::Device.set(
        CookieKind::Session.set(onward, &session.token, SESSION_LIFE),
        &session.device,
        DEVICE_LIFE,
    ))
}

pub async fn sign_out(v: Visitor, _: Form) -> Shown {
    sessions::sign_out(v.store(), &v.actor).await?;
    Ok(CookieKind::Session.clear(Redirect::to("/sign-in").into_response()))
}

pub async fn invitation() -> Shown {
    page(&Form::default(), Step::Invitation)
}

pub async fn accept(site: State<Site>, Anonymous(form): Anonymous) -> Shown {
    let given = Acceptance {
        invitation: form.get("invitation").into(),
        password: Password(form.exactly("password").into()),
    };
    match members::accept(&site.store, given).await {
        Ok(member) => Ok(Redirect::to(&crate::humanize::link(
            "/sign-in",
            &[("email", &member.email), ("accepted", "true")],
        ))
        .into_response()),
        Err(error) => page(&form.failed(error)?, Step::Invitation),
    }
}
