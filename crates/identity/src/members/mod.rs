//! The operator's people.

mod password;
pub mod sessions;
pub mod totp;

use std::{fmt, ops::Deref, str::FromStr};

use kontingent_domain::{Duration, Text, Time, given};
use kontingent_store::{Change, Created, Edit, Error, Page, Paging, Result, Secret, Store, new_id};
pub use password::{Acceptance, Password, PasswordChange, accept, change_password};
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use utoipa::{IntoParams, ToSchema};

use crate::{Actor, Permission, Role};

const INVITATION_LIFE: Duration = Duration::days(7);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Member {
    pub id: String,
    pub email: String,
    pub name: Option<String>,
    pub role: Role,
    /// False until an invitation is accepted.
    pub has_password: bool,
    pub has_totp: bool,
    pub created_at: Time,
    pub last_signed_in_at: Option<Time>,
    pub invitation_expires_at: Option<Time>,
    /// To be handed to the person, who sets a password with it. Only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub invitation: Option<String>,
    #[serde(skip)]
    position: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"email": "finance@example.com", "role": "billing"}))]
pub struct NewMember {
    pub email: Email,
    pub role: Role,
    pub name: Option<Text>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(example = json!({"role": "viewer"}))]
pub struct MemberChange {
    pub role: Option<Role>,
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Text>)]
    pub name: Option<Option<Text>>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub role: Option<Role>,
    /// A part of the email address or the name.
    pub search: Option<Text>,
}

/// In lower case.
#[derive(Clone, Debug)]
pub struct Email(Text);

impl FromStr for Email {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let is_one =
            text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
        if !is_one || text.contains(char::is_whitespace) {
            return Err("must be an email address, such as `finance@example.com`".into());
        }
        text.parse().map(Self)
    }
}

impl Deref for Email {
    type Target = Text;

    fn deref(&self) -> &Text {
        &self.0
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

kontingent_domain::serde_as_text!(Email, "an email address", "finance@example.com");

fn check_role(role: Role) -> Result<()> {
    let wrong = || {
        kontingent_domain::Invalid::at(
            "role",
            "a member is a `viewer`, `provisioner`, `billing` or `admin`",
        )
    };
    Ok(role.may(Permission::Read).then_some(()).ok_or_else(wrong)?)
}

/// The new member comes with an invitation.
pub async fn invite(store: &Store, actor: &Actor, new: NewMember) -> Result<Created<Member>> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    check_role(new.role)?;
    let id = sqlx::query_scalar!(
        "insert into members (id, email, name, role, created_at) values ($1, $2, $3, $4, $5)
         on conflict (email) do nothing returning id",
        new_id("mem"),
        &**new.email,
        new.name.as_deref(),
        new.role,
        edit.now,
    );
    match id.fetch_optional(&mut *edit.tx).await? {
        Some(id) => renew(edit, &id, None).await.map(Created::new),
        None => {
            let known = find(&mut *edit.tx, &new.email).await?;
            let is_same = known.role == new.role;
            Created::existing(known, is_same, "a member of this address")
        }
    }
}

/// The way back in: drops the member's password, TOTP and sessions, and makes a new invitation.
pub async fn reset(store: &Store, actor: &Actor, which: &Text) -> Result<Member> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, which).await?;
    renew(edit, &before.id, Some(&before)).await
}

async fn renew(mut edit: Edit, id: &str, before: Option<&Member>) -> Result<Member> {
    let invitation = Secret::generate("kti_");
    sqlx::query!(
        "update members set invitation_hash = $2, invitation_expires_at = $3, password_hash = null,
             totp_secret = null, totp_step = null, recovery_code_hashes = '{}'
         where id = $1",
        id,
        &invitation.hash().0,
        edit.now + INVITATION_LIFE,
    )
    .execute(&mut *edit.tx)
    .await?;
    end_sessions(&mut edit.tx, id, None).await?;
    Ok(Member { invitation: Some(invitation.reveal().into()), ..commit(edit, id, before).await? })
}

