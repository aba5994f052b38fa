//! The second factor: codes from an authenticator, and recovery codes in their place.

use kontingent_domain::{Invalid, Text, Time};
use kontingent_store::{Edit, Error, Keyring, Result, SecretHash, Store};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use totp_rs::{Builder, Totp};
use utoipa::ToSchema;

use super::{
    Password,
    member::{commit_change, find},
};
use crate::{Actor, Permission};

const RECOVERY_CODES: usize = 10;
const CODE_DIGITS: usize = 6;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PasswordConfirmation)]
pub struct Confirmation {
    pub password: Password,
}

#[derive(Serialize, ToSchema)]
#[schema(as = TotpEnrolment)]
pub struct Enrolment {
    /// In base 32.
    pub secret: String,
    /// The same for a QR code: `otpauth://…`.
    pub url: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = TotpCode, example = json!({"code": "123456"}))]
pub struct Code {
    pub code: Text,
}

#[derive(Serialize, ToSchema)]
pub struct RecoveryCodes {
    /// Each works once in place of a code. They are not shown again.
    pub recovery_codes: Vec<String>,
}

fn totp(secret: Vec<u8>, account: &str) -> Totp {
    let builder = Builder::new().with_secret(secret).with_issuer(Some("Kontingent"));
    builder.with_account_name(account.replace(':', "_")).build_noncompliant()
}

/// People type a code with spaces or dashes, and in either case.
fn normalise_code(code: &str) -> String {
    code.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// Makes the member's secret. TOTP is not on until `confirm` has been given a code from it.
pub async fn enrol(
    store: &Store,
    actor: &Actor,
    keyring: &Keyring,
    given: Confirmation,
) -> Result<Enrolment> {
    let confirmed = given.password.confirm(store, actor).await?;
    let mut tx = store.postgres.pool.begin().await?;
    let (id, secret) = (confirmed.lock(&mut tx).await?, rand::random::<[u8; 20]>());
    let email = sqlx::query_scalar!(
        "update members set totp_secret = $2 where id = $1 and totp_step is null returning email",
        id,
        keyring.seal(id, &secret),
    );
    let email = email.fetch_optional(&mut *tx).await?;
    tx.commit().await?;
    let totp = totp(
        secret.into(),
        &email.ok_or_else(|| Error::Conflict("TOTP is on; turn it off first".into()))?,
    );
    Ok(Enrolment { secret: totp.secret().to_base32(), url: totp.to_url().unwrap_or_default() })
}

/// Turns TOTP on, if the code is right.
pub async fn confirm(
    store: &Store,
    actor: &Actor,
    keyring: &Keyring,
    Code { code }: Code,
) -> Result<RecoveryCodes> {
    let id = actor.member_id().ok_or(actor.forbidden())?;
    let mut edit = actor.edit(store, Permission::Read).await?;
    let before = find(&mut *edit.tx, id).await?;
    if before.has_totp {
        return Err(Error::Conflict("TOTP is on already".into()));
    } else if !use_code(&mut edit.tx, keyring, id, &code, edit.now).await? {
        return Err(Invalid::at("code", "is not the authenticator's current code").into());
    }
    // 80 bits each: too many to guess, so a fast hash will do.
    let group = |_| format!("{:05x}", rand::random::<u32>() >> 12);
    let codes: Vec<_> = (0..RECOVERY_CODES).map(|_| [(); 4].map(group).join("-")).collect();
    let hashes: Vec<_> = codes
        .iter()
        .map(|code| SecretHash::of(normalise_code(code).as_bytes()).0.to_vec())
        .collect();
    sqlx::query!("update members set recovery_code_hashes = $2 where id = $1", id, &hashes)
        .execute(&mut *edit.tx)
        .await?;
    commit_change(edit, id, Some(&before)).await?;
    Ok(RecoveryCodes { recovery_codes: codes })
}

pub async fn disable(store: &Store, actor: &Actor, given: Confirmation) -> Result<()> {
    let confirmed = given.password.confirm(store, actor).await?;
    let mut edit = actor.edit(store, Permission::Read).await?;
    let id = confirmed.lock(&mut edit.tx).await?;
    let before = find(&mut *edit.tx, id).await?;
    sqlx::query!("update members set totp_secret = null, totp_step = null, recovery_code_hashes = '{}' where id = $1", id)
        .execute(&mut *edit.tx)
        .await?;
    commit_change(edit, id, Some(&before)).await.map(drop)
}

/// Returns whether this authenticator or recovery code is right and unused, and marks it as used.
pub(super) async fn use_code(
    connection: &mut PgConnection,
    keyring: &Keyring,
    id: &str,
    code: &str,
    now: Time,
) -> Result<bool> {
    let code = normalise_code(code);
    let sealed = sqlx::query_scalar!("select totp_secret from members where id = $1", id);
    // The secret is decrypted only for an authenticator's code, so that a recovery code works even
    // if the secret can no longer be decrypted.
    let sealed = sealed.fetch_one(&mut *connection).await?.filter(|_| code.len() == CODE_DIGITS);
    let secret = sealed.map(|sealed| keyring.open(id, &sealed)).transpose()?;
    let step = secret.and_then(|secret| totp(secret, id).check(&code, now.0 as u64 / 1000));
    let used = sqlx::query!(
        "update members set totp_step = coalesce($2, totp_step), recovery_code_hashes = array_remove(recovery_code_hashes, $3)
         where id = $1 and ($2 > coalesce(totp_step, -1) or $3 = any(recovery_code_hashes))",
        id,
        step.map(|step| step as i64),
        &SecretHash::of(code.as_bytes()).0,
    );
    Ok(used.execute(connection).await?.rows_affected() == 1)
}

/// Encrypts every member's secret under the current key, and returns how many there are.
pub async fn reseal_secrets(edit: &mut Edit, keyring: &Keyring) -> Result<usize> {
    let stored = sqlx::query!(
        r#"select id, totp_secret as "secret!" from members where totp_secret is not null for update"#
    );
    let stored = stored.fetch_all(&mut *edit.tx).await?;
    let secrets = stored.iter().map(|member| keyring.reseal(&member.id, &member.secret));
    sqlx::query!(
        "update members set totp_secret = new.secret
         from unnest($1::text[], $2::bytea[]) as new (id, secret) where members.id = new.id",
        &stored.iter().map(|member| member.id.clone()).collect::<Vec<_>>(),
        &secrets.collect::<Result<Vec<_>>>()?,
    )
    .execute(&mut *edit.tx)
    .await?;
    Ok(stored.len())
}
