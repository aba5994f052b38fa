//! Listing, creating and revoking tokens.

use askama::Template;
use kontingent_domain::Date;
use kontingent_http::{Allowed, may};
use kontingent_identity::tokens::{self, NewToken, Token};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form, only_new},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/tokens.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Token>,
}

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let page = tokens::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.form_page("Tokens", form, List { v, form, page })
}

pub async fn list(v: Visitor) -> PageResult {
    page(&v, &v.draft_or(Form::default()).await?).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    let made: Result<_> = async {
        let (name, role) = (
            Some(form.required("name", FieldType::Text)?),
            form.required("role", FieldType::Text)?,
        );
        let expires_at = form
            .optional::<Date>("expires_at", FieldType::Date)?
            .map(|day| v.calendars().start_of(day));
        let made = tokens::create(v.store(), &v.actor, NewToken { role, name, expires_at }).await;
        only_new(made, "name", "another token has this name")
    }
    .await;
    match made {
        Ok(token) => {
            v.show_secret(
                "The new token",
                token.secret,
                "Your program sends it as a bearer token.",
                "/tokens",
            )
            .await
        }
        Err(failure) => page(&v, &form.with_error(failure)?).await,
    }
}

pub async fn revoke(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let Token { name, id, .. } = tokens::get(v.store(), &v.actor, &id).await?;
        let question = Question::new(format!("Revoke the token {}?", name.unwrap_or(id)))
            .say("Whatever uses it is refused within a second. If that is a gateway, so are all of its requests.")
            .say("This cannot be undone.");
        return v.ask(&form, question).await;
    }
    tokens::revoke(v.store(), &v.actor, &id).await?;
    v.redirect_with_notice("The token is revoked.", "/tokens").await
}
