//! Members' passwords: hashing them, checking them, and setting or changing them.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use kontingent_domain::Invalid;
use kontingent_store::{Error, Result, SecretHash, Store};
use serde::Deserialize;
use sqlx::PgConnection;
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::member::{Member, commit_change, end_sessions, find};
use crate::{Actor, Permission};

const MIN_CHARACTERS: usize = 12;
const MAX_BYTES: usize = 1024;
/// Limits how many hashes run at once. Each takes a core and 19 MB for some tens of milliseconds.
static HASHING_PERMITS: Semaphore = Semaphore::const_new(2);

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Deserialize, ToSchema)]
#[schema(format = Password, example = "correct horse battery staple")]
pub struct Password(pub String);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = InvitationAcceptance)]
pub struct Acceptance {
    pub invitation: String,
    pub password: Password,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub password: Password,
    pub new_password: Password,
}

impl Password {
    async fn hash(self, field: &str) -> Result<String, Invalid> {
        if self.0.chars().count() < MIN_CHARACTERS || self.0.len() > MAX_BYTES {
            return Err(Invalid::at(
                field,
                format!(
                    "must have at least {MIN_CHARACTERS} characters, and at most {MAX_BYTES} bytes"
                ),
            ));
        }
        Ok(run_hashing(move || {
            Argon2::default().hash_password(self.0.as_bytes()).expect("it is short").to_string()
        })
        .await)
    }

    /// Takes just as long if there is no hash, so that timing does not reveal who is a member.
    pub(super) async fn matches(self, hash: Option<String>) -> bool {
        run_hashing(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(self.0.as_bytes(), &hash).is_ok(),
            None => Argon2::default().hash_password(self.0.as_bytes()).is_ok_and(|_| false),
        })
        .await
    }

    /// Checks the signed-in member's password, for an action that a stolen session must not allow.
    pub(super) async fn confirm<'a>(
        self,
        store: &Store,
        actor: &'a Actor,
    ) -> Result<Confirmed<'a>> {
        let id = actor.member_id().ok_or(actor.forbidden())?;
        let hash = sqlx::query_scalar!("select password_hash from members where id = $1", id);
        let hash = hash.fetch_optional(&store.postgres.pool).await?.flatten();
        let is_right = self.matches(hash.clone()).await;
        Ok(Confirmed { id, hash: hash.filter(|_| is_right).ok_or_else(wrong_password)? })
    }
}

/// A member whose password was right. Checking it takes a while, during which the password can be
/// reset or changed, so `lock` compares the hash again.
pub(super) struct Confirmed<'a> {
    id: &'a str,
    hash: String,
}

impl<'a> Confirmed<'a> {
    /// Locks the member and returns its id, if the password is still the one that was checked.
    pub async fn lock(&self, transaction: &mut PgConnection) -> Result<&'a str> {
        let member = sqlx::query!(
            "select from members where id = $1 and password_hash = $2 for no key update",
            self.id,
            self.hash
        );
        let is_same = member.execute(transaction).await?.rows_affected() == 1;
        Ok(is_same.then_some(self.id).ok_or_else(wrong_password)?)
    }
}

fn wrong_password() -> Invalid {
    Invalid::at("password", "is wrong")
}

async fn run_hashing<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let permit = HASHING_PERMITS.acquire().await;
    tokio::task::spawn_blocking(move || (work(), permit).0).await.expect("hashing does not panic")
}

/// Sets the first password. An invitation works once, and ends any session from before it.
pub async fn accept_invitation(
    store: &Store,
    Acceptance { invitation, password }: Acceptance,
) -> Result<Member> {
    let unknown = || Error::WrongCredentials("the invitation is unknown, used or expired");
    let invitation = SecretHash::of(invitation.trim().as_bytes());
    let id = sqlx::query_scalar!(
        "select id from members where invitation_hash = $1 and invitation_expires_at > $2",
        &invitation.0,
        store.clock.now(),
    );
    let before = find(
        &store.postgres.pool,
        &id.fetch_optional(&store.postgres.pool).await?.ok_or_else(unknown)?,
    )
    .await?;
    let hash = password.hash("password").await?;
    let mut edit =
        Actor::member(&before.id, &before.email, before.role).edit(store, Permission::Read).await?;
    let accepted = sqlx::query_scalar!(
        "update members set password_hash = $2, invitation_hash = null, invitation_expires_at = null
         where invitation_hash = $1 returning id",
        &invitation.0,
        hash,
    );
    let id = accepted.fetch_optional(&mut *edit.tx).await?.ok_or_else(unknown)?;
    end_sessions(&mut edit.tx, &id, None).await?;
    commit_change(edit, &id, Some(&before)).await
}

/// Ends the member's other sessions.
pub async fn change_password(store: &Store, actor: &Actor, change: PasswordChange) -> Result<()> {
    let confirmed = change.password.confirm(store, actor).await?;
    let hash = change.new_password.hash("new_password").await?;
    let mut edit = actor.edit(store, Permission::Read).await?;
    let id = confirmed.lock(&mut edit.tx).await?;
    let email = sqlx::query_scalar!(
        "update members set password_hash = $2 where id = $1 returning email",
        id,
        hash
    );
    let email = email.fetch_one(&mut *edit.tx).await?;
    end_sessions(&mut edit.tx, id, actor.session).await?;
    edit.changes.push(kontingent_store::Change::new(
        "password",
        email,
        None,
        Some(&serde_json::json!({})),
    ));
    edit.commit().await.map(drop)
}
