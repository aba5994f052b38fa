//! Signing in and out, and accepting an invitation.

use axum::{
    extract::{RawQuery, State},
    http::HeaderMap,
    response::{IntoResponse, Redirect},
};
use kontingent_control::ClientAddress;
use kontingent_domain::Duration;
use kontingent_http::{Code, Problem};
use kontingent_identity::members::{
    self, Acceptance, Password, drafts,
    sessions::{self, SESSION_LIFE, SignIn},
};
use kontingent_store::Secret;

use crate::{
    PageResult, Result, Site,
    cookies::CookieKind,
    failure::Failure,
    forms::{AnonymousForm, FieldType, Form},
    links,
    sign_in_page::{Step, page},
    visitor::Visitor,
};

const DEVICE_LIFE: Duration = Duration::days(365);
const TICKET_INTERVAL_MS: i64 = 300_000;

/// What a ticket's encryption is bound to. It names a five-minute interval, so that a ticket works
/// in the interval in which it was made and in the next.
fn ticket_context(site: &Site, intervals_ago: i64) -> String {
    format!("sign-in {}", site.store.clock.now().0 / TICKET_INTERVAL_MS - intervals_ago)
}

fn password_in_ticket(site: &Site, form: &Form) -> Option<String> {
    (0..2).find_map(|ago| site.open_text(&ticket_context(site, ago), form.get("ticket")))
}

pub async fn show(site: State<Site>, RawQuery(query): RawQuery) -> PageResult {
    let mut form = Form::parse(query.unwrap_or_default().as_bytes());
    // A link from elsewhere must not plant a draft.
    form.remove_prefixed("carried");
    Ok(page(&site, &form, Step::Password))
}

pub async fn sign_in(
    site: State<Site>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    AnonymousForm(mut form): AnonymousForm,
) -> PageResult {
    let password = match password_in_ticket(&site, &form) {
        Some(password) => password,
        None if form.get("ticket").is_empty() => form.untrimmed("password").into(),
        None => {
            let late = "the code came too long after the password; please give your password again";
            return Ok(page(
                &site,
                &form.with_error(Problem::new(Code::InvalidCredentials, late))?,
                Step::Password,
            ));
        }
    };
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
            form.set("ticket", site.seal_text(&ticket_context(&site, 0), &password));
            return Ok(page(&site, &form, Step::Code));
        }
        Err(failure) => {
            let step = if password_in_ticket(&site, &form).is_some() {
                Step::Code
            } else {
                Step::Password
            };
            return Ok(page(&site, &form.with_error(failure)?, step));
        }
    };
    let next = Some(form.get("next")).filter(|next| links::is_local_path(next)).unwrap_or("/");
    if !form.get("carried").is_empty() {
        let fields = Form::parse(form.get("carried").as_bytes()).encode_as_draft();
        drafts::save(&site.store, &session.member.id, next, &fields).await?;
    }
    let onward = Redirect::to(next).into_response();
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

pub async fn invitation(site: State<Site>) -> PageResult {
    Ok(page(&site, &Form::default(), Step::Invitation))
}

pub async fn accept(site: State<Site>, AnonymousForm(form): AnonymousForm) -> PageResult {
    // With `--no-passwords`, we set a random password and sign the member in with it, once.
    let password = Password(match site.takes_passwords {
        true => form.untrimmed("password").into(),
        false => Secret::generate("").reveal().into(),
    });
    let given =
        Acceptance { invitation: form.get("invitation").into(), password: password.clone() };
    match members::accept_invitation(&site.store, given).await {
        Ok(member) if !site.takes_passwords => {
            let email = member.email.parse().map_err(Problem::internal)?;
            let given = SignIn { email, password, code: None, device: None };
            let session = sessions::sign_in(&site.store, &site.keyring, &given).await?;
            Ok(CookieKind::Session.set(
                Redirect::to("/").into_response(),
                &session.token,
                SESSION_LIFE,
            ))
        }
        Ok(member) => Ok(Redirect::to(&links::with_query(
            "/sign-in",
            &[("email", &member.email), ("accepted", "true")],
        ))
        .into_response()),
        Err(error) => Ok(page(&site, &form.with_error(error)?, Step::Invitation)),
    }
}
