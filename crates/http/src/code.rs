//! The stable `code` of every decision and problem, with its HTTP status and its title.

macro_rules! codes {
    ($($variant:ident $name:literal $status:literal $title:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $($variant,)+
        }

        impl Code {
            const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status,)+ }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)+ }
            }
        }
    };
}

codes! {
    // Decisions.
    Ok "ok" 200 "Admitted",
    AmbiguousPath "ambiguous_path" 400 "The path can be read in more than one way",
    InvalidKey "invalid_key" 401 "The credential is missing, repeated, unknown, revoked or expired",
    TenantSuspended "tenant_suspended" 403 "The account is suspended",
    NoPlan "no_plan" 403 "The account has no plan",
    OperationNotAllowed "operation_not_allowed" 403 "The plan or the key does not include this operation",
    UnknownOperation "unknown_operation" 403 "There is no such operation",
    UnknownProject "unknown_project" 403 "The account has no such project",
    QuantityTooLarge "quantity_too_large" 413 "The quantity is too large",
    // The order matters: if several limits refuse, the decision gets the code listed last.
    ChallengeRequired "challenge_required" 429 "A challenge must be passed first",
    RateLimited "rate_limited" 429 "Too many requests",
    TooManyConcurrent "too_many_concurrent" 429 "Too much is running at once",
    QuotaExceeded "quota_exceeded" 429 "The quota is spent",
    BudgetExceeded "budget_exceeded" 429 "The request would exceed a budget",
    InsufficientCredit "insufficient_credit" 402 "The credit does not cover the request",
    NeverFits "never_fits" 429 "The request is larger than a limit can ever admit",
    OverCapacity "over_capacity" 503 "The service is at its capacity",
    Unavailable "unavailable" 503 "The request cannot be decided right now",

    // The caller's own mistakes.
    InvalidRequest "invalid_request" 400 "The request is not valid",
    InvalidToken "invalid_token" 401 "The token is missing or unknown",
    InvalidCredentials "invalid_credentials" 401 "The password, code or invitation is wrong",
    SecondFactorRequired "second_factor_required" 401 "A second factor is needed",
    Forbidden "forbidden" 403 "The token's role may not do this",
    NotFound "not_found" 404 "There is nothing of this name",
    UnknownReservation "unknown_reservation" 404 "There is no such reservation",
    MethodNotAllowed "method_not_allowed" 405 "The route does not take this method",
    RequestTimeout "request_timeout" 408 "The body did not arrive in time",
    IdempotencyConflict "idempotency_conflict" 409 "The id was used for something else",
    ReservationEnded "reservation_ended" 409 "The reservation has ended",
    Conflict "conflict" 409 "This does not fit how things stand",
    PreconditionFailed "precondition_failed" 412 "It has changed since it was read",
    BodyTooLarge "body_too_large" 413 "The body is too large",
    PreconditionRequired "precondition_required" 428 "The request needs an If-Match",

    // Our own failures.
    Internal "internal" 500 "Something has failed; the log has it under this request's id",
}

impl Code {
    /// The codes that a decision can have. They come first in `ALL`.
    pub const DECISIONS: &[Self] = Self::ALL.split_at(Self::Unavailable as usize + 1).0;
}
