//! A member's own password and second factor.

use askama::Template;
use kontingent_http::Problem;
use kontingent_identity::members::{
    self, Member, Password, PasswordChange,
    totp::{self, Confirmation},
};
use qrcodegen::{QrCode, QrCodeEcc};

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    visitor::Visitor,
};

#[derive(Template)]
#[template(path = "console/account.html")]
struct Account<'a> {
    v: &'a Visitor,
    form: &'a Form,
    member: Member,
}

#[derive(Template)]
#[template(path = "console/totp.html")]
struct Enrolment<'a> {
    v: &'a Visitor,
    form: &'a Form,
}

impl Enrolment<'_> {
    /// The QR code's width, and an SVG path of its dark squares.
    fn qr_code(&self) -> Option<(i32, String)> {
        let code = QrCode::encode_text(self.form.get("url"), QrCodeEcc::Medium).ok()?;
        let squares = (0..code.size()).flat_map(|y| (0..code.size()).map(move |x| (x, y)));
        let path = squares
            .filter(|(x, y)| code.get_module(*x, *y))
            .map(|(x, y)| format!("M{} {}h1v1h-1z", x + 4, y + 4));
        Some((code.size() + 8, path.collect()))
    }
}

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let member = members::get(v.store(), &v.actor, v.actor.member_id().unwrap_or_default()).await?;
    v.form_page("Your account", form, Account { v, form, member })
}

pub async fn show(v: Visitor) -> PageResult {
    page(&v, &Form::default()).await
}

pub async fn change_password(v: Visitor, form: Form) -> PageResult {
    let [password, new_password] =
        ["password", "new_password"].map(|name| Password(form.untrimmed(name).into()));
    let changing =
        members::change_password(v.store(), &v.actor, PasswordChange { password, new_password });
    match v.site.limit_password_attempts(&v.actor, changing).await {
        Ok(()) => {
            v.redirect_with_notice(
                "Your password is changed, and your other sessions have ended.",
                "/account",
            )
            .await
        }
        Err(problem) => page(&v, &form.with_error(problem)?).await,
    }
}

fn confirmation(form: &Form) -> Confirmation {
    Confirmation { password: Password(form.untrimmed("totp_password").into()) }
}

/// The page has two password fields, so a wrong password must mark the right one.
async fn show_totp_error(v: &Visitor, form: Form, problem: Problem) -> PageResult {
    let problem = if problem.invalid.is_some() {
        Problem::invalid("totp_password", "this is not your password")
    } else {
        problem
    };
    page(v, &form.with_error(problem)?).await
}

pub async fn enrol(v: Visitor, mut form: Form) -> PageResult {
    let enrolling = totp::enrol(v.store(), &v.actor, &v.site.keyring, confirmation(&form));
    match v.site.limit_password_attempts(&v.actor, enrolling).await {
        Ok(enrolment) => {
            form.fill("", &enrolment);
            v.show_for_a_while("Set up your authenticator", Enrolment { v: &v, form: &form }).await
        }
        Err(problem) => show_totp_error(&v, form, problem).await,
    }
}

pub async fn confirm(v: Visitor, form: Form) -> PageResult {
    let codes: Result<_> = async {
        Ok(totp::confirm(
            v.store(),
            &v.actor,
            &v.site.keyring,
            form.read("", &[("code", FieldType::Text)])?,
        )
        .await?)
    }
    .await;
    match codes {
        Ok(codes) => {
            let advice = "Two-step sign-in is on. Keep these somewhere safe: each works once in place of a code.";
            v.show_secret(
                "Your recovery codes",
                Some(codes.recovery_codes.join("\n")),
                advice,
                "/account",
            )
            .await
        }
        Err(failure) => {
            let form = form.with_error(failure)?;
            v.form_page("Set up your authenticator", &form, Enrolment { v: &v, form: &form })
        }
    }
}

pub async fn disable(v: Visitor, form: Form) -> PageResult {
    match v
        .site
        .limit_password_attempts(&v.actor, totp::disable(v.store(), &v.actor, confirmation(&form)))
        .await
    {
        Ok(()) => v.redirect_with_notice("Two-step sign-in is off.", "/account").await,
        Err(problem) => show_totp_error(&v, form, problem).await,
    }
}
