//! Reading a request's body, with limits on its size and on how long it may take.

use std::time::Duration;

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::{Code, Problem};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn read_body(request: Request, max_bytes: usize) -> Result<Bytes, Problem> {
    // A limit above 1 MiB adds a second for each further MiB.
    let time_allowed =
        BODY_TIMEOUT + Duration::from_secs((max_bytes >> 20).saturating_sub(1) as u64);
    let reading =
        tokio::time::timeout(time_allowed, Limited::new(request.into_body(), max_bytes).collect());
    match reading.await.map_err(|_| Code::RequestTimeout)? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Problem::new(
            Code::BodyTooLarge,
            format_args!("a body has at most {} MiB", max_bytes >> 20),
        )),
        Err(error) => Err(Problem::new(Code::InvalidRequest, error)),
    }
}

/// A JSON body, whatever its `Content-Type`. An empty one reads as `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = read_body(request, MAX_BODY_BYTES).await?;
        let json = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        // Serde would fill a struct from an array, field by field.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::new(Code::InvalidRequest, "the body must be a JSON object"));
        }
        serde_json::from_slice(json).map(Self).map_err(|error| {
            // Tracking the field is slower, so it is only done for a body that has failed.
            match serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(json),
            ) {
                Err(tracked) if error.is_data() && tracked.path().iter().len() > 0 => {
                    Problem::invalid(tracked.path(), error)
                }
                _ => Problem::new(Code::InvalidRequest, error),
            }
        })
    }
}
