//! Webhook endpoints and their deliveries.

use std::collections::BTreeSet;

use askama::Template;
use kontingent_domain::{Invalid, Text};
use kontingent_http::{Allowed, Code, may};
use kontingent_store::{Error, Page, Paging};
use kontingent_webhooks::{
    self as webhooks, Delivery, DeliveryStatus, Webhook, WebhookChange, events::EventType,
};

use crate::{
    PageResult, Result,
    forms::{FieldType, Form, only_new},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/webhooks.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    webhooks: Vec<Webhook>,
    failing: BTreeSet<String>,
}

#[derive(Template)]
#[template(path = "console/webhook.html")]
struct Detail<'a> {
    v: &'a Visitor,
    webhook: Webhook,
    failing: BTreeSet<String>,
    page: Page<Delivery>,
}

#[derive(Template)]
#[template(path = "console/webhook_editor.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
    id: &'a str,
}

const URL_IS_TAKEN: &str = "another webhook has this URL";

fn all_events() -> [String; EventType::ALL.len()] {
    EventType::ALL.map(humanize::variant_name)
}

fn events(webhook: &Webhook) -> String {
    webhook.events.as_ref().map_or("All events".into(), |events| {
        humanize::list(events.iter().map(humanize::variant_name))
    })
}

/// A field that is left empty clears the stored value.
fn read_change(form: &Form) -> Result<WebhookChange, Invalid> {
    Ok(WebhookChange {
        url: Some(form.required("url", FieldType::Text)?),
        description: Some(form.optional("description", FieldType::Text)?),
        events: Some(form.optional("events", FieldType::Names)?),
        enabled: None,
    })
}

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let webhooks = webhooks::list(v.store(), &v.actor, &Paging::largest()).await?.items;
    let failing = webhooks::failing(v.store(), &v.actor).await?;
    v.form_page("Webhooks", form, List { v, form, webhooks, failing })
}

pub async fn list(v: Visitor) -> PageResult {
    page(&v, &v.draft_or(Form::default()).await?).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    let made: Result<_> = async {
        let made = webhooks::create(
            v.store(),
            &v.actor,
            &v.site.keyring,
            v.site.targets,
            read_change(&form)?,
        );
        only_new(made.await, "url", URL_IS_TAKEN)
    }
    .await;
    match made {
        Ok(Webhook { secret, id, .. }) => {
            let advice = "Verify each event's signature with it.";
            v.show_secret("The webhook's secret", secret, advice, &format!("/webhooks/{id}")).await
        }
        Err(failure) => page(&v, &form.with_error(failure)?).await,
    }
}

pub async fn show(v: Visitor, LastParam(id): LastParam) -> PageResult {
    let (store, actor) = (v.store(), &v.actor);
    let page =
        webhooks::list_deliveries(store, actor, &id, &Default::default(), &v.query.paging()?)
            .await?;
    let (webhook, failing) =
        (webhooks::get(store, actor, &id).await?, webhooks::failing(store, actor).await?);
    v.page("Webhook", Detail { v: &v, webhook, failing, page })
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
) -> PageResult {
    let (webhook, mut form) = (webhooks::get(v.store(), &v.actor, &id).await?, Form::default());
    form.fill("", &webhook);
    form.set_tag(&webhook);
    let form = v.draft_or(form).await?;
    v.form_page("Edit the webhook", &form, Editor { v: &v, form: &form, id: &id })
}

pub async fn update(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
    form: Form,
) -> PageResult {
    let updated: Result<_> = async {
        form.check_unchanged(&webhooks::get(v.store(), &v.actor, &id).await?)?;
        match webhooks::update(v.store(), &v.actor, v.site.targets, &id, read_change(&form)?).await
        {
            Err(Error::Conflict(_)) => Err(Invalid::at("url", URL_IS_TAKEN).into()),
            updated => Ok(updated?),
        }
    }
    .await;
    match updated {
        Ok(_) => v.redirect_with_notice("Saved.", &format!("/webhooks/{id}")).await,
        Err(failure) => {
            let form = form.with_error(failure)?;
            v.form_page("Edit the webhook", &form, Editor { v: &v, form: &form, id: &id })
        }
    }
}

pub async fn handle_button(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
    form: Form,
) -> PageResult {
    let (store, actor, here) = (v.store(), &v.actor, v.path.as_str());
    match form.get("do") {
        "test" => {
            webhooks::send_test(store, actor, &id).await?;
            v.redirect_with_notice("A test event is on its way.", here).await
        }
        "redeliver" => {
            webhooks::redeliver(
                store,
                actor,
                &id,
                &form.required::<Text>("event", FieldType::Text)?,
            )
            .await?;
            v.redirect_with_notice("The event is on its way again.", here).await
        }
        "disable" if !form.is_confirmed() => {
            let question = Question::new("Turn this webhook off?");
            v.ask(&form, question.say("Events that happen while it is off are never sent to it."))
                .await
        }
        action @ ("enable" | "disable") => {
            let change =
                WebhookChange { enabled: Some(action == "enable"), ..WebhookChange::default() };
            webhooks::update(store, actor, v.site.targets, &id, change).await?;
            v.redirect_with_notice("Saved.", here).await
        }
        "delete" if !form.is_confirmed() => {
            let question = Question::new("Delete this webhook?");
            v.ask(
                &form,
                question.say("Its log and its waiting events go with it. This cannot be undone."),
            )
            .await
        }
        "delete" => {
            webhooks::delete(store, actor, &id).await?;
            v.redirect_with_notice("The webhook is deleted.", "/webhooks").await
        }
        _ => Err(Code::InvalidRequest.into()),
    }
}
