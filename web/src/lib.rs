//! The operator's console and the tenants' portal: server-rendered pages that call the same
//! functions as the admin API.
//!
//! `routes.rs` lists every page with its handler. Handlers are in `console/`, in `portal.rs`, and
//! in `tenant/` for pages that both have. A handler takes the signed-in `Visitor` (`v` in code and
//! in templates) and perhaps a `Form`, and renders an askama template from `templates/`.

mod assets;
mod brand;
mod chart;
mod console;
mod cookies;
mod download;
mod failure;
mod forms;
mod frame;
mod humanize;
mod links;
mod overview_cache;
mod portal;
mod routes;
mod security;
mod site;
mod template_helpers;
mod tenant;
mod visitor;

pub use brand::{Brand, Colour, Logo};
pub(crate) use failure::{PageResult, Result};
pub use routes::paths;
pub use site::Site;
