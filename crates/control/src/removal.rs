//! Removes a member, together with the access that they have handed out.

use kontingent_catalog::portal;
use kontingent_domain::Text;
use kontingent_identity::{Actor, Permission, members, tokens};
use kontingent_store::{Result, Store};

/// Ends the member's sessions, and the portal links and visits that they made. Of their tokens, only
/// those in `revoking` end, because a gateway may depend on the others.
pub async fn remove_member(
    store: &Store,
    actor: &Actor,
    id_or_email: &Text,
    revoking: &[Text],
) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let member = members::remove(&mut edit, id_or_email).await?;
    portal::end_all_made_by(&mut edit, &Actor::name_of_member(&member.email)).await?;
    for token in revoking {
        tokens::revoke_in(&mut edit, token).await?;
    }
    edit.commit().await.map(drop)
}
