//! Webhook endpoints and their deliveries.

use askama::Template;
use kontingent_http::{Allowed, Code, may};
use kontingent_store::{Page, Paging};
use kontingent_webhooks::{
    self as webhooks, Delivery, DeliveryStatus, Webhook, WebhookChange, events::EventType,
};

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/webhooks.html")]
struct List<'a> {
    v: &'a Visitor,
    form: &'a Form,
    webhooks: Vec<Webhook>,
}

#[derive(Template)]
#[template(path = "console/webhook.html")]
struct Detail<'a> {
    v: &'a Visitor,
    webhook: Webhook,
    page: Page<Delivery>,
}

fn all_events() -> [String; EventType::ALL.len()] {
    EventType::ALL.map(humanize::variant_name)
}

fn events(webhook: &Webhook) -> String {
    webhook.events.as_ref().map_or("All events".into(), |events| {
        humanize::list(events.iter().map(humanize::variant_name))
    })
}

async fn page(v: &Visitor, form: &Form) -> PageResult {
    let webhooks = webhooks::list(v.store(), &v.actor, &Paging::default()).await?.items;
    v.form_page("Webhooks", form, List { v, form, webhooks })
}

pub async fn list(v: Visitor) -> PageResult {
    page(&v, &Form::default()).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    let made: Result<_> = async {
        let new = form.read(
            "",
            &[
                ("url", FieldType::Text),
                ("description", FieldType::Text),
                ("events", FieldType::Names),
            ],
        )?;
        let made =
            webhooks::create(v.store(), &v.actor, &v.site.keyring, v.site.targets, new).await?;
        Ok(made.only_new("url", "another webhook has this URL")?)
    }
    .await;
    match made {
        Ok(made) => {
            v.show_secret(
                "The webhook's secret",
                made.secret,
                "Copy it now: it is not shown again. Verify each event's signature with it.",
                &format!("/webhooks/{}", made.id),
            )
            .await
        }
        Err(failure) => page(&v, &form.with_error(failure)?).await,
    }
}

pub async fn show(v: Visitor, LastParam(id): LastParam) -> PageResult {
    let page = webhooks::list_deliveries(
        v.store(),
        &v.actor,
        &id,
        &Default::default(),
        &v.query.paging()?,
    )
    .await?;
    v.page(
        "Webhook",
        Detail { v: &v, webhook: webhooks::get(v.store(), &v.actor, &id).await?, page },
    )
}

pub async fn handle_button(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(id): LastParam,
    form: Form,
) -> PageResult {
    let (store, actor, here) = (v.store(), &v.actor, v.path.as_str());
    match form.get("do") {
        "test" => webhooks::send_test(store, actor, &id)
            .await
            .map(|_| v.redirect_with_notice("A test event is on its way.", here)),
        "redeliver" => {
            let event: kontingent_domain::Text = form.required("event", FieldType::Text)?;
            webhooks::redeliver(store, actor, &id, &event)
                .await
                .map(|_| v.redirect_with_notice("The event is on its way again.", here))
        }
        action @ ("enable" | "disable") => {
            if action == "disable" {
                v.confirm(
                    &form,
                    "Turn this webhook off?",
                    "No event is kept for it while it is off.",
                    here,
                )?;
            }
            let change =
                WebhookChange { enabled: Some(action == "enable"), ..WebhookChange::default() };
            webhooks::update(store, actor, v.site.targets, &id, change)
                .await
                .map(|_| v.redirect_with_notice("Saved.", here))
        }
        "delete" => {
            v.confirm(
                &form,
                "Delete this webhook?",
                "Its log and its waiting events go with it.",
                here,
            )?;
            webhooks::delete(store, actor, &id)
                .await
                .map(|()| v.redirect_with_notice("The webhook is deleted.", "/webhooks"))
        }
        _ => return Err(Code::InvalidRequest.into()),
    }?
    .await
}
