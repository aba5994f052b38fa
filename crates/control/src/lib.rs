//! What the admin API, the pages and the commands share, where it takes several other crates: their
//! state, signing in, single sign-on, deleting a tenant, removing a member, and rotating the stored
//! secrets.

mod attempts;
mod control;
mod deletion;
mod removal;
mod secrets;
pub mod sso;

pub use control::{ClientAddress, Control};
pub use deletion::delete_tenant;
pub use removal::remove_member;
pub use secrets::rotate_secrets;
