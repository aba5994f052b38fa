//! The list of members: inviting them, changing roles, resetting access and removing them.

use askama::Template;
use kontingent_domain::{Invalid, Text};
use kontingent_http::{Allowed, may};
use kontingent_identity::{
    Actor, Role,
    members::{self, Member, MemberChange},
    tokens::{self, Token},
};
use kontingent_store::Page;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form, only_new},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/members.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    page: Page<Member>,
}

impl List<'_> {
    fn has_expired_invitation(&self, member: &Member) -> bool {
        member.invitation_expires_at.is_some_and(|end| end <= self.v.now())
    }
}

/// The working tokens that a member has made, each with a box to tick.
#[derive(Template)]
#[template(path = "console/member_tokens.html")]
struct TheirTokens(Vec<Token>);

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let page = members::list(v.store(), &v.actor, &Default::default(), &v.query.paging()?).await?;
    v.form_page("Members", form, List { v, form, page })
}

pub async fn list(v: Visitor) -> PageResult {
    page(&v, &v.draft_or(Form::default()).await?).await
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
        .await;
        only_new(made, "email", "this is a member already")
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
    let member = members::get(v.store(), &v.actor, &id).await?;
    let outcome = match form.get("do") {
        "reset" => reset(&v, &form, &id, member).await,
        "remove" => remove(&v, &form, &id, member).await,
        _ => change_role(&v, &form, &id, member).await,
    };
    match outcome {
        Err(failure) => page(&v, &Form::default().with_error(failure)?).await,
        page => page,
    }
}

async fn reset(v: &Visitor, form: &Form, id: &Text, member: Member) -> PageResult {
    if v.actor.member_id() == Some(&member.id) {
        let reason = "resetting your own access would lock you out; change your password under Your account, or ask another admin";
        return Err(Invalid::new(reason).into());
    } else if !form.is_confirmed() {
        let question = Question::new(format!("Reset the access of {}?", member.email))
            .say("Their password, authenticator and sessions are dropped at once, and you get a new invitation for them.");
        return v.ask(form, question).await;
    }
    show_invitation(v, members::reset(v.store(), &v.actor, id).await?).await
}

/// Keeps the tokens that the member made, those that were made with one of these, and so on.
fn keep_made_by(tokens: &mut Vec<tokens::Token>, member: &Member) {
    let (mut makers, mut kept) = (vec![Actor::name_of_member(&member.email)], Vec::new());
    while let Some(maker) = makers.pop() {
        for token in tokens.extract_if(.., |own| own.created_by.as_ref() == Some(&maker)) {
            makers.push(Actor::name_of_token(&token.id, token.name.as_deref()));
            kept.push(token);
        }
    }
    *tokens = kept;
}

async fn remove(v: &Visitor, form: &Form, id: &Text, member: Member) -> PageResult {
    if !form.is_confirmed() {
        let mut made = Page::all(async |paging| {
            tokens::list(v.store(), &v.actor, &Default::default(), &paging).await
        })
        .await?;
        keep_made_by(&mut made, &member);
        made.retain(|token| token.works(v.now()));
        let question = Question::new(format!("Remove {}?", member.email))
            .say("Their sessions end at once, and so do the portal links and visits that they made.")
            .say("A portal visit that was opened with one of their tokens goes on until its hour is over.")
            .say("Tenants' keys and webhooks that they made keep working. The audit log lists those.")
            .show(TheirTokens(made));
        return v.ask(form, question).await;
    }
    let revoking: Vec<Text> = form.optional("revoke", FieldType::Names)?.unwrap_or_default();
    kontingent_control::remove_member(v.store(), &v.actor, id, &revoking).await?;
    let notice =
        format!("{} is removed, with {}.", member.email, humanize::plural(revoking.len(), "token"));
    v.redirect_with_notice(&notice, "/members").await
}

async fn change_role(v: &Visitor, form: &Form, id: &Text, member: Member) -> PageResult {
    let change: MemberChange = form.read("member.", &[("role", FieldType::Text)])?;
    if let Some(role) = change.role.filter(|role| *role != member.role && !form.is_confirmed()) {
        let question = Question::new(format!("Give {} the role {role}?", member.email))
            .say(format!(
                "They lose the role {} at once. Tokens that they made keep their own roles.",
                member.role
            ))
            .say_if(
                v.actor.member_id() == Some(&member.id),
                "This is you. Only another admin can undo it.",
            );
        return v.ask(form, question).await;
    }
    let Member { email, role, .. } = members::update(v.store(), &v.actor, id, change).await?;
    v.redirect_with_notice(&format!("{email} has the role {role}."), "/members").await
}
