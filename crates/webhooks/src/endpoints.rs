//! Creates, changes and deletes webhooks: the URLs that events are sent to.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use kontingent_domain::{Invalid, LongText, Time, given};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{
    Change, Created, Edit, Error, Keyring, Page, Paging, Result, Store, json, new_id,
};
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, types::Json};
use utoipa::ToSchema;

use crate::{TargetPolicy, events::EventType};

const MAX_WEBHOOKS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    /// Null for all events, including those that later releases add.
    #[schema(value_type = Option<Vec<EventType>>)]
    pub events: Option<Json<BTreeSet<EventType>>>,
    pub description: Option<String>,
    /// While this is false, no new events are queued for the webhook, and queued ones wait.
    pub enabled: bool,
    pub created_at: Time,
    /// Signs its events. Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub secret: Option<String>,
    #[serde(skip)]
    position: i64,
}

/// A field that is left out stays as it is.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"url": "https://backend.example.com/hooks/kontingent", "events": ["quota.alert"]}))]
pub struct WebhookChange {
    /// Needed to create one.
    pub url: Option<LongText>,
    /// Null for all.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Vec<EventType>>)]
    pub events: Option<Option<BTreeSet<EventType>>>,
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<LongText>)]
    pub description: Option<Option<LongText>>,
    pub enabled: Option<bool>,
}

impl Webhook {
    /// Leaves out the URL's query, which may be a secret. `check_url` allows no user or password.
    fn for_audit(&self) -> Self {
        let url = self.url.split_once('?').map(|(start, _)| format!("{start}?…"));
        Self { url: url.unwrap_or_else(|| self.url.clone()), ..self.clone() }
    }

    fn with_change(
        mut self,
        change: WebhookChange,
        targets: TargetPolicy,
    ) -> Result<Self, Invalid> {
        if let Some(url) = change.url {
            self.url = targets.check_url(&url).map_err(|reason| Invalid::at("url", reason))?.into();
        }
        self.events = change.events.map_or(self.events, |events| events.map(Json));
        if self.events.as_ref().is_some_and(|events| events.is_empty()) {
            return Err(Invalid::at("events", "it is empty; leave it out to mean all"));
        }
        self.description =
            change.description.map_or(self.description, |text| text.map(|text| text.to_string()));
        self.enabled = change.enabled.unwrap_or(self.enabled);
        Ok(self)
    }
}

/// There is one webhook per URL. Creating it again with the same events returns the existing one.
pub async fn create(
    store: &Store,
    actor: &Actor,
    keyring: &Keyring,
    targets: TargetPolicy,
    new: WebhookChange,
) -> Result<Created<Webhook>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    new.url.as_ref().ok_or_else(|| Invalid::missing("url"))?;
    let (id, created_at) = (new_id("whk"), edit.now);
    let blank = Webhook {
        id,
        url: String::new(),
        events: None,
        description: None,
        enabled: true,
        created_at,
        secret: None,
        position: 0,
    };
    let (webhook, all) = (blank.with_change(new, targets)?, load(&mut *edit.tx).await?);
    if let Some(known) = all.iter().find(|known| known.url == webhook.url) {
        return Created::existing(
            known.clone(),
            known.events == webhook.events,
            "a webhook for this URL",
        );
    } else if all.len() >= MAX_WEBHOOKS {
        return Err(Invalid::new(format!("there can be at most {MAX_WEBHOOKS} webhooks")).into());
    }
    let secret: [u8; 32] = rand::random();
    sqlx::query!(
        "insert into webhooks (id, url, enabled, secret, created_at) values ($1, '', false, $2, $3)",
        webhook.id,
        keyring.seal(&webhook.id, &secret),
        created_at,
    )
    .execute(&mut *edit.tx)
    .await?;
    save(edit, None, Some(&webhook)).await?;
    Ok(Created::new(Webhook {
        secret: Some(format!("whsec_{}", STANDARD.encode(secret))),
        ..webhook
    }))
}

pub async fn list(store: &Store, actor: &Actor, paging: &Paging) -> Result<Page<Webhook>> {
    actor.require(Permission::Read)?;
    Ok(paging.page_in_memory(load(&store.postgres.pool).await?, |webhook| webhook.position)?)
}

pub async fn get(store: &Store, actor: &Actor, id: &str) -> Result<Webhook> {
    actor.require(Permission::Read)?;
    find(&store.postgres.pool, id).await
}

pub async fn update(
    store: &Store,
    actor: &Actor,
    targets: TargetPolicy,
    id: &str,
    change: WebhookChange,
) -> Result<Webhook> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, id).await?;
    let after = before.clone().with_change(change, targets)?;
    if load(&mut *edit.tx).await?.iter().any(|other| other.url == after.url && other.id != id) {
        return Err(Error::Conflict("another webhook has this URL".into()));
    }
    if after != before {
        save(edit, Some(&before), Some(&after)).await?;
    }
    Ok(after)
}

/// Deletes the webhook and its deliveries.
pub async fn delete(store: &Store, actor: &Actor, id: &str) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, id).await?;
    save(edit, Some(&before), None).await
}

/// Encrypts every webhook's secret under the current key, and returns how many there are.
pub async fn reseal_secrets(edit: &mut Edit, keyring: &Keyring) -> Result<usize> {
    let stored = sqlx::query!("select id, secret from webhooks").fetch_all(&mut *edit.tx).await?;
    let secrets = stored.iter().map(|webhook| keyring.reseal(&webhook.id, &webhook.secret));
    sqlx::query!(
        "update webhooks set secret = new.secret
         from unnest($1::text[], $2::bytea[]) as new (id, secret) where webhooks.id = new.id",
        &stored.iter().map(|webhook| webhook.id.clone()).collect::<Vec<_>>(),
        &secrets.collect::<Result<Vec<_>>>()?,
    )
    .execute(&mut *edit.tx)
    .await?;
    Ok(stored.len())
}

/// Stores and audits the change, and commits. Without `after`, it deletes the webhook.
async fn save(mut edit: Edit, before: Option<&Webhook>, after: Option<&Webhook>) -> Result<()> {
    let id = before.or(after).map_or("", |webhook| &webhook.id);
    sqlx::query!(
        "with deleted as (delete from webhooks where id = $1 and $2::jsonb is null)
         update webhooks set url = new.url, events = new.events, description = new.description, enabled = new.enabled
         from jsonb_populate_record(null::webhooks, $2) new where webhooks.id = new.id",
        id,
        after.map(json),
    )
    .execute(&mut *edit.tx)
    .await?;
    edit.mark_globals_changed().await?;
    let (old, new) = (before.map(Webhook::for_audit), after.map(Webhook::for_audit));
    edit.changes.push(Change::new("webhook", id, old.as_ref(), new.as_ref()));
    edit.commit().await.map(drop)
}

pub(crate) async fn find(executor: impl PgExecutor<'_>, id: &str) -> Result<Webhook> {
    let found = load(executor).await?.into_iter().find(|webhook| webhook.id == id);
    found.ok_or_else(|| Error::NotFound("there is no webhook of this id".into()))
}

async fn load(executor: impl PgExecutor<'_>) -> sqlx::Result<Vec<Webhook>> {
    sqlx::query_as!(
        Webhook,
        r#"select id, url, to_jsonb(events) as "events: _", description, enabled, created_at, null as secret, position
           from webhooks order by position"#
    )
    .fetch_all(executor)
    .await
}
