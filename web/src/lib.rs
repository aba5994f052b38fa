//! The operator's console and the tenants' portal: server-rendered pages that call the same
//! functions as the admin API.
//!
//! `routes.rs` lists every page with its handler. Handlers are in `console/`, in `portal.rs`, and
//! in `tenant/` for pages that both have. A handler takes the signed-in `Visitor` (`v` in code and
//! in templates) and perhaps a `Form`, and renders an askama template from `templates/`.
//!
//! An action ends in a redirect (`redirects.rs`, `shown.rs`), by which `submissions.rs` knows not to
//! run it again. If it bills, cuts off or cannot be undone, it first asks a `Question`.

mod assets;
mod brand;
mod chart;
mod consequences;
mod console;
mod cookies;
mod cut_offs;
mod download;
mod drafts;
mod failure;
mod forms;
mod frame;
mod humanize;
mod links;
mod overview_cache;
mod portal;
mod question;
mod redirects;
mod routes;
mod security;
mod shown;
mod sign_in_page;
mod site;
mod submissions;
mod template_helpers;
mod tenant;
mod unknown_paths;
mod visitor;

pub use brand::{Brand, Colour, Logo};
pub(crate) use failure::{PageResult, Result};
pub use routes::paths;
pub use site::Site;
pub use unknown_paths::with_pages_for_unknown_paths;
