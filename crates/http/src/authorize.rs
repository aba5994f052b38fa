//! Authorization by a handler's arguments. A handler that takes `Allowed<Actor, may::Bill>` does
//! not run unless the request comes from an `Actor` with the permission `Bill`.

use axum::{extract::FromRequestParts, http::request::Parts, response::IntoResponse};
use kontingent_identity::Permission;

/// A caller that a request can identify, such as by a token or a cookie. `S` is the router's state.
pub trait Authorize<S>: Sized {
    type Rejection: IntoResponse;

    /// Identifies the caller, and fails unless it has the permission.
    fn authorize(
        parts: &mut Parts,
        state: &S,
        needs: Permission,
    ) -> impl Future<Output = Result<Self, Self::Rejection>> + Send;
}

/// A caller, and the permission from `may` that it was found to have.
pub struct Allowed<Caller, May>(pub Caller, pub May);

impl<S: Sync, Caller: Authorize<S>, May: Default + Into<Permission>> FromRequestParts<S>
    for Allowed<Caller, May>
{
    type Rejection = Caller::Rejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        let needs: Permission = May::default().into();
        Ok(Self(Caller::authorize(parts, state, needs).await?, May::default()))
    }
}

/// Each `Permission` as a type, so that a handler's signature can name it.
pub mod may {
    use super::Permission;

    macro_rules! as_types {
        ($($name:ident),+) => {$(
            #[derive(Default)]
            pub struct $name;

            impl From<$name> for Permission {
                fn from(_: $name) -> Self {
                    Self::$name
                }
            }
        )+};
    }

    as_types!(Check, ActForTenant, Read, ManageTenants, ManageKeys, ManageCaps, Bill, Administer);
}
