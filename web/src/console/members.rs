//! The list of members: inviting them, changing roles, resetting access and removing them.

use askama::Template;
use kontingent_http::{Allowed, may};
use kontingent_identity::{
    Role,
    members::{self, Member},
};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/members.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Member>,
}

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let page = members::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.form_page("Members", form, List { v, form, page })
}

pub async fn list(v: Visitor) -> PageResult {
    page(&v, &Form::default()).await
}

/// The link has the invitation after `#`. Browsers do not send that part, so it is in no log.
async fn show_invitation(v: &Visitor, member: Member) -> PageResult {
    let link = member.invitation.map(|invitation| format!("{}/invitation#{invitation}", v.origin));
    let advice =
        "Pass it on yourself: no email is sent. It sets a password, once, within seven days.";
    v.show_secret(&format!("The invitation for {}", member.email), link, advice, "/members").await
}

pub async fn invite(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    let made: Result<_> = async {
        let made = members::invite(
            v.store(),
            &v.actor,
            form.read(
                "",
                &[("email", FieldType::Text), ("name", FieldType::Text), ("role", FieldType::Text)],
            )?,
        )
        .await?;
        Ok(made.only_new("email", "this is a member already")?)
    }
    .await;
    match made {
        Ok(member) => show_invitation(&v, member).await,
        Err(failure) => page(&v, &form.with_error(failure)?).await,
    }
}

pub async fn handle_button(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
    form: Form,
) -> PageResult {
    let (store, actor) = (v.store(), &v.actor);
    let email = members::get(store, actor, &id).await?.email;
    let outcome = match form.get("do") {
        "reset" => {
            let consequence = "Their password, authenticator and sessions are dropped, \
                and you get a new invitation.";
            v.confirm(&form, &format!("Reset the access of {email}?"), consequence, "/members")?;
            return show_invitation(&v, members::reset(store, actor, &id).await?).await;
        }
        "remove" => {
            v.confirm(
                &form,
                &format!("Remove {email}?"),
                "Their access ends at once.",
                "/members",
            )?;
            members::remove(store, actor, &id).await
        }
        _ => {
            members::update(store, actor, &id, form.read("member.", &[("role", FieldType::Text)])?)
                .await
                .map(drop)
        }
    };
    match outcome {
        Ok(()) => v.redirect_with_notice("Done.", "/members").await,
        Err(error) => page(&v, &Form::default().with_error(error)?).await,
    }
}
