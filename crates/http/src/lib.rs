//! What the enforcer, the admin API and the pages share: serving HTTP, errors as problem documents,
//! authorization, and reading bodies and headers.

mod authorize;
mod body;
mod challenge;
mod code;
mod headers;
mod problem;
mod request_id;
pub mod server;

pub use authorize::{Allowed, Authorize, may};
pub use body::{JsonBody, read_body};
pub use challenge::{Challenge, ChallengeParameters};
pub use code::Code;
pub use headers::{after_scheme, bearer_token, client_address};
pub use problem::Problem;
pub use request_id::RequestId;
pub use server::{Peer, serve};
