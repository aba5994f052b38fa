//! Who is calling, and what they may do: the operator's members and their sessions, tokens for
//! programs, roles, and the audit log of what each has changed.

mod actor;
pub mod audit;
pub mod members;
mod roles;
pub mod tokens;

pub use actor::Actor;
pub use roles::{Permission, PortalRights, Role};
