//! Signing in and out. Nothing here slows password guessing: go through `Control::sign_in`, which
//! does.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_domain::{Duration, Text, Time};
use kontingent_store::{Error, Keyring, Result, Secret, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Email, Member, Password, member::find, totp};
use crate::Actor;

pub const SESSION_LIFE: Duration = Duration(12 * Duration::HOUR.0);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub email: Email,
    pub password: Password,
    /// With TOTP: the authenticator's code, or a recovery code.
    pub code: Option<Text>,
    /// From an earlier session. With it, nobody else's failed attempts slow this one.
    pub device: Option<Text>,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    /// A bearer token with the member's role.
    pub token: String,
    pub expires_at: Time,
    /// To be kept, and given when signing in again.
    pub device: String,
    pub member: Member,
}

fn device_keyring(keyring: &Keyring, email: &str) -> Keyring {
    keyring.derive("devices").derive(email)
}

impl SignIn {
    /// The request's `device`, if an earlier sign-in of this member issued it.
    pub fn known_device(&self, keyring: &Keyring) -> Option<&str> {
        let signed = URL_SAFE_NO_PAD.decode(self.device.as_deref()?).ok()?;
        device_keyring(keyring, &self.email).verify(&signed).and(self.device.as_deref())
    }
}

pub async fn sign_in(store: &Store, keyring: &Keyring, given: &SignIn) -> Result<Session> {
    let pool = &store.postgres.pool;
    let stored = sqlx::query!(
        "select id, password_hash, totp_step from members where email = $1",
        &**given.email
    );
    let stored = stored.fetch_optional(pool).await?;
    let is_right = given
        .password
        .clone()
        .matches(stored.as_ref().and_then(|stored| stored.password_hash.clone()))
        .await;
    let wrong = || Error::WrongCredentials("the address or the password is wrong");
    let stored = stored.filter(|_| is_right).ok_or_else(wrong)?;

    let (mut tx, now, token) = (pool.begin().await?, store.clock.now(), Secret::generate("kts_"));
    let started = sqlx::query!(
        "with member as (update members set last_signed_in_at = $3 where id = $2 and password_hash = $5 returning id),
              ended as (delete from sessions where member_id = $2 and expires_at <= $3)
         insert into sessions (secret_hash, member_id, expires_at) select $1, id, $4 from member",
        &token.hash().0,
        stored.id,
        now,
        now + SESSION_LIFE,
        stored.password_hash,
    );
    if started.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(wrong());
    }
    if stored.totp_step.is_some() {
        let code = given.code.as_ref().ok_or(Error::SecondFactorRequired)?;
        if !totp::use_code(&mut tx, keyring, &stored.id, code, now).await? {
            return Err(Error::WrongCredentials("the code is wrong, or has been used"));
        }
    }
    let member = find(&mut *tx, &stored.id).await?;
    tx.commit().await?;
    let device = URL_SAFE_NO_PAD
        .encode(device_keyring(keyring, &member.email).sign(rand::random::<[u8; 16]>().into()));
    Ok(Session { token: token.reveal().into(), expires_at: now + SESSION_LIFE, device, member })
}

pub async fn sign_out(store: &Store, actor: &Actor) -> Result<()> {
    let session = actor.session.ok_or(actor.forbidden())?;
    sqlx::query!("delete from sessions where secret_hash = $1", &session.0)
        .execute(&store.postgres.pool)
        .await?;
    Ok(())
}
