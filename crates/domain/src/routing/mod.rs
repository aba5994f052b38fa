//! From a request's method and path to an operation, however the path is spelled.

mod path;
mod route;
mod router;
mod tree;

pub use route::Route;
pub use router::{Router, Unrouted};
