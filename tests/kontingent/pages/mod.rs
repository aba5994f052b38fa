//! The console and the portal.

mod access;
mod browser;
mod forms;
mod looks;
mod stories;
pub mod visitor;
