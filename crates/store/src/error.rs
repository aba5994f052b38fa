//! The error of every function on stored data. `kontingent_http::Problem` turns it into a response.

use kontingent_domain::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    /// The request conflicts with what is stored.
    #[error("{0}")]
    Conflict(String),
    /// Holds what exists, such as "a key of this name".
    #[error("there is already {0}, with other content")]
    Taken(String),
    #[error("somebody has changed it since it was read; read it again")]
    Stale,
    #[error("it exists; say which state this replaces, with its ETag in `If-Match`")]
    IfMatchRequired,
    #[error("the token is unknown, revoked or expired")]
    UnknownToken,
    #[error("{0}")]
    WrongCredentials(&'static str),
    #[error("the password is right; now give `code`, from the authenticator or a recovery code")]
    SecondFactorRequired,
    #[error("the role `{role}` may not do this")]
    Forbidden { role: &'static str },
    #[error("the link that you came by does not allow this")]
    ForbiddenInPortal,
    #[error("a stored secret was encrypted under another SECRET; give that one as PREVIOUS_SECRET")]
    Undecryptable,
    /// Nothing was changed, so a retry is safe.
    #[error("{0}; try again")]
    Busy(&'static str),
    #[error("Postgres failed")]
    Postgres(#[from] sqlx::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
