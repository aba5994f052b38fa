mod check;
mod clear;
mod events;
mod extract;
mod forward_auth;
mod forwarded;
mod quota;
mod reservations;
mod router;
mod system;

pub(crate) use extract::Quantity;
pub use forward_auth::forward;
use router::State;
pub use router::{descriptions, finish, quota_router, serve_checks};
