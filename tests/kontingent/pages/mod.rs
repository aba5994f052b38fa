//! The console and the portal.

mod access;
mod browser;
mod looks;
mod stories;
