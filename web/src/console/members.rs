use askama::Template;
use kontingent_http::{Allowed, may};
use kontingent_identity::{
    Role,
    members::{self, Member},
};
use kontingent_store::Page;

use crate::{
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    visitor::{Last, Visitor},
};

#[derive(Template)]
#[template(path = "console/members.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Member>,
}

async fn page(v: &Visitor, form: &Form) -> Shown {
    let page = members::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.form_page("Members", form, List { v, form, page })
}

pub async fn list(v: Visitor) -> Shown {
    page(&v, &Form::default()).await
}

/// After the `#`, the invitation stays out of every log.
async fn hand_over(v: &Visitor, member: Member) -> Shown {
    let link = member.invitation.map(|invitation| format!("{}/invitation#{invitation}", v.origin));
    let advice =
        "Pass it on yourself: no email is sent. It sets a password, once, within seven days.";
    v.reveal(&format!("The invitation for {}", member.email), link, advice, "/members").await
}

pub async fn invite(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> Shown {
    let made: Result<_> = async {
        let made = members::invite(
            v.store(),
            &v.actor,
            form.read("", &[("email", Kind::Text), ("name", Kind::Text), ("role", Kind::Text)])?,
        )
        .await?;
        Ok(made.only_new("email", "this is a member already")?)
    }
    .await;
    match made {
        Ok(member) => hand_over(&v, member).await,
        Err(failure) => page(&v, &form.failed(failure)?).await,
    }
}

pub async fn act(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Last(id): Last,
    form: Form,
) -> Shown {
    let (store, actor) = (v.store(), &v.actor);
    let email = members::get(store, actor, &id).await?.email;
    let outcome = match form.get("do") {
        "reset" => {
            let consequence = "Their password, authenticator and sessions are dropped, \
                and you get a new invitation.";
            v.confirm(&form, &format!("Reset the access of {email}?"), consequence, "/members")?;
            return hand_over(&v, members::reset(store, actor, &id).await?).await;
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
        _ => members::update(store, actor, &id, form.read("member.", &[("role", Kind::Text)])?)
            .await
            .map(drop),
    };
    match outcome {
        Ok(()) => v.done("Done.", "/members").await,
        Err(error) => page(&v, &Form::default().failed(error)?).await,
    }
}
