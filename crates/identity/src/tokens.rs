//! Tokens, with which gateways, backends and other programs call Kontingent.

use kontingent_domain::{Text, Time, check_future};
use kontingent_store::{
    Change, Created, Edit, Error, Page, Paging, Result, Secret, Store, new_id, search_pattern,
};
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use utoipa::{IntoParams, ToSchema};

use crate::{Actor, Permission, Role};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub name: Option<String>,
    pub role: Role,
    /// The secret's last four characters.
    pub hint: String,
    pub created_at: Time,
    /// Who made it, as the audit log names them.
    pub created_by: Option<String>,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
    /// Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub secret: Option<String>,
    #[serde(skip)]
    position: i64,
}

impl Token {
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn works(&self, now: Time) -> bool {
        self.revoked_at.is_none() && !self.has_expired(now)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"name": "sign-up", "role": "provisioner"}))]
pub struct NewToken {
    pub role: Role,
    pub name: Option<Text>,
    pub expires_at: Option<Time>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub role: Option<Role>,
    /// A part of the name.
    pub search: Option<Text>,
}

/// Creates a token even if another has the same name. The result includes the secret.
pub async fn create_always(store: &Store, actor: &Actor, new: NewToken) -> Result<Token> {
    insert(actor.edit(store, Permission::Administer).await?, new).await
}

/// Creates a token, unless one that still works has the same name. A repeated request returns that
/// token, without its secret.
pub async fn create(store: &Store, actor: &Actor, new: NewToken) -> Result<Created<Token>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    if let Some(name) = &new.name {
        let mut existing =
            load(&mut *edit.tx, Some(name), &Filter::default(), &Paging::largest()).await?;
        existing.retain(|token| token.works(edit.now));
        if let Some(token) = existing.pop() {
            let is_same = (token.role, token.expires_at) == (new.role, new.expires_at);
            return Created::existing(token, is_same, "a token of this name");
        }
    }
    insert(edit, new).await.map(Created::new)
}

async fn insert(mut edit: Edit, NewToken { role, name, expires_at }: NewToken) -> Result<Token> {
    check_future("expires_at", expires_at, edit.now)?;
    let secret = Secret::generate("ktt_");
    let token = sqlx::query_as!(
        Token,
        "insert into tokens (id, name, role, secret_hash, hint, created_at, expires_at, revision, created_by)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9)
         returning id, name, role, hint, created_at, created_by, expires_at, revoked_at, null as secret, position",
        new_id("tok"),
        name.as_deref(),
        role,
        &secret.hash().0,
        secret.hint(),
        edit.now,
        expires_at,
        edit.revision,
        edit.actor,
    )
    .fetch_one(&mut *edit.tx)
    .await?;
    edit.changes.push(Change::new("token", &token.id, None, Some(&token)));
    edit.commit().await?;
    Ok(Token { secret: Some(secret.reveal().into()), ..token })
}

pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Token>> {
    actor.require(Permission::Read)?;
    Ok(paging.page(load(&store.postgres.pool, None, filter, paging).await?, |token| token.position))
}

pub async fn get(store: &Store, actor: &Actor, id_or_name: &str) -> Result<Token> {
    actor.require(Permission::Read)?;
    find(&store.postgres.pool, id_or_name).await
}

/// A name must not be shared by several tokens that are not revoked.
async fn find(from: impl PgExecutor<'_>, id_or_name: &str) -> Result<Token> {
    let matches = load(from, Some(id_or_name), &Filter::default(), &Paging::largest()).await?;
    kontingent_store::pick_unrevoked("token", matches, |token| {
        token.revoked_at.is_none().then(|| token.id.clone())
    })
}

/// Revoking twice changes nothing.
pub async fn revoke(store: &Store, actor: &Actor, id_or_name: &Text) -> Result<Token> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let token = revoke_in(&mut edit, id_or_name).await?;
    edit.commit().await?;
    Ok(token)
}

/// Revokes within a transaction that the caller commits.
pub async fn revoke_in(edit: &mut Edit, id_or_name: &str) -> Result<Token> {
    let before = find(&mut *edit.tx, id_or_name).await?;
    if before.revoked_at.is_some() {
        return Ok(before);
    }
    sqlx::query!(
        "update tokens set revoked_at = $2, revision = $3 where id = $1",
        before.id,
        edit.now,
        edit.revision
    )
    .execute(&mut *edit.tx)
    .await?;
    let after = Token { revoked_at: Some(edit.now), ..before.clone() };
    edit.changes.push(Change::new("token", &after.id, Some(&before), Some(&after)));
    Ok(after)
}

async fn load(
    from: impl PgExecutor<'_>,
    id_or_name: Option<&str>,
    filter: &Filter,
    paging: &Paging,
) -> Result<Vec<Token>, Error> {
    let tokens = sqlx::query_as!(
        Token,
        "select id, name, role, hint, created_at, created_by, expires_at, revoked_at, null as secret, position
         from tokens
         where position > $1 and ($3::text is null or $3 in (id, name)) and ($4::role is null or role = $4)
             and ($5::text is null or name ~ $5)
         order by position limit $2",
        paging.after()?.unwrap_or(0_i64),
        paging.rows_to_fetch()?,
        id_or_name,
        filter.role,
        filter.search.as_deref().map(search_pattern),
    );
    Ok(tokens.fetch_all(from).await?)
}
