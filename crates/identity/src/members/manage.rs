//! Invites, changes, removes and lists members.

use kontingent_domain::{Duration, Invalid, Text, given};
use kontingent_store::{Change, Created, Edit, Error, Page, Paging, Result, Secret, Store, new_id};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Email,
    member::{Filter, Member, commit_change, end_sessions, find, load},
};
use crate::{Actor, Permission, Role};

const INVITATION_LIFE: Duration = Duration::days(7);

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

fn check_role(role: Role) -> Result<()> {
    let wrong =
        || Invalid::at("role", "a member is a `viewer`, `provisioner`, `billing` or `admin`");
    Ok(role.may(Permission::Read).then_some(()).ok_or_else(wrong)?)
}

/// Adds a member. The result includes the invitation with which they set their password.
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
        Some(id) => issue_invitation(edit, &id, None).await.map(Created::new),
        None => {
            let existing = find(&mut *edit.tx, &new.email).await?;
            let is_same = existing.role == new.role;
            Created::existing(existing, is_same, "a member of this address")
        }
    }
}

/// For a member who is locked out: removes their password, TOTP and sessions, and makes a new
/// invitation. The last admin cannot do that to themselves.
pub async fn reset(store: &Store, actor: &Actor, id_or_email: &Text) -> Result<Member> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, id_or_email).await?;
    if actor.member_id() == Some(&before.id) {
        check_not_last_admin(&mut edit, &before).await?;
    }
    issue_invitation(edit, &before.id, Some(&before)).await
}

async fn issue_invitation(mut edit: Edit, id: &str, before: Option<&Member>) -> Result<Member> {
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
    Ok(Member {
        invitation: Some(invitation.reveal().into()),
        ..commit_change(edit, id, before).await?
    })
}

pub async fn update(
    store: &Store,
    actor: &Actor,
    id_or_email: &Text,
    change: MemberChange,
) -> Result<Member> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let before = find(&mut *edit.tx, id_or_email).await?;
    let role = change.role.unwrap_or(before.role);
    check_role(role)?;
    if role != Role::Admin {
        check_not_last_admin(&mut edit, &before).await?;
    }
    let name = change.name.as_ref().map_or(before.name.as_deref(), Option::as_deref);
    if (role, name) == (before.role, before.name.as_deref()) {
        return Ok(before);
    }
    sqlx::query!("update members set role = $2, name = $3 where id = $1", before.id, role, name)
        .execute(&mut *edit.tx)
        .await?;
    commit_change(edit, &before.id, Some(&before)).await
}

/// Removes the member and their sessions. Call `kontingent_control::remove_member`, which also ends
/// their portal links.
pub async fn remove(edit: &mut Edit, id_or_email: &Text) -> Result<Member> {
    let before = find(&mut *edit.tx, id_or_email).await?;
    check_not_last_admin(edit, &before).await?;
    sqlx::query!("delete from members where id = $1", before.id).execute(&mut *edit.tx).await?;
    edit.changes.push(Change::new("member", &before.email, Some(&before), None));
    Ok(before)
}

async fn check_not_last_admin(edit: &mut Edit, leaving: &Member) -> Result<()> {
    let admins = Filter { role: Some(Role::Admin), search: None };
    let mut admins = load(&mut *edit.tx, None, &admins, &Paging::largest()).await?;
    admins.retain(|admin| admin.has_password || admin.uses_sso);
    if admins == std::slice::from_ref(leaving) {
        return Err(Error::Conflict(
            "this is the last admin who can sign in; invite another first".into(),
        ));
    }
    Ok(())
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

pub async fn get(store: &Store, actor: &Actor, id_or_email: &str) -> Result<Member> {
    actor.require(Permission::Read)?;
    find(&store.postgres.pool, id_or_email).await
}