/// To be called after the member's row is changed: a sign-in locks that row, so its session is
/// there by now, or it will find another password.
async fn end_sessions(
    transaction: &mut sqlx::PgConnection,
    id: &str,
    except: Option<kontingent_store::SecretHash>,
) -> sqlx::Result<()> {
    sqlx::query!(
        "delete from sessions where member_id = $1 and secret_hash is distinct from $2",
        id,
        except.as_ref().map(|session| &session.0[..]),
    )
    .execute(transaction)
    .await
    .map(drop)
}

pub async fn update(
    store: &Store,
    actor: &Actor,
    which: &Text,
    change: MemberChange,
) -> Result<Member> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, which).await?;
    let role = change.role.unwrap_or(before.role);
    check_role(role)?;
    if role != Role::Admin {
        keep_an_admin(&mut edit, &before).await?;
    }
    let name = change.name.as_ref().map_or(before.name.as_deref(), Option::as_deref);
    if (role, name) == (before.role, before.name.as_deref()) {
        return Ok(before);
    }
    sqlx::query!("update members set role = $2, name = $3 where id = $1", before.id, role, name)
        .execute(&mut *edit.tx)
        .await?;
    commit(edit, &before.id, Some(&before)).await
}

/// Its sessions end at once.
pub async fn remove(store: &Store, actor: &Actor, which: &Text) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, which).await?;
    keep_an_admin(&mut edit, &before).await?;
    sqlx::query!("delete from members where id = $1", before.id).execute(&mut *edit.tx).await?;
    edit.changes.push(Change::new("member", &before.email, Some(&before), None));
    edit.commit().await.map(drop)
}

async fn keep_an_admin(edit: &mut Edit, leaving: &Member) -> Result<()> {
    let admins = Filter { role: Some(Role::Admin), search: None };
    let mut admins = load(&mut *edit.tx, None, &admins, &Paging::most()).await?;
    admins.retain(|admin| admin.has_password);
    if admins == std::slice::from_ref(leaving) {
        return Err(Error::Conflict(
            "this is the last admin who can sign in; invite another first".into(),
        ));
    }
    Ok(())
}

async fn commit(mut edit: Edit, id: &str, before: Option<&Member>) -> Result<Member> {
    let after = find(&mut *edit.tx, id).await?;
    edit.changes.push(Change::new("member", &after.email, before, Some(&after)));
    edit.commit().await?;
    Ok(after)
}

pub async fn list(
    store: &Store,
    actor: &Actor,
    filter: &Filter,
    paging: &Paging,
) -> Result<Page<Member>> {
    actor.require(Permission::Read)?;
    Ok(paging
        .page(load(&store.postgres.pool, None, filter, paging).await?, |member| member.position))
}

/// `which` is an id or an email address.
pub async fn get(store: &Store, actor: &Actor, which: &str) -> Result<Member> {
    actor.require(Permission::Read)?;
    find(&store.postgres.pool, which).await
}

async fn find(from: impl PgExecutor<'_>, which: &str) -> Result<Member> {
    let found = load(from, Some(&which.to_lowercase()), &Filter::default(), &Paging::default())
        .await?
        .pop();
    found.ok_or_else(|| Error::NotFound("there is no member of this id or address".into()))
}

async fn load(
    from: impl PgExecutor<'_>,
    which: Option<&str>,
    filter: &Filter,
    paging: &Paging,
) -> Result<Vec<Member>> {
    let members = sqlx::query_as!(
        Member,
        r#"select id, email, name, role, password_hash is not null as "has_password!", totp_step is not null as "has_totp!",
               created_at, last_signed_in_at, invitation_expires_at, null as invitation, position
           from members
           where position > $1 and ($3::text is null or $3 in (id, email)) and ($4::role is null or role = $4)
               and ($5::text is null or strpos(lower(concat_ws(' ', email, name)), lower($5)) > 0)
           order by position limit $2"#,
        paging.after()?.unwrap_or(0_i64),
        paging.rows()?,
        which,
        filter.role,
        filter.search.as_deref(),
    );
    Ok(members.fetch_all(from).await?)
}
