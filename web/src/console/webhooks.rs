use askama::Template;
use kontingent_http::{Allowed, Code, may};
use kontingent_store::{Page, Paging};
use kontingent_webhooks::{
    self as webhooks, Delivery, DeliveryStatus, Webhook, WebhookChange, events::EventType,
};

use crate::{
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    visitor::{Last, Visitor},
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
struct One<'a> {
    v: &'a Visitor,
    webhook: Webhook,
    page: Page<Delivery>,
}

fn all_events() -> [String; EventType::ALL.len()] {
    EventType::ALL.map(humanize::name)
}

fn events(webhook: &Webhook) -> String {
    webhook
        .events
        .as_ref()
        .map_or("All events".into(), |events| humanize::list(events.iter().map(humanize::name)))
}

async fn page(v: &Visitor, form: &Form) -> Shown {
    let webhooks = webhooks::list(v.store(), &v.actor, &Paging::default()).await?.items;
    v.form_page("Webhooks", form, List { v, form, webhooks })
}

pub async fn list(v: Visitor) -> Shown {
    page(&v, &Form::default()).await
}

pub async fn create(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> Shown {
    let made: Result<_> = async {
        let new = form.read(
            "",
            &[("url", Kind::Text), ("description", Kind::Text), ("events", Kind::Names)],
        )?;
        let made =
            webhooks::create(v.store(), &v.actor, &v.site.keyring, v.site.targets, new).await?;
        Ok(made.only_new("url", "another webhook has this URL")?)
    }
    .await;
    match made {
        Ok(made) => {
            v.reveal(
                "The webhook's secret",
                made.secret,
                "Copy it now: it is not shown again. Verify each event's signature with it.",
                &format!("/webhooks/{}", made.id),
            )
            .await
        }
        Err(failure) => page(&v, &form.failed(failure)?).await,
    }
}

pub async fn show(v: Visitor, Last(id): Last) -> Shown {
    let page = webhooks::list_deliveries(
        v.store(),
        &v.actor,
        &id,
        &Default::default(),
        &v.query.paging()?,
    )
    .await?;
    v.page("Webhook", One { v: &v, webhook: webhooks::get(v.store(), &v.actor, &id).await?, page })
}

pub async fn act(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    Last(id): Last,
    form: Form,
) -> Shown {
    let (store, actor, here) = (v.store(), &v.actor, v.path.as_str());
    match form.get("do") {
        "test" => webhooks::send_test(store, actor, &id)
            .await
            .map(|_| v.done("A test event is on its way.", here)),
        "redeliver" => {
            let event: kontingent_domain::Text = form.required("event", Kind::Text)?;
            webhooks::redeliver(store, actor, &id, &event)
                .await
                .map(|_| v.done("The event is on its way again.", here))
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
                .map(|_| v.done("Saved.", here))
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
                .map(|()| v.done("The webhook is deleted.", "/webhooks"))
        }
        _ => return Err(Code::InvalidRequest.into()),
    }?
    .await
}
